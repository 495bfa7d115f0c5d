"""One computation of attention, in the form that every spelling is turned into."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import onnx_ir as ir

from .operands import Operands
from .terms import Arrays, Term

Diagonal = Literal["first-key", "last-key"]
"""A causal operator aligns the first query with the first key, or the last with the last."""


class Trace(NamedTuple):
    """What is kept of one evaluation."""

    batch: int
    shapes: Mapping[ir.Value, tuple[int, ...]]
    arrays: Arrays
    """The single numbers, and the terms of the sites."""


@dataclass(frozen=True)
class Geometry:
    heads: int
    head_size: int
    queries: int
    keys: int | None
    scale: float
    wrong_axis: bool = False
    """Whether the weights are normalised along one axis and then summed along another."""
    softcap: float | None = None
    has_sinks: bool = False


def no_limit(arguments: Sequence[Any]) -> str | None:
    return None


def no_operands(arguments: Sequence[Any]) -> Operands | None:
    return None


@dataclass(frozen=True, eq=False)
class Site:
    spelling: str
    node: ir.Node
    """The one that it is named after: the softmax, or the fused operator."""
    nodes: tuple[ir.Node, ...]
    """From the product of Q and K to the product with V."""
    normalisers: tuple[ir.Node, ...]
    """Those of the nodes in which a query with no visible key can become NaN."""
    query: ir.Value
    key: ir.Value
    value: ir.Value
    terms: tuple[Term, ...]
    measure: Callable[[Trace], Geometry]
    other_contents: tuple[ir.Value, ...] = ()
    """What else flows into the output, as a cache that the operator joins itself."""
    diagonal: Diagonal | None = None
    """Set if the site is causal whatever its terms say."""
    guarded: bool = False
    """Whether NaN weights are replaced."""
    limit_passed: Callable[[Sequence[Any]], str | None] = no_limit
    """Given the inputs of `node`: the documented limit that they are past, if there is one."""
    operands: Callable[[Sequence[Any]], Operands | None] = no_operands
    """Given the inputs of a fused operator: what it is to compute, if its settings are known."""
    window: int | None = None
    """The keys that a query sees, its own included, if a setting limits them."""
    sliding_caches: tuple[ir.Value, ...] = ()
    takes_last_keys: bool = False
    """Whether all that it knows of the padding is where each row ends."""

    @property
    def masks(self) -> tuple[ir.Value, ...]:
        return tuple(term.value for term in self.terms)

    @property
    def last_node(self) -> ir.Node:
        return self.nodes[-1]

    @property
    def output(self) -> ir.Value:
        return self.last_node.outputs[0]
