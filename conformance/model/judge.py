"""From what each runtime gave to a verdict with a cause. It runs in a worker."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from ...runners.base import Fallback, Options, Unavailable, Unsupported
from ...spec.dtypes import Tensors
from ..errors import UsageError
from .causes import Finding
from .divergence import against_original, find_divergence, on_runtime
from .finiteness import emulate, find_nan, find_overflow
from .graph import inputs, label
from .leaks import find_leak
from .messages import Request, Verdict
from .observe import Flaw, Gap, Observation, gaps
from .oracle import Oracle, jittered
from .ports import Signature
from .roles import declared
from .samples import Sample, unpadded
from .stepper import NodeFailed
from .subject import subject
from .trials import Trial

EMULATION = "half-emulated"
_POOLER = "A pooled output reads the first or last token, so it needs that token to be real."
_ON_PADDING = "Padded tokens and empty rows differ by a finite amount; real tokens agree."


Entry = tuple[str, Trial, Verdict]


def judge(
    request: Request, signature: Signature, seen: dict[Trial, dict[str, Observation]]
) -> Iterator[Entry]:
    court = _Court(request, signature)
    for trial, observations in seen.items():
        for runtime, observation in observations.items():
            yield runtime, trial, court.verdict(trial, observation)
        if trial.kind != "baseline":
            continue
        if court.original:
            versus = replace(trial, scenario="against")
            for runtime, observation in observations.items():
                if not observation.flaw:
                    yield runtime, versus, court.against(trial.first, observation.outputs)
        if court.half and not court.oracle.observe(trial).flaw:
            yield EMULATION, replace(trial, scenario="half precision"), court.emulated(trial.first)


def locate_on_runtime(
    request: Request, signature: Signature, runtime: str, options: Options, sample: Sample
) -> str | None:
    oracle = Oracle(subject(request.path, request.use_ort), signature)
    return on_runtime(oracle, request.path, runtime, options, sample)


def original_oracle(request: Request, signature: Signature) -> Oracle | None:
    """The --against file, fed the same samples in its own types."""
    if request.against is None:
        return None
    model = subject(request.against, request.use_ort)
    ours = {port.name: port for port in signature.inputs}
    theirs = [declared(value) for value in inputs(model.model.graph)]
    if extra := [port.name for port in theirs if port.name not in ours]:
        # An exporter drops an input that nothing reads, so this is itself worth knowing.
        raise UsageError(f"{request.against} takes {extra[0]!r}, which {request.path} lacks")
    names = {value.name for value in model.model.graph.outputs}
    shared = tuple(port for port in signature.outputs if port.name in names)
    if not shared:
        raise UsageError(f"{request.against} and {request.path} have no output of the same name")
    ports = tuple(replace(ours[port.name], dtype=port.dtype) for port in theirs)
    return Oracle(model, replace(signature, inputs=ports, outputs=shared))


class _Court:
    def __init__(self, request: Request, signature: Signature) -> None:
        self.signature, self.oracle = (
            signature,
            Oracle(subject(request.path, request.use_ort), signature),
        )
        self.original = original_oracle(request, signature)
        self.half = self.oracle.model.dtype != "float32"
        # What is wrong with the graph is the same for every runtime.
        self.graph_verdict = cache(self._graph_verdict)
        self.overflow: Finding | None = None

    def verdict(self, trial: Trial, seen: Observation) -> Verdict:
        if seen.flaw:
            return self._flawed(trial, seen.flaw)
        found, note, sample = seen.gaps, None, trial.first
        if trial.kind == "run":
            return Verdict("pass")
        if trial.kind != "baseline" and not any(gap.size for gap in found):
            if found or not all(real.any(1).all() for real in sample.real.values()):
                return Verdict("pass", ratio=0.0 if found else None)
            return Verdict("unsupported", detail="no output can be compared", compared=False)
        try:
            expected, bounds = (
                self.oracle.outputs(sample),
                self.oracle.bounds(sample, jittered if trial.others else self.oracle.noisiest),
            )
        except NodeFailed as failure:
            return self._flawed(trial, Flaw("refused", str(failure), sample, failure))
        if trial.kind == "baseline":
            if wrong := _misshapen(self.signature, expected, seen.outputs):
                return _failure(Finding("runtime-differs"), wrong, sample)
            found = gaps(self.signature, sample, expected, sample, seen.outputs)
            padded = gaps(self.signature, sample, expected, sample, seen.outputs, on_padding=True)
            note = _ON_PADDING if _worst(padded, bounds)[0] > 1 else None
        ratio, gap = _worst(found, bounds)
        if ratio > 1 and trial.others:
            # The graph is asked in float32, so that the noise of a half type cannot hide a fault.
            if (verdict := self.graph_verdict(trial)) is not None:
                return verdict
            bounds = self.oracle.bounds(sample, self.oracle.noisiest)
            ratio, gap = _worst(found, bounds)
        if gap is None or ratio <= 1:
            return Verdict("pass", ratio=ratio if gap else None, note=note)
        finding = self._overflow(sample) or Finding("runtime-differs")
        return _failure(finding, _describe(gap, bounds), gap.sample, ratio)

    def against(self, sample: Sample, outputs: Tensors) -> Verdict:
        assert self.original
        ours, theirs = self.oracle, self.original
        try:
            expected = theirs.outputs(sample)
        except NodeFailed as failure:
            return Verdict(
                "unsupported", detail=f"in the --against file, {failure}", compared=False
            )
        if wrong := _misshapen(theirs.signature, expected, outputs):
            return _failure(Finding("differs-from-original", "an output"), wrong, sample)
        own, other = (oracle.bounds(sample, oracle.noisiest) for oracle in (ours, theirs))
        bounds = {port.name: own[port.name] + other[port.name] for port in theirs.signature.outputs}
        ratio, gap = _worst(gaps(theirs.signature, sample, expected, sample, outputs), bounds)
        if gap is None or ratio <= 1:
            padded = gaps(theirs.signature, sample, expected, sample, outputs, on_padding=True)
            note = _ON_PADDING if _worst(padded, bounds)[0] > 1 else None
            return Verdict("pass", ratio=ratio if gap else None, note=note)
        exact = gaps(theirs.signature, sample, expected, sample, ours.outputs(sample))
        if _worst(exact, bounds)[0] > 1:
            finding = against_original(ours, theirs, sample)
        else:
            finding = self._overflow(sample) or Finding("runtime-differs")
        return _failure(finding, _describe(gap, bounds), sample, ratio)

    def emulated(self, sample: Sample) -> Verdict:
        seen = emulate(self.oracle, sample, self.oracle.stored())
        bounds = self.oracle.bounds(sample, self.oracle.noisiest)
        ratio, gap = _worst(seen.gaps, bounds)
        if not seen.flaw and ratio <= 1:
            return Verdict("pass", ratio=ratio, compared=False)
        finding = self.overflow or self._overflow(sample)
        assert finding
        detail = seen.flaw.text if seen.flaw or not gap else _describe(gap, bounds)  # type: ignore[union-attr]
        return replace(_failure(finding, detail, sample, ratio or None), compared=False)

    def _overflow(self, sample: Sample) -> Finding | None:
        if self.half and not self.overflow:
            self.overflow = find_overflow(self.oracle, sample)
        return self.overflow

    def _flawed(self, trial: Trial, flaw: Flaw) -> Verdict:
        if isinstance(flaw.error, Unsupported | Unavailable):
            return Verdict("unsupported", detail=flaw.text, compared=False)
        if isinstance(flaw.error, Fallback):
            return _failure(Finding("fallback"), flaw.text, None)
        own = self.oracle.observe(trial).flaw
        if own and own.kind == "refused" and trial.optional:
            return Verdict(
                "unsupported", detail=f"past this graph's limits: {own.text}", compared=False
            )
        if own and own.sample.own and own.kind == "refused":
            raise UsageError(f"the graph does not run on --inputs: {own.text}")
        if own:
            finding = self._graph_flaw(own)
        elif flaw.kind == "refused":
            finding = Finding("refused")
        elif flaw.kind == "nan":
            finding = self._overflow(flaw.sample) or Finding("runtime-differs")
        else:
            finding = Finding("wrong-shape" if flaw.kind == "dtype" else "runtime-differs")
        sizes = ", ".join(
            f"{a} {n}" for a, n in flaw.sample.sizes.items() if self.signature.varies(a)
        )
        verdict = _failure(finding, f"with {sizes}: " * bool(sizes) + flaw.text, flaw.sample)
        return replace(verdict, compared=flaw.kind != "refused")

    def _graph_flaw(self, flaw: Flaw) -> Finding:
        if flaw.kind == "nan":
            return find_nan(self.oracle, flaw.sample)
        if isinstance(flaw.error, NodeFailed):
            resized = flaw.sample.sizes != unpadded(self.signature).sizes
            cause = "frozen-axis" if resized else "graph-fails"
            return Finding(cause, f"{label(flaw.error.step.node)} fails", flaw.text)
        if flaw.kind == "length":
            return Finding("frozen-axis", "an output does not follow it")
        return Finding("wrong-shape")

    def _graph_verdict(self, trial: Trial) -> Verdict | None:
        """The verdict if the graph itself moves in this trial, or None if only the runtime does."""
        seen, bounds = self.oracle.observe(trial), self.oracle.bounds(trial.first, jittered)
        if seen.flaw:
            return self._flawed(trial, seen.flaw)
        moved = [gap for gap in seen.gaps if gap.size > bounds[gap.output]]
        pooled = {port.name for port in self.signature.outputs if port.role == "pooled"}
        ratio, gap = _worst([gap for gap in moved if gap.output not in pooled] or moved, bounds)
        if gap is None:
            return None
        find = find_leak if trial.kind in ("padding", "future", "batch") else find_divergence
        if finding := find(self.oracle, trial, gap):
            return _failure(finding, _describe(gap, bounds), gap.sample, ratio)
        return Verdict("pass", note=_POOLER)


def _worst(found: list[Gap], bounds: dict[str, float]) -> tuple[float, Gap | None]:
    gap = max(found, key=lambda gap: gap.size / bounds[gap.output], default=None)
    return (gap.size / bounds[gap.output] if gap else 0.0), gap


def _describe(gap: Gap, bounds: dict[str, float]) -> str:
    allowed = f"rounding explains up to {bounds[gap.output]:.2g}"
    return f"{gap.output}{list(gap.index)} is off by {gap.size:.3g}; {allowed}"


def _misshapen(signature: Signature, expected: Tensors, actual: Tensors) -> str | None:
    for name in (port.name for port in signature.outputs):
        if expected[name].size and expected[name].shape != actual[name].shape:
            return f"{name} is {list(actual[name].shape)}, not {list(expected[name].shape)}"
    return None


def _failure(
    finding: Finding, detail: str, witness: Sample | None, ratio: float | None = None
) -> Verdict:
    lines = "\n".join(dict.fromkeys(filter(None, (detail, finding.detail))))
    finite = ratio if ratio is not None and np.isfinite(ratio) else None
    return Verdict("fail", finding, finite, lines, witness=witness)
