"""What each attention layer does on one sample, in a form that graphs and modules share."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array, Tensors
from ..findings.finding import SiteName
from .fused_sites import weights_at
from .stepper import Arithmetic, Stepper, exact

_ROWS_AT_AN_END = 40


@dataclass(frozen=True)
class Layer:
    """The rows of a batch and their heads lie along the first axis."""

    query: Array | None
    weights: Array | None
    """Of the queries that `kept_rows` names. None if the operator does not show them."""
    query_count: int
    has_softcap: bool
    output: Array
    """Its values in rising order, since layouts differ."""
    site: SiteName | None = None


def kept_rows(queries: int) -> Array:
    """A long sample's first and last queries show what there is to see."""
    rows = np.arange(queries)
    return rows[(rows < _ROWS_AT_AN_END) | (rows >= queries - _ROWS_AT_AN_END)]


def at_kept_rows(array: Array) -> Array:
    rows, columns = np.atleast_2d(array).shape[-2:]
    return array.reshape(-1, rows, columns)[:, kept_rows(rows)]


def layers_of(stepper: Stepper, feed: Tensors, arithmetic: Arithmetic = exact) -> list[Layer]:
    network, found = stepper.network, []
    starts, softmaxes = {s.nodes[0] for s in network.sites}, {s.node for s in network.sites}
    products: dict[ir.Node, tuple[Array, int]] = {}
    normalised: dict[ir.Node, Array] = {}
    for step in stepper.steps(feed, arithmetic):
        if step.node in starts:
            products[step.node] = step.inputs[0], step.outputs[0].shape[-1]
        if step.node in softmaxes and step.node.op_type == "Softmax":
            normalised[step.node] = at_kept_rows(step.outputs[0])
        if (site := network.site_ending_in.get(step.node)) is None:
            continue
        query, keys = products.pop(site.nodes[0])
        weights, has_softcap = None, any(node.op_type == "Tanh" for node in site.nodes)
        if asked := site.operands(step.inputs):
            query, has_softcap = asked.query, bool(asked.softcap)
            weights = weights_at(asked, kept_rows(query.shape[2]))
        elif site.node in normalised:
            weights = normalised.pop(site.node)[..., :keys]  # A sink is a further column.
        count, output = np.atleast_2d(query).shape[-2], np.sort(step.outputs[0], axis=None)
        found.append(
            Layer(at_kept_rows(query), weights, count, has_softcap, output, network.name(site))
        )
    return found
