"""A repaired file beside the file that it was made from."""

import statistics
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from ....runners.base import RunnerError, Session
from ...processes.runtimes import RuntimeOpener
from ..evaluate.observation import agreement_gaps
from ..evaluate.oracle import Oracle
from ..evaluate.stepper import stepper_for
from ..evaluate.tolerance import worst
from ..findings.changes import Spared
from ..interface.signature import Signature
from ..original.onnx_file import OnnxOriginal
from ..original.protocol import OriginalFailed
from ..scenarios import far
from ..scenarios.feeds import feed
from ..scenarios.samples import Sample, unpadded

_TIMED_TOKENS = 128
_LEAST_RUNS, _SECONDS_TO_TIME = 3, 1.0


def is_spared(sample: Sample, spared: Spared) -> bool:
    if sample.sizes["keys"] > spared.longest:
        return False
    if spared.padding == "right":
        is_on_the_right = all((np.diff(real * 1) <= 0).all() for real in sample.real.values())
        return is_on_the_right and not sample.has_empty_row
    return spared.padding == "any" or not sample.has_padding


def disagreement(old: Path, new: Path, signature: Signature, samples: Iterable[Sample]) -> str:
    """The first difference that rounding does not explain, if there is one."""
    repaired = Oracle(stepper_for(new), signature)
    original = OnnxOriginal(old, repaired)
    for sample in samples:
        try:
            expected = original.outputs(sample)
        except OriginalFailed:
            continue
        gaps = agreement_gaps(signature, sample, expected, repaired.outputs(sample))
        if not any(gap.size for gap in gaps):
            continue
        if (largest := worst(original.tolerance(sample).compare(gaps))) and largest.exceeds:
            return largest.text
    return ""


def run_times(
    runtime: RuntimeOpener, paths: list[Path], signature: Signature, dtype: str
) -> dict[Path, float]:
    """The median seconds of each file that runs. They take turns, so that noise hits all alike."""
    length = min(_TIMED_TOKENS, signature.lengths.reachable)
    tensors = feed(signature, far.by_prefill(signature, length) or unpadded(signature))
    sessions: dict[Path, Session] = {}
    for path in paths:
        with suppress(RunnerError):
            session = runtime.load(path, dtype)
            session.run(tensors)
            sessions[path] = session
    times: dict[Path, list[float]] = {path: [] for path in sessions}
    runs, end = 0, time.monotonic() + _SECONDS_TO_TIME
    while sessions and (runs < _LEAST_RUNS or time.monotonic() < end):
        for path, session in sessions.items():
            start = time.perf_counter()
            session.run(tensors)
            times[path].append(time.perf_counter() - start)
        runs += 1
    return {path: statistics.median(each) for path, each in times.items()}
