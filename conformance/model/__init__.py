"""Checks on the attention in an ONNX file."""

from .check import check_model

__all__ = ["check_model"]
