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
from .messages import Entry, Request, Verdict
from .observe import Flaw, Gap, Observation, gaps
from .oracle import Oracle, magnitude, worst
from .ports import Signature
from .roles import declared
from .samples import Sample, unpadded
from .stepper import NodeFailed
from .subject import subject
from .trials import Trial

EMULATION = "half-emulated"
_POOLER = "A pooled output reads the first or last token, so it needs that token to be real."
_ON_PADDING = "Padded tokens and empty rows differ by a finite amount; real tokens agree."
_VACUOUS = "Rounding alone changes this model's outputs too much for some of them to be judged."
Seen = dict[Trial, dict[str, Observation]]


def judge(request: Request, signature: Signature, seen: Seen) -> Iterator[Entry]:
    court = _Court(request, signature, seen)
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
    if any(port.name not in ours for port in theirs):
        return None  # The survey has reported it.
    names = {value.name for value in model.model.graph.outputs}
    shared = tuple(port for port in signature.outputs if port.name in names)
    if not shared:
        raise UsageError(f"{request.against} and {request.path} have no output of the same name")
    ports = tuple(replace(ours[port.name], dtype=port.dtype) for port in theirs)
    return Oracle(model, replace(signature, inputs=ports, outputs=shared))


class _Court:
    def __init__(self, request: Request, signature: Signature, seen: Seen) -> None:
        self.signature, self.seen = signature, seen
        self.oracle = Oracle(subject(request.path, request.use_ort), signature)
        self.original = original_oracle(request, signature)
        self.half = self.oracle.model.dtype != "float32"
        # What is wrong with the graph is the same for every runtime.
        self.graph_verdict = cache(self._graph_verdict)
        self.overflow: Finding | None = None

    def verdict(self, trial: Trial, seen: Observation) -> Verdict:
        if seen.flaw:
            return self._flawed(trial, seen.flaw)
        if trial.kind == "run":
            return Verdict("pass")
        try:
            if trial.kind == "baseline":
                return self._agreement(trial.first, seen.outputs, self.oracle)
            return self._invariance(trial, seen.gaps)
        except NodeFailed as failure:
            return self._flawed(trial, Flaw("refused", str(failure), trial.first, failure))

    def against(self, sample: Sample, outputs: Tensors) -> Verdict:
        assert self.original
        try:
            return self._agreement(sample, outputs, self.original)
        except NodeFailed as failure:
            return Verdict("unsupported", detail=f"with --against, {failure}", compared=False)

    def emulated(self, sample: Sample) -> Verdict:
        seen = emulate(self.oracle, sample, self.oracle.stored())
        bounds = self.oracle.bounds(sample, self.oracle.noisiest, seen.gaps)
        verdict = self._within(seen.gaps, bounds, sample)
        if seen.flaw:
            verdict = Verdict("fail", detail=seen.flaw.text, witness=sample)
        return replace(self._blame(verdict, sample), compared=False)

    def _invariance(self, trial: Trial, found: list[Gap]) -> Verdict:
        sample = trial.first
        if not found and all(real.any(1).all() for real in sample.real.values()):
            return Verdict("unsupported", detail="no output can be compared", compared=False)
        if not any(gap.size for gap in found):
            return Verdict("pass", ratio=0.0 if found else None)
        verdict = self._within(found, self.oracle.strict_bounds(trial), sample)
        if verdict.status != "fail":
            return verdict
        # The graph is asked in float32, so that the noise of a half type cannot hide a fault.
        if inherent := self.graph_verdict(trial):
            return inherent
        bounds = self.oracle.bounds(sample, self.oracle.noisiest, found)
        return self._blame(self._within(found, bounds, sample), sample)

    def _agreement(self, sample: Sample, outputs: Tensors, baseline: Oracle) -> Verdict:
        """A runtime's outputs against this graph's own, or against the original's."""
        ours, signature, expected = self.oracle, baseline.signature, baseline.outputs(sample)
        if wrong := _misshapen(signature, expected, outputs):
            cause = "runtime-differs" if baseline is ours else "differs-from-original"
            return _failure(Finding(cause, "" if baseline is ours else "an output"), wrong, sample)
        found = gaps(signature, sample, expected, sample, outputs)
        each = [oracle.bounds(sample, oracle.noisiest, found) for oracle in {ours, baseline}]
        bounds = {port.name: sum(b[port.name] for b in each) for port in signature.outputs}
        verdict = self._within(found, bounds, sample)
        if verdict.status == "pass":
            padded = gaps(signature, sample, expected, sample, outputs, on_padding=True)
            return replace(verdict, note=_ON_PADDING if worst(padded, bounds)[0] > 1 else None)
        inherent = gaps(signature, sample, expected, sample, ours.outputs(sample))
        if verdict.status == "fail" and worst(inherent, bounds)[0] > 1:
            return replace(verdict, finding=against_original(ours, baseline, sample))
        if verdict.status == "fail":
            # Where the graph mishandles padding, runtimes need not mishandle it alike.
            leaks = (self.graph_verdict(trial) for trial in self._hiding(sample))
            if finding := next((leak.finding for leak in leaks if leak and leak.finding), None):
                return replace(verdict, finding=finding)
        return self._blame(verdict, sample)

    def _within(self, found: list[Gap], bounds: dict[str, float], sample: Sample) -> Verdict:
        """A failure from here has no finding yet."""
        ratio, gap = worst(found, bounds)
        if gap is None:
            return Verdict("pass")
        if ratio > 1:
            return _failure(None, _describe(gap, bounds), gap.sample, ratio)
        expected = self.oracle.outputs(sample)
        if ratio and all(bounds[g.output] > 2 * magnitude(expected[g.output]) for g in found):
            return Verdict("unsupported", detail=_VACUOUS, note=_VACUOUS, compared=False)
        return Verdict("pass", ratio=ratio)

    def _blame(self, verdict: Verdict, sample: Sample) -> Verdict:
        """The cause of a failure that the graph does not have in float32."""
        if verdict.status != "fail":
            return verdict
        finding = self._overflow(sample) or Finding("runtime-differs")
        return _failure(finding, verdict.detail or "", verdict.witness, verdict.ratio)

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
        # A fused operator states its own limits, such as one query at a time in a batch.
        fused = {site.node for site in self.oracle.model.sites if site.node.domain}
        failure = own.error if own and isinstance(own.error, NodeFailed) else None
        if own and failure and (trial.optional or failure.step.node in fused):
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
            f"{a} {n}"
            for a, n in flaw.sample.sizes.items()
            if a != "keys" and self.signature.varies(a)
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
        seen = self.oracle.observe(trial)
        if seen.flaw:
            return self._flawed(trial, seen.flaw)
        bounds = self.oracle.strict_bounds(trial, seen.gaps)
        moved = [gap for gap in seen.gaps if gap.size > bounds[gap.output]]
        pooled = {port.name for port in self.signature.outputs if port.role == "pooled"}
        ratio, gap = worst([gap for gap in moved if gap.output not in pooled] or moved, bounds)
        if gap is None:
            return None
        find = find_leak if trial.kind in ("padding", "future", "batch") else find_divergence
        finding = self._root_cause(trial)
        if not finding and not (gap.output in pooled and self._reads_padding(trial, gap.output)):
            finding = find(self.oracle, trial, gap)
        if finding:
            return _failure(finding, _describe(gap, bounds), gap.sample, ratio)
        return Verdict("pass", note=_POOLER)

    def _hiding(self, sample: Sample) -> list[Trial]:
        return [trial for trial in self.seen if trial.kind == "padding" and trial.first is sample]

    def _reads_padding(self, trial: Trial, output: str) -> bool:
        """Whether removing the padding changes an output only since it is a padded token's."""
        found = (gap for t in self._hiding(trial.first) for gap in self.oracle.observe(t).gaps)
        return trial.kind == "shorter" and any(gap.size for gap in found if gap.output == output)

    def _root_cause(self, trial: Trial) -> Finding | None:
        for other, observations in self.seen.items():
            moved = any(gap.size for seen in observations.values() for gap in seen.gaps)
            verdict = self.graph_verdict(other) if moved and _explains(other, trial) else None
            if verdict and verdict.finding:
                return verdict.finding
        return None


