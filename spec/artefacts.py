"""What a route hands to a runtime."""

from dataclasses import dataclass
from enum import Enum


class Artefact(Enum):
    ONNX = "an ONNX graph"
    CALL = "a call of a PyTorch function"


Layouts = tuple[tuple[str, str], ...]
"""The operands that are not dense, each with its kind of layout."""


@dataclass(frozen=True)
class Call:
    """How to call a function with the signature of scaled_dot_product_attention."""

    keywords: tuple[tuple[str, bool | float], ...]
    layouts: Layouts
    gradients: tuple[str, ...]
    """The operands for which the backward pass follows."""
