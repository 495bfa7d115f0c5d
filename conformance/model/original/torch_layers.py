"""The attention layers of any PyTorch code: each a softmax between two batched products."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..evaluate.layers import Layer, at_kept_rows
from .adapter import as_array

_PRODUCTS = ("bmm", "baddbmm")
_SOFTMAXES = ("_softmax", "_safe_softmax")


class _Product(NamedTuple):
    left: torch.Tensor
    shape: torch.Size


class Watching(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.layers: list[Layer] = []
        self._products: list[_Product] = []
        self._capped: set[int] = set()
        self._unfinished: Layer | None = None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, result = func.overloadpacket.__name__, func(*args, **kwargs or {})
        if name in _PRODUCTS and self._unfinished:
            output = np.sort(as_array(result), axis=None)
            self.layers.append(replace(self._unfinished, output=output))
            self._unfinished = None
        elif name in _PRODUCTS:
            self._products.append(_Product(args[-2], result.shape))
            self._capped.clear()
        elif name == "tanh":
            self._capped.add(result.numel())
        elif name in _SOFTMAXES:
            self._unfinished = self._begun_by(result)
            self._products.clear()
        return result

    def _begun_by(self, weights: torch.Tensor) -> Layer | None:
        """None for a softmax of something else, such as a router's."""
        for query, shape in self._products:
            further_columns = weights.shape[-1] - shape[-1]  # A sink is one.
            if weights.shape[:-1].numel() == shape[:-1].numel() and further_columns in (0, 1):
                count = weights.shape[-2]
                return Layer(
                    query=at_kept_rows(as_array(query).reshape(-1, count, query.shape[-1])),
                    weights=at_kept_rows(as_array(weights))[..., : shape[-1]],
                    query_count=count,
                    has_softcap=shape.numel() in self._capped,
                    output=np.zeros(0),
                )
        return None
