"""Sizes at which a graph runs, found by following its failures."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ...errors import UsageError, require_known
from ..evaluate.failures import NodeFailed, NodeFailure, TooLarge
from ..evaluate.stepper import Stepper
from ..interface.outputs import Shape, read_outputs
from ..interface.roles import declared_dims
from ..interface.signature import Output, Signature, Sizes
from ..scenarios.feeds import feed
from ..scenarios.samples import unpadded
from .fit import require_room
from .size_guesses import first_sizes, of_free_axes, other_sizes

_MOST_ATTEMPTS = 300
_USUAL_CACHE = 6


class _Attempt(NamedTuple):
    sizes: Sizes
    shapes: dict[str, Shape]
    """Of the outputs."""
    failure: NodeFailure | None = None


def sized(
    stepper: Stepper, signature: Signature, pinned: Mapping[str, int], image: Shape | None
) -> Signature:
    """The signature with its usual sizes, and with its outputs as they are at those."""
    signature = replace(signature, fixed=_by_axis(signature, pinned) | signature.fixed)
    found = _search(stepper, signature, first_sizes(signature, image))
    found = _as_declared(stepper, signature, found)
    # A single query says little unless there is a cache behind it.
    if found.sizes["query"] == 1 and not found.sizes["past"] and signature.varies("past"):
        past = min(_USUAL_CACHE, signature.capacity - 1) if signature.capacity else _USUAL_CACHE
        cached = _try(stepper, signature, found.sizes | {"past": past})
        found = cached if cached and not cached.failure else found
    signature = replace(signature, sizes=found.sizes)
    outputs = read_outputs(stepper.network, signature, found.shapes)
    return replace(signature, outputs=_told_from_pooled(stepper, signature, outputs, found))


def _by_axis(signature: Signature, pinned: Mapping[str, int]) -> Sizes:
    axes = dict(pair for port in signature.inputs for pair in port.dynamic_dims())
    require_known("dynamic axis", pinned, axes)
    return {"query" if axes[name] == "keys" else axes[name]: n for name, n in pinned.items()}


def _search(stepper: Stepper, signature: Signature, sizes: Sizes) -> _Attempt:
    """Keep each change of size that lets the evaluation get further."""
    first = best = _attempt(stepper, signature, sizes)
    attempts = 0
    while failure := best.failure:
        for change in other_sizes(signature, best.sizes, failure):
            attempts += 1
            if attempts >= _MOST_ATTEMPTS or best.sizes | change == best.sizes:
                continue
            tried = _try(stepper, signature, best.sizes | change)
            if tried and (not tried.failure or tried.failure.nodes_done > failure.nodes_done):
                best = tried
                break
        else:
            raise UsageError(
                f"no inputs were found that this graph runs on: {first.failure}."
                " Supply some with --inputs, or correct a role with --role"
            )
    return best


def _as_declared(stepper: Stepper, signature: Signature, found: _Attempt) -> _Attempt:
    """A graph may run on any image, and yet have been declared with the outputs of one size."""

    def fits(attempt: _Attempt | None) -> bool:
        if attempt is None or attempt.failure:
            return False
        declared = stepper.network.outputs.items()
        pairs = (zip(declared_dims(v), attempt.shapes[name], strict=False) for name, v in declared)
        return all(dim == size for each in pairs for dim, size in each if isinstance(dim, int))

    if fits(found):
        return found
    others = (
        _try(stepper, signature, found.sizes | c) for c in of_free_axes(signature, found.sizes, [])
    )
    return next(filter(fits, others), None) or found


def _attempt(stepper: Stepper, signature: Signature, sizes: Sizes) -> _Attempt:
    require_room(signature, sizes)
    signature = replace(signature, sizes=sizes)
    try:
        outputs = stepper.run(feed(signature, unpadded(signature)))
    except NodeFailed as error:
        return _Attempt(sizes, {}, error.failure)
    return _Attempt(sizes, {name: array.shape for name, array in outputs.items()})


def _try(stepper: Stepper, signature: Signature, sizes: Sizes) -> _Attempt | None:
    """For sizes of our own choosing, which are no error of the user's if they are too large."""
    try:
        return _attempt(stepper, signature, sizes)
    except TooLarge:
        return None


def _told_from_pooled(
    stepper: Stepper, signature: Signature, outputs: tuple[Output, ...], usual: _Attempt
) -> tuple[Output, ...]:
    """An output is not pooled if its last axis grows with the input."""
    doubtful = {
        port.name
        for port in outputs
        if port.layout == "pooled" and len(port.dims) > 1 and not isinstance(port.dims[-1], int)
    }
    if not doubtful or not signature.varies("query"):
        return outputs
    longer = _try(stepper, signature, usual.sizes | {"query": 2 * usual.sizes["query"]})
    if longer is None or longer.failure:
        return outputs
    growing = {name for name in doubtful if longer.shapes[name] != usual.shapes[name]}
    return tuple(replace(p, layout="unaligned") if p.name in growing else p for p in outputs)
