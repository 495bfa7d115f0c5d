"""The first site that a runtime gets wrong, in a copy of the file with each site exposed."""

import tempfile
from pathlib import Path

import onnx_ir as ir

from ...processes.runtimes import RuntimeOpener
from ..evaluate.oracle import Oracle
from ..findings.finding import SiteName
from ..graph.loading import load
from ..scenarios.feeds import feed
from ..scenarios.samples import Sample
from .yardstick import Yardstick


def first_wrong_site(oracle: Oracle, runtime: RuntimeOpener, sample: Sample) -> SiteName | None:
    yardstick, model = Yardstick(oracle, sample, oracle.noise), load(oracle.network.path)
    values = {value.name: value for node in model.graph for value in node.outputs}
    names = {index: str(passage.site.output.name) for index, passage in enumerate(yardstick.exact)}
    exposed = {index: name for index, name in names.items() if name in values}
    for name in exposed.values():
        if not values[name].is_graph_output():
            model.graph.outputs.append(values[name])
    with tempfile.TemporaryDirectory(prefix="attncheck-") as folder:
        copy = Path(folder, "exposed.onnx")
        ir.save(model, copy, external_data="exposed.data")
        outputs = runtime.load(copy, oracle.network.dtype).run(feed(oracle.signature, sample))
    for index, name in exposed.items():
        if yardstick.is_off(index, "output", sample, outputs[name]):
            return oracle.network.name(yardstick.exact[index].site)
    return None
