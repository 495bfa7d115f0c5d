"""Valid sizes, masks and value ranges for a check's graph, drawn with Hypothesis."""

from dataclasses import replace

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from ...exporters.route import Signature
from ...spec import designs
from ...spec.case import Design, Draft
from ...spec.cases import CASES
from ...spec.problem import Form, Sizes
from ..plan.checks import Check, with_problem

_LENGTHS = st.integers(1, 20) | st.sampled_from([31, 32, 33, 63, 64, 65, 127, 128, 129, 257, 600])
_HEAD_SIZES = st.integers(1, 20) | st.sampled_from([24, 32, 40, 48, 64, 72, 96, 128, 256])
_MOST_PRODUCTS = 2**24


@st.composite
def with_new_inputs(draw: st.DrawFn, checks: st.SearchStrategy[Check]) -> Check:
    """New inputs for the graph of one of these checks, so that nothing is exported for them."""
    check = draw(checks)
    case = CASES[check.case]
    sizes = draw(_sizes(case.form, check.signature))
    products = sizes.batch * sizes.heads * sizes.queries * sizes.total * sizes.head_size
    assume(products <= _MOST_PRODUCTS)
    chosen = (*draw(_values(case.form)), *draw(_hiding(case.form, sizes)))
    redesigned = replace(case, sizes=sizes, designs=chosen)
    drawn = with_problem(check, redesigned.problem(check.place.dtype, draw(st.integers(0, 9))))
    assume(drawn and drawn.signature == check.signature)
    assert drawn
    return drawn


@st.composite
def _sizes(draw: st.DrawFn, form: Form, graph: Signature) -> Sizes:
    heads, queries, head_size = draw(st.integers(1, 4)), draw(_LENGTHS), draw(_HEAD_SIZES)
    keys = queries if form.block == "self" or form.rope else draw(st.just(queries) | _LENGTHS)
    past = draw(st.just(0) | _LENGTHS) if form.cache == "past" else 0
    value_size = head_size if graph.one_head_size else draw(_HEAD_SIZES)
    sizes = Sizes(draw(st.integers(1, 3)), heads, heads, queries, keys, past, head_size, value_size)
    assume("M" not in form.mask_axes or sizes.total > 3)
    return replace(sizes, **dict(graph.fixed))


@st.composite
def _values(draw: st.DrawFn, form: Form) -> list[Design]:
    """Ranges in which every scaled score and every output fits float16."""
    ranges = {"q": (-6, 3), "k": (-6, 3), "v": (-8, 8), "x": (-4, 2), "memory": (-4, 2)}
    chosen = [
        designs.times(2.0 ** draw(st.integers(*powers)), name)
        for name, powers in ranges.items()
        if name in form.inputs
    ]
    offsets = st.sampled_from([0.0, 0.0, 1.0, -3.0])
    return chosen + [designs.shift(name, draw(offsets)) for name in "qkv" if name in form.inputs]


@st.composite
def _hiding(draw: st.DrawFn, form: Form, sizes: Sizes) -> list[Design]:
    chosen = []
    if form.cache == "static":
        lengths = [draw(st.integers(0, sizes.keys)) for _ in range(sizes.batch)]
        chosen.append(designs.valid(*lengths))
    if not form.mask:
        return chosen
    if form.mask != "bool":
        chosen.append(designs.bias(draw(st.sampled_from([0.0, 1.0, 10.0]))))
    shape = [sizes.of(axis) for axis in form.inputs["mask"]]
    blocks = st.tuples(*(st.just(slice(None)) | st.slices(size) for size in shape))
    share = draw(st.sampled_from([0.0, 0.1, 0.5, 0.9]))

    def holes(draft: Draft) -> None:
        draft["mask"][draft.draw.uniform(*shape) < share] = -np.inf

    return [*chosen, holes, designs.hide(*draw(st.lists(blocks, max_size=3)))]
