"""Refusing inputs that are too large, or that are the user's and do not fit the file."""

import math

import numpy as np

from ....spec.dtypes import Array
from ...errors import UsageError
from ..evaluate.failures import NodeFailed, TooLarge
from ..evaluate.stepper import Stepper
from ..interface.signature import MASKS, Input, Signature, Sizes
from ..scenarios.feeds import feed
from ..scenarios.own_inputs import own_sample, own_sizes

MAX_INPUT_ELEMENTS = 2**28
MAX_PAIRS = 2**27
"""Of a query and a key, over the whole batch. Each head has a score for each."""


def require_room(signature: Signature, sizes: Sizes) -> None:
    """Before any array is made at these sizes."""
    batch, queries, memory = sizes["batch"], sizes["query"], sizes["memory"]
    keys = signature.capacity or sizes["past"] + queries
    memory_queries = memory if signature.having("ids", side="memory") else 0
    if (pairs := batch * max(queries * max(keys, memory), memory_queries * memory)) > MAX_PAIRS:
        raise TooLarge(
            f"a batch of {batch} with {max(keys, memory):,} tokens has {pairs:,} pairs of a query"
            f" and a key; the limit is {MAX_PAIRS:,}"
        )
    as_fed: Sizes = sizes | {"keys": keys, "past": signature.capacity or sizes["past"]}
    shapes = {port.name: port.shape(as_fed) for port in signature.inputs}
    if sum(map(math.prod, shapes.values())) > MAX_INPUT_ELEMENTS:
        name = max(shapes, key=lambda name: math.prod(shapes[name]))
        raise TooLarge(
            f"with {name} of shape {list(shapes[name])}, the inputs have over"
            f" {MAX_INPUT_ELEMENTS:,} elements"
        )


def require_own_inputs_fit(signature: Signature) -> None:
    for port in signature.inputs:
        given = signature.given.get(port.name)
        if given is not None and (misfit := _shape_misfit(port, given) or _misfit(port, given)):
            raise UsageError(f"--inputs: {port.name} {misfit}")


def require_own_inputs_run(stepper: Stepper, signature: Signature) -> None:
    if not signature.given:
        return
    require_room(signature, signature.sizes | own_sizes(signature))
    try:
        stepper.run(feed(signature, own_sample(signature)))
    except NodeFailed as error:
        raise UsageError(f"the graph does not run on --inputs: {error}") from None


def _shape_misfit(port: Input, given: Array) -> str | None:
    sizes = zip(port.dims, given.shape, strict=False)
    if given.ndim != len(port.dims) or any(isinstance(d, int) and d != n for d, n in sizes):
        return f"is {list(given.shape)}, not {list(port.dims)}"
    empty_axes = {axis for axis, size in zip(port.axes, given.shape, strict=True) if not size}
    # A cache may be empty, and a merged decoder's first step takes no memory from it.
    if "batch" in empty_axes or (empty_axes and port.role != "cache"):
        return f"is empty: its shape is {list(given.shape)}"
    return None


def _misfit(port: Input, given: Array) -> str | None:
    if port.vocabulary and not ((given >= 0) & (given < port.vocabulary)).all():
        return f"has values outside 0 to {port.vocabulary - 1}"
    with np.errstate(all="ignore"):
        cast = given.astype(port.dtype)
    if port.role in MASKS:  # A fill may become infinite, and anything but zero may become true.
        is_lost = not port.is_float and not np.isfinite(given).all()
    elif port.is_float:
        is_lost = bool((np.isinf(cast) & np.isfinite(given)).any())
    else:
        is_lost = not np.array_equal(cast, given)
    return f"has values that {port.dtype}, its type, cannot hold" if is_lost else None
