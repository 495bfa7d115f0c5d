"""What a runtime gets wrong in a right graph, found by running altered copies of the file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from ...processes.runtimes import RuntimeOpener
from ..evaluate.observation import Run, observe
from ..evaluate.oracle import Oracle
from ..findings import causes
from ..findings.finding import Finding, SiteName
from ..graph.loading import load
from ..graph.signed_weights import make_unsigned, with_signed_weights
from ..scenarios.feeds import feed
from ..scenarios.samples import Sample
from ..scenarios.trial import Trial
from ..verdict.deciding import Decider
from .yardstick import Yardstick

_NO_SITE = "an output; attention is right when looked at alone, so a fusion may be to blame"


def explain_runtime(oracle: Oracle, runtime: RuntimeOpener, trial: Trial) -> Finding:
    if _passes_with_unsigned_weights(oracle, runtime, trial):
        return Finding(causes.INT8_SATURATION)
    site = _first_wrong_site(oracle, runtime, trial.first)
    return Finding(causes.RUNTIME_DIFFERS, site or _NO_SITE)


def _passes_with_unsigned_weights(oracle: Oracle, runtime: RuntimeOpener, trial: Trial) -> bool:
    model, signature = load(oracle.network.path), oracle.signature
    if not (signed := with_signed_weights(model)):
        return False
    make_unsigned(signed)
    RemoveUnusedNodesPass()(model)
    with _running(model, runtime, oracle.network.dtype) as run:
        seen = observe(signature, trial, run, lambda sample: run(feed(signature, sample)))
    return Decider(oracle, [trial]).on_runtime(trial, seen).status == "pass"


def _first_wrong_site(oracle: Oracle, runtime: RuntimeOpener, sample: Sample) -> SiteName | None:
    yardstick, model = Yardstick(oracle, sample, oracle.noise), load(oracle.network.path)
    values = {value.name: value for node in model.graph for value in node.outputs}
    names = {index: str(passage.site.output.name) for index, passage in enumerate(yardstick.exact)}
    exposed = {index: name for index, name in names.items() if name in values}
    for name in exposed.values():
        if not values[name].is_graph_output():
            model.graph.outputs.append(values[name])
    with _running(model, runtime, oracle.network.dtype) as run:
        outputs = run(feed(oracle.signature, sample))
    for index, name in exposed.items():
        if yardstick.is_off(index, "output", sample, outputs[name]):
            return oracle.network.name(yardstick.exact[index].site)
    return None


@contextmanager
def _running(model: ir.Model, runtime: RuntimeOpener, dtype: str) -> Iterator[Run]:
    with tempfile.TemporaryDirectory(prefix="attncheck-") as folder:
        copy = Path(folder, "copy.onnx")
        ir.save(model, copy, external_data="copy.data")
        yield runtime.load(copy, dtype).run
