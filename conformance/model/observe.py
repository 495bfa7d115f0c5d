"""Running a trial and measuring how far its outputs lie apart. Nothing here decides a status."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from ...runners.base import Options, RunnerError
from ...spec.dtypes import Array, Tensors
from ..processes.runtimes import RuntimeOpener
from .ports import Dim, Port, Side, Signature
from .samples import Sample, feed, spread
from .trials import Trial, pooled_roles

Run = Callable[[Tensors], Tensors]
# An output may carry a mask, as logits that are hidden do. Anything this low means the same.
_HIDDEN = -1e4


@dataclass(frozen=True)
class Gap:
    """The largest difference in one output."""

    output: str
    size: float
    index: tuple[int, ...]
    row: int
    sample: Sample


@dataclass(frozen=True)
class Flaw:
    """Something wrong with one run, whatever it is compared with."""

    kind: str
    """`refused`, `shape`, `length`, `dtype` or `nan`."""
    text: str
    sample: Sample
    error: RunnerError | None = None


@dataclass(frozen=True)
class Observation:
    gaps: list[Gap] = field(default_factory=list)
    flaw: Flaw | None = None
    outputs: Tensors = field(default_factory=dict)
    """Kept for a `baseline` trial, which is compared later."""
    ran: dict[str, str] = field(default_factory=dict)


def observe_runtime(
    name: str, options: Options, path: Path, dtype: str, signature: Signature, trials: list[Trial]
) -> Iterator[Observation]:
    """Each trial on the user's own file, untouched. Call it in a worker."""
    session = cache(lambda: RuntimeOpener(name, options).load(path, dtype))
    outputs_of = lru_cache(2)(lambda sample: session().run(feed(signature, sample)))
    has_run = False
    for trial in trials:
        seen = observe(signature, trial, session().run, outputs_of)
        seen.ran.update(session().ran())
        yield seen
        if not (seen.flaw and seen.flaw.error):
            has_run = True
        elif has_run:
            # After a refusal, OpenVINO refuses inputs that it took before.
            session.cache_clear()
            error = seen.flaw.error  # Its frames would keep the old session in memory.
            error.__traceback__ = error.__cause__ = error.__context__ = None


def observe(
    signature: Signature, trial: Trial, run: Run, outputs_of: Callable[[Sample], Tensors]
) -> Observation:
    """`outputs_of` is as `run`, and may remember what it has computed."""
    found: list[Gap] = []
    sample = trial.first
    try:
        first = outputs_of(sample)
        if flaw := _flaw(signature, sample, first):
            return Observation(flaw=flaw)
        for sample, next_feed in feeds(signature, trial, outputs := {}):
            outputs.update(run(next_feed))
            if flaw := _flaw(signature, sample, outputs):
                return Observation(flaw=flaw)
            complete = sample.real["main"].shape[1] == trial.first.real["main"].shape[1]
            pooled = (
                pooled_roles(signature, trial.kind) if complete or trial.kind != "cache" else ()
            )
            found += gaps(signature, trial.first, first, sample, outputs, pooled)
    except RunnerError as error:
        return Observation(flaw=Flaw("refused", str(error), sample, error))
    return Observation(found, outputs=first if trial.kind == "baseline" else {})


def feeds(signature: Signature, trial: Trial, last: Tensors) -> Iterator[tuple[Sample, Tensors]]:
    """The other samples of a trial. The caller puts each one's outputs in `last`."""
    carried: Tensors = {}
    for sample in trial.others:
        yield sample, feed(signature, sample) | carried
        if trial.kind == "cache":
            # A merged decoder computes the cross-attention cache only on its first step.
            ports = signature.having("cache", side="main" if sample.past else None)
            carried |= {port.name: last[port.present] for port in ports if port.present}


def _live(signature: Signature, sample: Sample) -> list[Port]:
    stale = {port.present for port in signature.having("cache", side="memory") if sample.past}
    return [port for port in signature.outputs if port.name not in stale]


