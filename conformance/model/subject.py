"""The model under test, as a worker holds it."""

from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import onnx_ir as ir

from .graph import ends, label, load, weights
from .sites import Origins, Site, find_sites, origins, reaching
from .stepper import HALVES, Stepper


@dataclass(frozen=True, eq=False)
class Subject:
    model: ir.Model
    sites: list[Site]
    unrecognised: list[str]
    stepper: Stepper
    dtype: str
    """The half type if anything is stored in one, or else float32."""
    quantized: bool

    def name(self, site: Site) -> str:
        return f"site {self.sites.index(site) + 1} of {len(self.sites)}, {label(site.node)}"

    def sources(self, *values: ir.Value) -> frozenset[str]:
        """The inputs whose contents flow into these values."""
        return reaching(self._origins, values)

    @cached_property
    def _origins(self) -> Origins:
        return origins(self.model.graph, self.sites)


@cache
def subject(path: Path, use_ort: bool) -> Subject:
    model = load(path)
    nodes = list(model.graph.all_nodes())
    types = Counter(end.dtype for end in ends(model.graph) if end.dtype)
    types.update(tensor.dtype for tensor in weights(model))
    types.update(ir.DataType(n.attributes["to"].value) for n in nodes if n.op_type == "Cast")
    half = next((t.numpy().name for t, _ in types.most_common() if t.numpy() in HALVES), None)
    quantized = any(quantizes(node) for node in nodes)
    sites, unrecognised = find_sites(model.graph)
    return Subject(
        model, sites, unrecognised, Stepper(model, use_ort), half or "float32", quantized
    )


def quantizes(node: ir.Node) -> bool:
    """Whether the node rounds its first input to eight bits."""
    if node.op_type == "MatMulNBits":
        return node.attributes.get_int("accuracy_level") == 4
    return node.op_type == "QuantizeLinear" or node.op_type.startswith("DynamicQuantize")
