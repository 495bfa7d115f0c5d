"""Positions leave out the padding, as they do in Transformers' `generate`."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array
from ..findings import causes
from ..findings.changes import Change, Spared
from ..graph.operators import MAKING_ANGLES
from ..graph.walking import constant, downstream, name_of, operand
from ..interface.signature import MASKS, Input
from ..scenarios.feeds import feed
from ..scenarios.maker import TrialMaker
from ..scenarios.samples import PADDINGS
from .padding_mask import is_real
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import Writer


class Use(NamedTuple):
    """A node that turns positions into an embedding or into angles."""

    node: ir.Node
    input: int
    shape: tuple[int, ...]
    token_axis: int


def _plan(subject: Subject) -> list[Edit]:
    masks = [p for p in subject.signature.padders("main") if p.role in MASKS]
    if len(masks) != 1 or masks[0].axes not in (("batch", "keys"), ("batch", "query")):
        raise NoRepair("no one mask of batch by tokens says where the padding is")
    if not (uses := list(_uses(subject))):
        raise NoRepair("the graph's positions were not found as a row of whole numbers")
    return [partial(_skip_padding, subject, masks[0], use) for use in uses]


def _uses(subject: Subject) -> Iterator[Use]:
    """On left padding, which a right count would leave out."""
    signature = subject.signature
    sample = TrialMaker(signature, PADDINGS).pad(subject.samples[0], "main", "left")
    for step in subject.oracle.stepper.steps(feed(signature, sample)):
        index = _index_of_positions(step.node)
        array = None if index is None else step.inputs[index]
        if index is None or not isinstance(array, np.ndarray) or array.dtype.kind != "i":
            continue
        if (axis := _counting_axis(array, sample.sizes["query"])) is not None:
            yield Use(step.node, index, array.shape, axis)


def _index_of_positions(node: ir.Node) -> int | None:
    if node.op_type == "Gather":
        table = constant(operand(node, 0))
        return 1 if table is not None and len(table.shape) > 1 else None
    if node.op_type == "Cast" and ir.DataType(node.attributes["to"].value).is_floating_point():
        later = (use for use, _ in downstream(node.outputs[0], MAKING_ANGLES))
        return 0 if any(use.op_type == "Sin" for use in later) else None
    return None


def _counting_axis(array: Array, tokens: int) -> int | None:
    for axis in reversed(range(array.ndim)):
        if array.shape[axis] == tokens > 1 and (np.diff(array, axis=axis) == 1).all():
            return axis
    return None


def _skip_padding(subject: Subject, mask: Input, use: Use) -> Change:
    write, old = Writer(subject.network.model, use.node), use.node.inputs[use.input]
    assert old is not None
    is_padding = write.cast(write.op("Not", is_real(subject, mask, write)), np.int64)
    earlier = write.op("CumSum", is_padding, write.constant(1), exclusive=1)
    newest = write.reshape(write.op("Neg", write.size(old, use.token_axis)), 1)
    earlier = write.op("Slice", earlier, newest, write.constant([2**62]), write.constant([1]))
    # The batch goes on the first axis, which is added if the positions have none.
    rank, axis = len(use.shape), use.token_axis
    rank, axis = (rank + 1, 1) if axis == 0 else (rank, axis)
    sizes = (0, *(-1 if at == axis else 1 for at in range(1, rank)))
    skipped = write.cast(write.reshape(earlier, *sizes), subject.seen[old].dtype)
    use.node.replace_input_with(use.input, write.op("Sub", old, skipped))
    _forget_shapes(use.node)
    return Change(f"{name_of(use.node)}: its positions leave out the padding", Spared("right"))


def _forget_shapes(node: ir.Node) -> None:
    """What follows has gained a batch axis."""
    for later, _ in [(node, 0), *downstream(node.outputs[0], MAKING_ANGLES | {"Cos", "Sin"})]:
        for value in later.outputs:
            if not value.is_graph_output():
                value.shape = None


RULE = Rule((causes.POSITIONS_COUNT_PADDING,), _plan)
