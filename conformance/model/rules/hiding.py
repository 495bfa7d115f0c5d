"""Hiding more keys from a site, whatever its spelling."""

from collections.abc import Callable

import onnx_ir as ir

from ..graph.site import Site
from ..graph.spellings.fused import operator_of
from ..graph.walking import operand, operands
from .rule import NoRepair
from .subject import Subject
from .writing import Writer, reroute, set_input

Shown = Callable[[Writer, ir.Value, ir.Value], ir.Value]
"""From the numbers of queries and keys to bools with the axes batch or 1, 1, queries or 1, keys."""
_PAST_KEY = {"Attention": 4, "MultiHeadAttention": 6}


def logits_of(site: Site) -> tuple[ir.Node, ir.Value]:
    """The node at which a decomposed site begins to normalise, and the logits that it takes."""
    at = site.nodes.index(site.node)
    is_shifted = site.node.op_type == "Exp" and site.nodes[at - 1].op_type == "Sub"
    node = site.nodes[at - 1] if is_shifted else site.node
    return node, operands(node)[0]


def key_offsets(write: Writer, queries: ir.Value, keys: ir.Value) -> ir.Value:
    """How far each key lies ahead of each query, if the last query is the last key."""
    positions = write.op("Add", write.count_to(queries), write.op("Sub", keys, queries))
    return write.op("Sub", write.count_to(keys), write.reshape(positions, 1, 1, -1, 1))


def hider(subject: Subject, site: Site, shown: Shown) -> Callable[[], None]:
    """What makes the change. It raises NoRepair for a site that it cannot be made at."""
    if len(site.nodes) > 1:
        if any(node.op_type == "Concat" for node in site.nodes[: site.nodes.index(site.node)]):
            return lambda: _before(subject, site, _first(site, "Concat"), shown)
        return lambda: _before(subject, site, logits_of(site)[0], shown)
    is_standard = site.spelling == "Attention"
    if not (is_standard or site.spelling == "com.microsoft.MultiHeadAttention"):
        raise NoRepair(f"{site.spelling} takes no such mask")
    return lambda: _in_its_bias(subject, site, shown)


def _first(site: Site, operator: str) -> ir.Node:
    return next(node for node in site.nodes if node.op_type == operator)


def _before(subject: Subject, site: Site, node: ir.Node, shown: Shown) -> None:
    """Everything that reads the logits, such as a row's maximum, gets the new ones."""
    logits = site.nodes[site.nodes.index(node) - 1].outputs[0]
    readers = sorted(logits.consumers(), key=subject.network.nodes.index)
    write, seen = Writer(subject.network.model, readers[0]), subject.seen[logits]
    queries, keys = write.size(logits, -2), write.size(logits, -1)
    # Adding a small bias costs far less than choosing among all the logits.
    is_shown = shown(write, queries, keys)
    bias = write.op("Where", is_shown, write.constant(0, seen.dtype), write.fill(seen.dtype))
    if len(seen.shape) == 4 and seen.shape[0] == seen.sample.sizes["batch"]:
        hidden = write.op("Add", logits, bias)
    else:  # The heads are folded into the batch, or have several axes.
        by_item = write.op(
            "Reshape", logits, write.shape(write.size(is_shown, 0), -1, queries, keys)
        )
        folded = write.op("Add", by_item, bias)
        hidden = write.op("Reshape", folded, write.op("Shape", logits))
    for reader in readers:
        reroute(reader, logits, hidden)


def fused_lengths(subject: Subject, site: Site, write: Writer) -> tuple[ir.Value, ir.Value]:
    """The numbers of queries and of keys, for Attention and MultiHeadAttention."""

    def tokens(value: ir.Value) -> ir.Value:
        return write.size(value, 2 if len(subject.seen[value].shape) == 4 else 1)

    keys = tokens(site.key)
    if past := operand(site.node, _PAST_KEY[site.node.op_type]):
        keys = write.op("Add", keys, tokens(past))
    return tokens(site.query), keys


def _in_its_bias(subject: Subject, site: Site, shown: Shown) -> None:
    node, index = site.node, operator_of(site.node).bias
    assert index is not None
    write, dtype = Writer(subject.network.model, node), subject.seen[site.query].dtype
    queries, keys = fused_lengths(subject, site, write)
    is_shown = shown(write, queries, keys)
    # ONNX Runtime does not broadcast a mask over the queries.
    is_shown = write.op("Expand", is_shown, write.shape(1, 1, queries, keys))
    old = operand(node, index)
    if old and subject.seen[old].dtype == bool:
        set_input(node, index, write.op("And", is_shown, old))
        return
    dtype = subject.seen[old].dtype if old else dtype
    kept = old or write.constant(0, dtype)
    set_input(node, index, write.op("Where", is_shown, kept, write.fill(dtype)))
