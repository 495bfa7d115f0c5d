"""NumPy arrays as PyTorch tensors, and back."""

import math

import numpy as np
import torch

from ..spec.artefacts import Layouts
from ..spec.dtypes import Array, Tensors, numpy_type
from .base import Unsupported
from .views import FAR, View, views_of

_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def to_torch(array: Array) -> torch.Tensor:
    """A copy, bit for bit."""
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16).copy()).view(torch.bfloat16)
    return torch.from_numpy(array.copy())


def to_numpy(tensor: torch.Tensor) -> Array:
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy().view(numpy_type("bfloat16")).copy())
    return tensor.numpy().copy()


def has_same_bits(one: torch.Tensor, other: torch.Tensor) -> bool:
    bits = _BITS[one.element_size()]
    return one.dtype == other.dtype and torch.equal(one.detach().view(bits), other.view(bits))


def laid_out(
    tensors: dict[str, torch.Tensor], feed: Tensors, layouts: Layouts
) -> dict[str, torch.Tensor]:
    """Copies of these tensors. What lies around a view is poison, so that a stray read shows."""
    views, buffers, found = views_of(feed, layouts), dict[str, torch.Tensor](), {}
    for name, tensor in tensors.items():
        if (view := views.get(name)) is None:
            found[name] = tensor.clone()
            continue
        if view.buffer not in buffers:
            buffers[view.buffer] = _poison(view, tensor)
        placed = buffers[view.buffer].as_strided(tensor.shape, view.strides, view.offset)
        once = tuple(slice(None if stride else 1) for stride in view.strides)
        placed[once] = tensor[once]
        found[name] = placed.detach()
    return found


def _poison(view: View, like: torch.Tensor) -> torch.Tensor:
    if view.size < FAR:
        return like.new_full([view.size], math.nan if like.is_floating_point() else True)
    try:
        return like.new_empty([view.size])  # Untouched memory is only reserved.
    except RuntimeError:
        raise Unsupported("there is no room for strides past 2^31") from None
