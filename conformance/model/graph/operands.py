"""What a fused operator is asked to compute, in terms that the reference can evaluate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array


@dataclass(frozen=True)
class Operands:
    """Q, K and V have axes of batch, heads, tokens and features, and are already rotated."""

    query: Array
    key: Array
    value: Array
    bias: Array
    """It broadcasts against the scores, and is -inf at hidden keys."""
    scale: float | None
    joins_heads: bool
    """Whether the operator's output has the heads side by side."""
    caches: tuple[Array, ...] = ()
    """Its further outputs."""
    softcap: float | None = None
    sinks: Array | None = None
    """For each head, a logit that takes weight and has no value."""


def first(count: int, arguments: Sequence[Any]) -> list[Any]:
    """With None for the optional inputs that a node leaves out."""
    return [*arguments, *[None] * count][:count]


def hiding(visible: Array, fill: float = -np.inf) -> Array:
    return np.where(visible, np.float32(0), np.float32(fill))


def places(queries: int, keys: int, offset: Array | int) -> tuple[Array, Array]:
    """The positions of the queries and of the keys, shaped to broadcast as the scores."""
    return np.reshape(offset, (-1, 1, 1, 1)) + np.arange(queries)[:, None], np.arange(keys)


def uses_only(node: ir.Node, attributes: set[str], inputs: int, outputs: int) -> bool:
    """Whether the node has nothing that its reader does not know. A setting of 0 is off."""
    unknown = (node.attributes[name].value for name in node.attributes.keys() - attributes)
    return (
        all(value in (0, "NONE") for value in unknown)
        and not any(value is not None for value in node.inputs[inputs:])
        and not any(value.name for value in node.outputs[outputs:])
    )
