"""What a route hands to a runtime."""

from dataclasses import dataclass
from enum import Enum


class Artefact(Enum):
    ONNX = "an ONNX graph"
    CALL = "a call of a PyTorch function"


@dataclass(frozen=True)
class Call:
    """How to call a function with the signature of scaled_dot_product_attention."""

    keywords: tuple[tuple[str, bool | float], ...]
    packed: bool
    """Q, K and V lie in memory token by token."""
    grad: bool
    """The backward pass follows."""
