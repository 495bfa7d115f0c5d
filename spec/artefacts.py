"""What a route hands to a runtime."""

from dataclasses import dataclass
from enum import Enum


class Artefact(Enum):
    ONNX = "an ONNX graph"
    CALL = "a call of a PyTorch function"


Keyword = bool | float | tuple[int, int]
Layouts = tuple[tuple[str, str], ...]
"""The operands that are not dense, each with its kind of layout."""


@dataclass(frozen=True)
class Call:
    """How to call a function, such as scaled_dot_product_attention."""

    keywords: tuple[tuple[str, Keyword], ...]
    layouts: Layouts
    gradients: tuple[str, ...]
    """The operands for which the backward pass follows."""
    convention: str = "direct"
    """The route that it is of."""
    wants_lse: bool = False
    page: int = 0
    placing: str = ""
