"""A PyTorch model disturbed as the precision of an ONNX file might disturb it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from ....spec.dtypes import FLOAT32_UNIT, Array, numpy_type
from ..evaluate import dither
from ..evaluate.instructions import Half
from ..graph.network import Network

_SUMMING = ("mm", "conv", "softmax", "norm", "attention", "gelu", "erf", "silu")
_APPLYING_WEIGHTS = ("mm", "addmm", "_grouped_mm", "convolution", "embedding")
_TURNING = ("sin", "cos")
_ANGLE_ERROR = 4 * FLOAT32_UNIT
"""A frequency comes from a power and a division, and is then multiplied by a position."""


@dataclass(frozen=True)
class Precision:
    half: Half
    weight_error: float
    angle_error: float
    """Both are relative."""

    @classmethod
    def of(cls, network: Network) -> "Precision":
        quantization = float(np.mean(network.weight_errors or [0]))
        if network.dtype == "float32":
            return cls(None, quantization, _ANGLE_ERROR)
        half = numpy_type(network.dtype)
        unit = float(ml_dtypes.finfo(half).eps) / 2
        angle_error = unit if network.has_half_frequencies() else _ANGLE_ERROR
        return cls(half, quantization + unit / 2, angle_error)


class Disturbing(TorchDispatchMode):
    """Only what is computed from the contents is disturbed, so masks and positions stay exact."""

    def __init__(
        self, precision: Precision, contents: Iterable[torch.Tensor], draw: int, gain: float
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._precision, self._draw, self._gain = precision, draw, gain
        # A view shares its base's storage, and so its mark.
        self._marked = WeakIdKeyDictionary({each.untyped_storage(): True for each in contents})

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if name in _TURNING and args[0].dtype == torch.float32:
            angles = dither.scaled_by_up_to(
                args[0].numpy(), self._precision.angle_error, self._draw
            )
            args = (torch.from_numpy(dither.louder(args[0].numpy(), angles, self._gain)),)
        result = func(*args, **kwargs or {})
        if func.is_view or not any(each.untyped_storage() in self._marked for each in _in(args)):
            return result
        results = _in(result)
        self._marked.update({each.untyped_storage(): True for each in results})
        if results and results[0].dtype == torch.float32 and results[0].numel():
            exact = results[0].detach().numpy()
            with np.errstate(all="ignore"):
                noisy = dither.louder(exact, self._disturbed(name, exact), self._gain)
            if noisy is not exact:
                np.copyto(exact, noisy, where=np.isfinite(noisy))
        return result

    def _disturbed(self, name: str, array: Array) -> Array:
        precision = self._precision
        if precision.weight_error and name in _APPLYING_WEIGHTS:
            array = dither.from_rounded_weights(array, precision.weight_error, self._draw)
        if precision.half is not None:
            return dither.in_half_precision(array, precision.half, self._draw)
        if any(word in name for word in _SUMMING):
            return dither.scaled_by_up_to(array, dither.SUM_ERROR, self._draw)
        return array


def _in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
