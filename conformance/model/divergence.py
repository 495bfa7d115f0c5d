"""The first site at which two evaluations that should agree do not."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ...runners.base import Options
from ...spec.dtypes import FLOAT32_UNIT, Array, Tensors
from ..processes.runtimes import RuntimeOpener
from .causes import Finding
from .graph import load
from .inspection import padding_cause
from .observe import Gap, feeds, judged
from .oracle import Oracle, jittered, magnitude
from .samples import Sample, feed
from .sites import Site
from .stepper import Arithmetic, exact
from .survey import anatomies
from .trials import Trial

PAST_THE_SITES = "a node after the last attention site"


@dataclass(frozen=True)
class Pass:
    """What went into and came out of one site."""

    site: Site
    query: Array
    output: Array


def passes(oracle: Oracle, tensors: Tensors, arithmetic: Arithmetic = exact) -> list[Pass]:
    sites = oracle.model.sites
    ending, wanted = {site.path[-1]: site for site in sites}, {site.query for site in sites}
    queries, found = dict[ir.Value | None, Array](), []
    for step in oracle.model.stepper.steps(tensors, arithmetic):
        queries |= {v: a for v, a in zip(step.node.inputs, step.inputs, strict=True) if v in wanted}
        if site := ending.get(step.node):
            found.append(Pass(site, queries[site.query], step.outputs[0]))
    return found


def _apart(first: Sample, a: Array, other: Sample, b: Array) -> float:
    """The largest difference on judged tokens, whichever of the usual layouts each tensor has."""
    kept, rows = judged(first, other), other.sizes["batch"]
    for axis in ("query", "memory"):
        x, y = (_by_token(t, s.sizes[axis], s.sizes["batch"]) for t, s in ((a, first), (b, other)))
        if x is not None and y is not None and x.shape[2] == y.shape[2]:
            start = other.past if axis == "query" else 0
            at = start - first.past * (axis == "query")
            where = kept["main" if axis == "query" else "memory"][:, start:].T[..., None]
            difference = np.abs(x[at : at + len(y), :rows] - y)
            return float(np.nan_to_num(difference, nan=np.inf).max(initial=0, where=where))
    # With no axis of tokens, as in an image encoder, the batch is outermost.
    if a.size * rows != b.size * first.sizes["batch"]:
        return 0
    x, y = (np.sort(t.reshape(-1, b.size // rows)[:rows], axis=1) for t in (a, b))
    return float(np.abs(x - y).max(initial=0, where=kept["memory"].all(1, keepdims=True)))


def _by_token(array: Array, length: int, batch: int) -> Array | None:
    axes = [axis for axis, size in enumerate(array.shape[:-1]) if size == length]
    if not axes or array.size % (length * batch):
        return None
    return np.moveaxis(array.astype(np.float32), axes[-1], 0).reshape(length, batch, -1)


class Yardstick:
    """The sites of one sample, and how far rounding moves each."""

    def __init__(self, oracle: Oracle, sample: Sample, arithmetic: Arithmetic) -> None:
        tensors = feed(oracle.signature, sample)
        self.oracle, self.sample = oracle, sample
        self.exact, self.noisy = passes(oracle, tensors), passes(oracle, tensors, arithmetic)

    def exceeded(self, index: int, part: str, other: Sample, actual: Array) -> bool:
        expected, noisy = (getattr(found[index], part) for found in (self.exact, self.noisy))
        noise = _apart(self.sample, expected, self.sample, noisy)
        bound = self.oracle.safety * max(noise, 8 * FLOAT32_UNIT * magnitude(expected))
        return _apart(self.sample, expected, other, actual) > bound

    def first_exceeded(self, other: Sample, actual: list[Pass]) -> int | None:
        if len(actual) != len(self.exact):
            return None
        found = enumerate(actual)
        return next((i for i, at in found if self.exceeded(i, "output", other, at.output)), None)


def find_divergence(oracle: Oracle, trial: Trial, gap: Gap) -> Finding:
    """For a trial whose samples differ in shape."""
    cause = {"cache": "cache-mismatch", "alone": "batch-mixing"}.get(trial.kind)
    cause = cause or "padding-changes-result"
    yardstick, outputs = Yardstick(oracle, trial.first, jittered), dict[str, Array]()
    for sample, tensors in feeds(oracle.signature, trial, outputs):
        actual = passes(oracle, tensors)
        if (index := yardstick.first_exceeded(sample, actual)) is not None:
            break
        outputs.update(oracle.model.stepper.run(tensors))
    else:
        return Finding(cause, f"{PAST_THE_SITES}, in {gap.output}")
    site = actual[index].site
    model, signature = oracle.model, oracle.signature
    if trial.kind == "cache":
        if not sample.past:
            cause = "causal-leak"  # The start of a sequence depends on what follows it.
        elif yardstick.exceeded(index, "query", sample, actual[index].query):
            cause = "cache-position"
        elif anatomies(model, signature, sample)[site].hides_own_key:
            cause = "cache-alignment"
    elif trial.kind == "shorter":
        anatomy = anatomies(model, signature, trial.first)[site]
        real = {side: trial.first.real[side] for side in sample.changed}
        # No other trial shows a faulty mask where the padding is a pad id, or is zeroed first.
        masking = padding_cause(model, signature, site, anatomy, real)
        if masking and (masking == "mask-missing" or signature.pads_by_id):
            cause = masking
    return Finding(cause, model.name(site))


def against_original(oracle: Oracle, original: Oracle, sample: Sample) -> Finding:
    yardstick = Yardstick(oracle, sample, oracle.noisiest)
    theirs = passes(original, feed(original.signature, sample))
    cause = "differs-from-original"
    if len(theirs) != len(yardstick.exact):
        counts = f"it has {len(theirs)} sites and this file {len(yardstick.exact)}"
        return Finding(cause, f"an unknown site: {counts}")
    if (index := yardstick.first_exceeded(sample, theirs)) is None:
        return Finding(cause, PAST_THE_SITES)
    site = yardstick.exact[index].site
    here = anatomies(oracle.model, oracle.signature, sample)[site]
    there = anatomies(original.model, original.signature, sample)[theirs[index].site]
    pairs = (
        (key, *(f"{getattr(a, key):.3g}" for a in (here, there))) for key in ("scale", "heads")
    )
    detail = "; ".join(f"{key} {ours} here, {was} there" for key, ours, was in pairs if ours != was)
    return Finding(cause, oracle.model.name(site), detail)


def on_runtime(
    oracle: Oracle, path: Path, runtime: str, options: Options, sample: Sample
) -> str | None:
    """The first site that a runtime gets wrong in a copy of the file with each site exposed."""
    yardstick, model = Yardstick(oracle, sample, oracle.noisiest), load(path)
    values = {value.name: value for node in model.graph for value in node.outputs}
    exposed = {i: str(p.site.output.name) for i, p in enumerate(yardstick.exact)}
    exposed = {index: name for index, name in exposed.items() if name in values}
    model.graph.outputs.extend(
        values[n] for n in exposed.values() if not values[n].is_graph_output()
    )
    with tempfile.TemporaryDirectory(prefix="attncheck-") as folder:
        ir.save(model, copy := Path(folder, "exposed.onnx"), external_data="exposed.data")
        session = RuntimeOpener(runtime, options).load(copy, oracle.model.dtype)
        outputs = session.run(feed(oracle.signature, sample))
    for index, name in exposed.items():
        if yardstick.exceeded(index, "output", sample, outputs[name]):
            return oracle.model.name(yardstick.exact[index].site)
    return None
