"""The role of each input, from its name, its shape and what the graph does with it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import onnx_ir as ir

from ...errors import UsageError
from ..graph import input_uses
from ..graph.network import Network
from . import names
from .signature import ROLES, Dim, Input, Role


class _Reach(NamedTuple):
    """The parts of attention that an input flows into."""

    masks: bool
    contents: bool


def declared_dims(value: ir.Value) -> tuple[Dim, ...]:
    dims = (dim if isinstance(dim, int) else dim.value for dim in value.shape or ())
    return tuple(None if isinstance(dim, int) and dim < 0 else dim for dim in dims)


def inputs_with_roles(
    network: Network, roles: Mapping[str, Role], ranks: Mapping[str, int]
) -> list[Input]:
    """`roles` are those that the user names, and `ranks` those of the user's own inputs."""
    sites = network.sites
    in_masks = network.sources(*(mask for site in sites for mask in site.masks))
    in_contents = network.sources(*(v for s in sites for v in (s.query, s.key, s.value)))
    ports = []
    for name, value in network.inputs.items():
        port = _declared(name, value, ranks)
        reach = _Reach(name in in_masks, name in in_contents)
        role = roles.get(name) or _role(port, value, reach)
        if role is None and len(port.dims) > 1 and name not in ranks:
            raise UsageError(
                f"the role of input {name!r} is unclear; settle it with --role {name}=ROLE"
                f" ({', '.join(ROLES)}) or supply its values with --inputs"
            )
        pad_id = input_uses.compared_with(value) if role == "ids" and reach.masks else None
        port = _as_ring(port, value, network)
        present = _present(name, network) if role == "cache" else ""
        ports.append(replace(port, role=role, pad_id=pad_id, present=present))
    return ports


def _as_ring(port: Input, value: ir.Value, network: Network) -> Input:
    """A cache that its operator slides holds one window, whatever size the file declares."""
    for site in network.sites:
        if value in site.sliding_caches and site.window and len(port.dims) == 4:
            batch, heads, slots, size = port.dims
            dims = (batch, heads, slots if isinstance(slots, int) else site.window, size)
            return replace(port, dims=dims, is_ring=True)
    return port


def _declared(name: str, value: ir.Value, ranks: Mapping[str, int]) -> Input:
    assert value.dtype is not None
    if value.shape is None and name not in ranks:
        raise UsageError(f"the file gives no shape for {name!r}; supply one with --inputs")
    dims = (None,) * ranks[name] if value.shape is None else declared_dims(value)
    return Input(name, value.dtype.numpy(), dims, vocabulary=input_uses.table_rows(value))


def _role(port: Input, value: ir.Value, reach: _Reach) -> Role | None:
    if names.CACHE_FLAG.found_in(port.name) and _is_one_number(port):
        return "cache-flag"
    if names.ALL_ONES.found_in(port.name):
        return "ones"
    if names.ALL_ZEROS.found_in(port.name):
        return "zeros"
    return _float_role(port, value, reach) if port.is_float else _integer_role(port, reach)


def _float_role(port: Input, value: ir.Value, reach: _Reach) -> Role:
    if len(port.dims) >= 3 and (names.CACHE.found_in(port.name) or input_uses.grown_output(value)):
        return "cache"
    if _is_one_number(port):
        return "ones"
    if names.MASK.found_in(port.name) or (reach.masks and not reach.contents):
        return "mask"
    return "features"


def _integer_role(port: Input, reach: _Reach) -> Role | None:
    name, rank, is_boolean = port.name, len(port.dims), port.dtype.kind == "b"
    if rank == 4 and port.holds_codes and names.CACHE.found_in(name):
        return "cache"
    if rank == 1 and names.BOUNDARIES.found_in(name):
        return "boundaries"
    if rank <= 1 and names.OFFSET.found_in(name):
        return "offset"
    if names.POSITIONS.found_in(name):
        return "offset" if _is_one_number(port) else "positions"
    if port.vocabulary or (names.IDS.found_in(name) and not names.MASK_OR_PADDING.found_in(name)):
        return "ids"
    if rank <= 1 and not is_boolean and (names.LENGTHS.found_in(name) or reach.masks):
        return "lengths"
    if not _is_one_number(port) and (names.MASK.found_in(name) or reach.masks or is_boolean):
        return "mask"
    return "positions" if reach.contents and rank == 2 else None


def _is_one_number(port: Input) -> bool:
    return all(dim == 1 for dim in port.dims)


def _present(cache: str, network: Network) -> str:
    named_alike = (output for output in network.outputs if names.continues(output, cache))
    return next(named_alike, "") or input_uses.grown_output(network.inputs[cache])
