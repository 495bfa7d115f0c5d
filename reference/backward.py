"""8.2: the gradients of sum(out * grad_out), derived by hand."""

from functools import cached_property

import numpy as np

from ..spec.dtypes import Array
from .forward import Attention


class Gradients:
    """Steps as in Attention. `forward` must hold every row, and no block, cache or softcap."""

    def __init__(self, forward: Attention) -> None:
        self.forward = forward
        self.grad_out = forward.inputs["grad_out"]
        self.scale = forward.scale

    def grouped(self, x: Array) -> Array:
        """A shared key or value head collects the gradients of its query heads."""
        total: Array = x.reshape(x.shape[0], self.forward.sizes.kv_heads, -1, *x.shape[2:]).sum(2)
        return total

    @cached_property
    def weights(self) -> Array:
        return self.forward.weights

    @cached_property
    def dweights(self) -> Array:
        return self.grad_out @ self.forward.v.mT

    @cached_property
    def row_term(self) -> Array:
        """What the softmax takes from every weight, because a row must go on summing to one."""
        total: Array = (self.grad_out * self.forward.context).sum(axis=-1, keepdims=True)
        return total

    @cached_property
    def dscores(self) -> Array:
        return np.asarray(self.weights * (self.dweights - self.row_term))

    @cached_property
    def dmask(self) -> Array:
        return self.summed_like_mask(self.dscores)

    def summed_like_mask(self, x: Array) -> Array:
        """An element of a broadcast mask collects the gradients of all its uses."""
        shape = self.forward.problem.tensors["mask"].shape
        axes = tuple(axis for axis, size in enumerate((1, 1, 1, *shape)[-4:]) if size == 1)
        return np.asarray(x.sum(axis=axes).reshape(shape))

    @cached_property
    def dq(self) -> Array:
        return self.scale * self.dscores @ self.forward.k

    @cached_property
    def dk(self) -> Array:
        return self.grouped(self.scale * self.dscores.mT @ self.forward.q)

    @cached_property
    def dv(self) -> Array:
        return self.grouped(self.weights.mT @ self.grad_out)
