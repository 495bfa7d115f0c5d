"""Checks on the attention in an ONNX file, and repairs of it."""

from .check import check_model
from .fix import fix_model

__all__ = ["check_model", "fix_model"]
