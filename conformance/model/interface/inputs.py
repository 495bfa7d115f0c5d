"""All the inputs of a model: their roles, sides and axes, and the sizes that the file fixes."""

from collections.abc import Mapping
from dataclasses import replace

from ...errors import require_known
from ..graph.input_uses import is_convolved
from ..graph.network import Network
from . import names
from .content_axes import ContentAxes
from .helper_axes import HelperAxes, declared_lengths
from .roles import declared_dims, inputs_with_roles
from .signature import CONTENTS, Input, Role, Side, Signature, Sizes


def read_inputs(
    network: Network, roles: Mapping[str, Role], ranks: Mapping[str, int], tokens_first: bool
) -> Signature:
    """`roles` are those that the user names, and `ranks` those of the user's own inputs."""
    require_known("input", [*roles, *ranks], network.inputs)
    ports = inputs_with_roles(network, roles, ranks)
    sides = _Sides(network, ports)

    content_axes = ContentAxes(ports, tokens_first)
    contents = [
        content_axes.of(replace(port, side=sides.of(port)), _is_signal(network, port))
        for port in ports
        if port.role in CONTENTS
    ]
    # Q, K and V that arrive as three inputs of one length are one sequence.
    if not sides.has_self_attention and len(set(declared_lengths(contents).values())) == 1:
        contents = [_on_main_side(port) for port in contents]

    helper_axes, known = HelperAxes(contents), {port.name: port for port in contents}
    ports = [
        known.get(port.name) or helper_axes.of(port, port.name in sides.memory_masks)
        for port in ports
    ]
    takes_last_keys = any(site.takes_last_keys for site in network.sites)
    return _with_fixed_sizes(Signature(tuple(ports), takes_last_keys=takes_last_keys), network)


class _Sides:
    """Which contents ask the queries, and which are only attended to."""

    def __init__(self, network: Network, ports: list[Input]) -> None:
        contents = frozenset(port.name for port in ports if port.role in ("ids", "features"))
        queries = {site: network.sources(site.query) & contents for site in network.sites}
        keys = {site: network.sources(site.key) & contents for site in network.sites}
        only_asking = (queries[site] - keys[site] for site in network.sites if keys[site])
        self.main = next(filter(None, only_asking), contents)
        if self.main == contents:  # An encoder whose output is cached, or no site tells them apart.
            self.main = frozenset(filter(names.MAIN_SIDE.found_in, contents)) or contents
        self.has_self_attention = any(found & self.main for found in keys.values())
        crossing = [site for site, found in keys.items() if found and not found & self.main]
        self.memory_masks = network.sources(*(mask for site in crossing for mask in site.masks))

    def of(self, port: Input) -> Side:
        if port.role == "cache":
            return "memory" if names.MEMORY_CACHE.found_in(port.name) else "main"
        return "main" if port.name in self.main else "memory"


def _is_signal(network: Network, port: Input) -> bool:
    if not port.is_float or len(port.dims) < 2:
        return False
    return is_convolved(network.inputs[port.name]) or bool(names.SIGNAL.found_in(port.name))


def _on_main_side(port: Input) -> Input:
    axes = tuple("query" if axis == "memory" else axis for axis in port.axes)
    return replace(port, side="main", axes=axes)


def _with_fixed_sizes(signature: Signature, network: Network) -> Signature:
    fixed: Sizes = {}
    for port in signature.inputs:
        for axis, dim in zip(port.axes, port.dims, strict=True):
            if not isinstance(axis, int) and isinstance(dim, int):
                fixed.setdefault(axis, dim)
    if not signature.has_axis("batch"):
        fixed["batch"] = 1
    if not signature.has_axis("past"):
        fixed["past"] = 0
    keys, past = fixed.pop("keys", None), fixed.get("past")
    if past and keys in (None, past) and _fills_its_cache_in_place(signature, network):
        capacity = fixed.pop("past")
        return replace(signature, fixed=fixed, capacity=capacity)
    if keys and past is not None:
        fixed.setdefault("query", keys - past)
    return replace(signature, fixed=fixed)


def _fills_its_cache_in_place(signature: Signature, network: Network) -> bool:
    """Whether a cache comes out as large as it went in, and an input says where to write."""
    returned = (port for port in signature.inputs if port.present)
    keeps_its_size = any(
        declared_dims(network.outputs[port.present])[1:] == port.dims[1:] for port in returned
    )
    return keeps_its_size and bool(signature.having("positions", "offset"))
