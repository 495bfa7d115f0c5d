"""What goes into and comes out of each site in one evaluation."""

from collections.abc import Iterator
from dataclasses import dataclass

import onnx_ir as ir

from ....spec.dtypes import Array, Tensors
from ..graph.site import Site
from .stepper import Arithmetic, Stepper, exact


@dataclass(frozen=True)
class Passage:
    site: Site
    query: Array
    output: Array


def passages(stepper: Stepper, feed: Tensors, arithmetic: Arithmetic = exact) -> list[Passage]:
    return list(each_passage(stepper, feed, arithmetic))


def each_passage(
    stepper: Stepper, feed: Tensors, arithmetic: Arithmetic = exact, by_head: bool = False
) -> Iterator[Passage]:
    """With `by_head`, a fused operator's query is taken after any rotation that it does."""
    network = stepper.network
    wanted = {site.query for site in network.sites}
    queries: dict[ir.Value | None, Array] = {}
    for step in stepper.steps(feed, arithmetic):
        inputs = zip(step.node.inputs, step.inputs, strict=True)
        queries |= {value: array for value, array in inputs if value in wanted}
        if site := network.site_ending_in.get(step.node):
            asked = site.operands(step.inputs) if by_head else None
            yield Passage(site, asked.query if asked else queries[site.query], step.outputs[0])