def _flaw(signature: Signature, sample: Sample, outputs: Tensors) -> Flaw | None:
    bound: dict[Dim, set[int]] = {}
    for port in signature.inputs:
        for dim, axis in zip(port.dims, port.axes, strict=True):
            if isinstance(dim, str) and isinstance(axis, str):
                bound.setdefault(dim, set()).add((signature.sizes | sample.sizes)[axis])
    for port in _live(signature, sample):
        if (array := outputs.get(port.name)) is None:
            return Flaw("shape", f"there is no output {port.name!r}", sample)
        shaped = f"{port.name} has shape {list(array.shape)}, not the declared {list(port.dims)}"
        if port.dims and len(port.dims) != array.ndim:
            return Flaw("shape", shaped, sample)
        for dim, size in zip(port.dims, array.shape, strict=False):
            if isinstance(dim, int) and dim != size:
                return Flaw("shape", shaped, sample)
            if size not in bound.get(dim, {size}):
                return Flaw("length", f"{shaped} with {dim} = {min(bound[dim])}", sample)
        if array.ndim != len(port.axes):
            return Flaw("shape", f"{port.name} has {array.ndim} axes, not {len(port.axes)}", sample)
        if array.dtype != port.dtype and array.dtype != np.float32:
            return Flaw("dtype", f"{port.name} is {array.dtype}, not {port.dtype}", sample)
        if not (finite := np.less(array.astype(np.float32, copy=False), np.inf)).all():
            index = [int(i) for i in np.argwhere(~finite)[0]]
            text = f"{port.name}{index} is {array[tuple(index)]}, one of {(~finite).sum()} such"
            return Flaw("nan", text, sample)
    return None


def judged(first: Sample, other: Sample) -> dict[Side, Array]:
    """The tokens whose outputs must be the same in two samples."""
    kept: dict[Side, Array] = {}
    for side, real in other.real.items():
        rows, length = real.shape
        kept[side] = real & first.real[side][:rows, :length] & ~other.changed.get(side, ~real)
    # With nothing to attend to in the memory, the whole row is undefined.
    kept["main"] = kept["main"] & kept["memory"].any(1, keepdims=True)
    return kept


def gaps(
    signature: Signature,
    first: Sample,
    expected: Tensors,
    other: Sample,
    actual: Tensors,
    pooled: Collection[str] = ("pooled", "unaligned"),
    on_padding: bool = False,
) -> list[Gap]:
    """For each output that can be compared, its worst difference on the tokens that are judged."""
    kept, found = judged(first, other), []
    for port in _live(signature, other):
        a, b = expected[port.name], actual[port.name]
        left = [slice(0, min(sizes)) for sizes in zip(a.shape, b.shape, strict=True)]
        table = kept[port.side]
        if (batch_axis := port.axis("batch")) is not None:
            left[batch_axis] = slice(0, len(table))
        right, partly = list(left), np.zeros(0, int)
        if (axis := port.token_axis) is not None:
            # An output holds the last so many tokens: a step's own, or those of the cache too.
            ends = [sample.real[port.side].shape[1] for sample in (first, other)]
            starts = [ends[0] - a.shape[axis], ends[1] - b.shape[axis]]
            start, stop = max(0, *starts), min(ends)
            left[axis], right[axis] = (slice(start - s, stop - s) for s in starts)
            table = table[:, start:stop]
        elif port.role not in pooled:
            continue
        elif port.role == "pooled":
            table = np.any(table, axis=1, keepdims=True)
        else:
            table = np.all(np.hstack(list(kept.values())), axis=1, keepdims=True)
            if batch_axis is not None and a.shape == b.shape and not on_padding:
                partly = np.flatnonzero(kept["main"].any(1) & ~table[:, 0])
                table[partly] = True
        if axis is None and batch_axis is None:  # It may depend on every row.
            table = np.array([[table.all() and len(table) == first.sizes["batch"]]])
        where = spread(port, table ^ on_padding, axis)
        if not where.any() or not a.size or not b.size:
            continue
        a, b = (np.maximum(x.astype(np.float32), _HIDDEN) for x in (a[*left], b[*right]))
        with np.errstate(all="ignore"):
            difference = np.where(where & (a != b), np.nan_to_num(np.abs(a - b), nan=np.inf), 0)
        for item in partly:
            _keep_least(np.moveaxis(difference, batch_axis or 0, 0)[item, ...])
        index = tuple(map(int, np.unravel_index(difference.argmax(), difference.shape)))
        row = 0 if batch_axis is None else index[batch_axis]
        found.append(Gap(port.name, float(difference[index]), index, row, other))
    return found


def _keep_least(difference: Array) -> None:
    """Reduce a padded row's differences to those of its quietest slice.

    It is not known where the real tokens lie in this output, but some slice must hold one.
    """
    for axis in range(difference.ndim):
        slices = np.moveaxis(difference, axis, 0)
        np.minimum(difference, slices.reshape(len(slices), -1).max(1).min(), out=difference)