def _explains(direct: Trial, trial: Trial) -> bool:
    """One fault fails trials of several kinds. It is named by the one that shows it directly."""
    if direct.kind == "cache":
        return trial.kind == "padding" and trial.first.past > 0 and not direct.first.has_padding
    if direct.kind == "padding":
        return trial.kind in ("shorter", "cache") and trial.first.has_padding
    explained = {"batch": ("padding", "alone", "shorter"), "future": ("shorter", "cache")}
    return trial.kind in explained.get(direct.kind, ())


def _describe(gap: Gap, bounds: dict[str, float]) -> str:
    allowed = f"rounding explains up to {bounds[gap.output]:.2g}"
    return f"{gap.output}{list(gap.index)} is off by {gap.size:.3g}; {allowed}"


def _misshapen(signature: Signature, expected: Tensors, actual: Tensors) -> str | None:
    for name in (port.name for port in signature.outputs):
        if expected[name].size and expected[name].shape != actual[name].shape:
            return f"{name} is {list(actual[name].shape)}, not {list(expected[name].shape)}"
    return None


def _failure(
    finding: Finding | None, detail: str, witness: Sample | None, ratio: float | None = None
) -> Verdict:
    lines = "\n".join(dict.fromkeys(filter(None, (detail, finding.detail if finding else ""))))
    finite = ratio if ratio is not None and np.isfinite(ratio) else None
    return Verdict("fail", finding, finite, lines, witness=witness)
