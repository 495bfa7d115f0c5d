"""A loaded file, with its sites and with what flows where."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array, numpy_type
from ..findings.finding import NodeName, SiteName
from . import operators
from .loading import load
from .quantization import spell_out_quantization
from .quantized_weights import weight_error
from .site import Site
from .spellings.registry import site_at
from .walking import (
    constant,
    ends,
    factors,
    inputs,
    name_of,
    operand,
    operands,
    subgraphs,
    upstream,
    weights,
)

HALVES = (numpy_type("float16"), numpy_type("bfloat16"))
_LARGEST_SETTING = 8
"""A constant of no more elements is a shape or a setting, and no weight."""


class Network:
    def __init__(self, path: Path) -> None:
        self.path, self.model = path, load(path)
        spell_out_quantization(self.model)
        self.graph = self.model.graph
        self.nodes = list(self.graph.all_nodes())
        self.inputs = {str(value.name): value for value in inputs(self.graph)}
        self.outputs = {str(value.name): value for value in self.graph.outputs}
        self.sites = [site for node in self.nodes if (site := site_at(node))]
        self.site_ending_in = {site.last_node: site for site in self.sites}
        self.is_quantized = any(map(operators.quantizes, self.nodes))
        self._weights = weights(self.model)

    def name(self, site: Site) -> SiteName:
        return SiteName(self.sites.index(site) + 1, len(self.sites), name_of(site.node))

    def site_with(self, node: ir.Node) -> Site | None:
        return next((site for site in self.sites if node in site.nodes), None)

    def sites_within(self, inputs: set[str]) -> list[Site]:
        """Those whose queries and keys are both made from these inputs."""
        return [
            s for s in self.sites if inputs & self.sources(s.query) and inputs & self.sources(s.key)
        ]

    def sources(self, *values: ir.Value) -> frozenset[str]:
        """The inputs whose contents flow into these values. Shapes do not flow, nor masks past
        their site."""
        return frozenset().union(*(self._sources.get(value, ()) for value in values))

    @cached_property
    def dtype(self) -> str:
        """The half type if anything is stored in one, or else float32."""
        types = Counter(end.dtype for end in ends(self.graph) if end.dtype)
        types.update(tensor.dtype for tensor in self._weights)
        casts = (node for node in self.nodes if node.op_type == "Cast")
        types.update(ir.DataType(node.attributes["to"].value) for node in casts)
        commonest_first = (kind.numpy() for kind, _ in types.most_common())
        return next((kind.name for kind in commonest_first if kind in HALVES), "float32")

    def unrecognised(self) -> list[NodeName]:
        """The nodes that look like attention and are no site."""
        named = {site.node for site in self.sites}
        others = (node for node in self.nodes if node not in named)
        return [name_of(node) for node in others if operators.resembles_attention(node)]

    def may_attend(self) -> bool:
        """Whether it has a site, or the makings of attention in a form that is not recognised."""
        if self.sites:
            return True
        is_fused = any("attention" in node.op_type.lower() for node in self.nodes)
        return is_fused or (bool(self.unrecognised()) and any(map(factors, self.nodes)))

    def unbounded_quantizers(self) -> list[NodeName]:
        """Those that were calibrated on an infinity. What they give is not defined."""
        scales = ((n, constant(operand(n, 1))) for n in self.nodes if n.op_type == "QuantizeLinear")
        return [name_of(n) for n, s in scales if s is not None and not np.isfinite(s.numpy()).all()]

    def random_nodes(self) -> list[NodeName]:
        return [name_of(node) for node in self.nodes if operators.is_random(node)]

    def active_dropouts(self) -> list[NodeName]:
        return [name_of(node) for node in self.nodes if _drops_out(node)]

    def external_files(self) -> set[str]:
        return {t.path for t in self._weights if isinstance(t, ir.ExternalTensor)}

    def matrices(self) -> Iterator[Array]:
        """The float weights of two or more axes."""
        stored = (t for t in self._weights if len(t.shape) > 1 and t.dtype.is_floating_point())
        return (tensor.numpy() for tensor in stored)

    def has_half_frequencies(self) -> bool:
        """Whether sines are taken of something that has been through the file's half type."""
        sines = (node for node in self.nodes if node.op_type == "Sin")
        makers = (
            node for sine in sines for node in upstream(operands(sine)[0], operators.MAKING_ANGLES)
        )
        stored = (constant(value) for node in makers for value in operands(node))
        arrays = (
            t.numpy()
            for t in stored
            if t is not None and t.size > 1 and t.dtype.is_floating_point()
        )
        return any((array.astype(numpy_type(self.dtype)) == array).all() for array in arrays)

    def reads(self, name: str) -> bool:
        return bool(self.inputs[name].uses())

    def weight_count(self) -> int:
        return sum(tensor.size for tensor in self._weights)

    @cached_property
    def weight_errors(self) -> list[float]:
        """One for each node with quantized weights. It is the same for the same weights."""
        return sorted(filter(None, map(weight_error, self.nodes)))

    def weight_widths(self) -> set[int]:
        return {t.shape.numpy()[-1] for t in self._weights if t.size > _LARGEST_SETTING}

    def source_classes(self) -> str:
        """The PyTorch classes that the nodes came from, if the exporter recorded them."""
        key = "pkg.torch.onnx.class_hierarchy"
        return " ".join(node.metadata_props.get(key, "") for node in self.nodes)

    def part_names(self) -> str:
        return " ".join([*(str(node.name) for node in self.nodes), *self.graph.initializers])

    @cached_property
    def _sources(self) -> dict[ir.Value, frozenset[str]]:
        found = {value: frozenset([name]) for name, value in self.inputs.items()}

        def visit(graph: ir.Graph) -> None:
            for node in graph:
                flowing = self._contents(node)
                for branch in subgraphs(node):
                    visit(branch)
                    flowing.extend(branch.outputs)
                names = frozenset().union(*(found.get(value, ()) for value in flowing))
                found.update(dict.fromkeys(node.outputs, names))

        visit(self.graph)
        return found

    def _contents(self, node: ir.Node) -> list[ir.Value]:
        if site := self.site_ending_in.get(node):
            return [site.query, site.key, site.value, *site.other_contents]
        return [] if node.op_type in operators.MEASURING else operands(node)


def _drops_out(node: ir.Node) -> bool:
    if node.op_type != "Dropout":
        return False
    rate, training = constant(operand(node, 1)), constant(operand(node, 2))
    is_training = training is not None and bool(training.numpy())
    return is_training and (rate is None or bool(rate.numpy()))
