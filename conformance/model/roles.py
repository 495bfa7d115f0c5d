"""The role and the axes of each input, from its name, its shape and what the graph does with it."""

import re
from collections.abc import Mapping
from dataclasses import replace

import onnx_ir as ir

from ..errors import UsageError, require_known
from .graph import REARRANGING, constant, downstream, inputs, operand
from .ports import CONTENTS, MASKS, ROLES, Dim, Port, Side, Signature
from .sites import Site, origins, reaching

_INDEXING = REARRANGING | {"Add", "Clip", "Concat", "Slice", "Where"}
_MEMORY = r"encoder|^enc_|cross|src|source|mem|context|ctx"
_TARGET = r"decoder|^dec_|tgt|target"
_BATCH = r"batch|^(b|n|bs|bsz)$"
_CACHE_WORDS = (
    r"past_key_values?|present_key_values?|past|present|cache|new|next|updated|out|in|\W|_"
)


def declared(value: ir.Value) -> Port:
    assert value.dtype is not None
    dims = tuple(d if isinstance(d, int) else d.value for d in value.shape or ())
    known = tuple(None if isinstance(d, int) and d < 0 else d for d in dims)
    return Port(str(value.name), value.dtype.numpy(), known)


def is_float(port: Port) -> bool:
    return port.dtype.kind not in "iub"


def infer(
    graph: ir.Graph,
    sites: list[Site],
    roles: Mapping[str, str],
    shapes: Mapping[str, tuple[int, ...]],
    tokens_first: bool = False,
) -> Signature:
    """The inputs of a graph. `roles` and `shapes` are what the user has said about them."""
    values = {str(value.name): value for value in inputs(graph)}
    require_known("input", [*roles, *shapes], values)
    require_known("role", roles.values(), ROLES)
    flows = origins(graph, sites)
    hiding = reaching(flows, (mask for site in sites for mask in site.masks))
    attended = reaching(flows, (v for site in sites for v in (site.query, site.key, site.value)))
    ports = []
    for name, value in values.items():
        port = replace(declared(value), vocabulary=_table_rows(value))
        if value.shape is None:
            if name not in shapes:
                raise UsageError(f"the file gives no shape for {name!r}; supply one with --inputs")
            port = replace(port, dims=(None,) * len(shapes[name]))
        role = roles.get(name) or _role(port, value, name in hiding, name in attended)
        if not role and len(port.dims) > 1 and name not in shapes:
            raise UsageError(
                f"the role of input {name!r} is unclear; settle it with --role {name}=ROLE"
                f" ({', '.join(ROLES)}) or supply its values with --inputs"
            )
        pad_id = _compared_with(value) if role == "ids" and name in hiding else None
        ports.append(replace(port, role=role, pad_id=pad_id, present=_present(value, graph, role)))

    contents = frozenset(port.name for port in ports if port.role in ("ids", "features"))
    parts = [[reaching(flows, [v]) & contents for v in (s.query, s.key)] for s in sites]
    targets = next((query - key for query, key in parts if key and query - key), contents)
    if contents == targets:  # An encoder whose output is cached, or that no site tells apart.
        targets = frozenset(name for name in contents if _says(name, _TARGET)) or contents
    crossing = [s for s, (_, key) in zip(sites, parts, strict=True) if key and not key & targets]
    hiding_memory = reaching(flows, (mask for site in crossing for mask in site.masks))

    batch = _batch_dim(ports, tokens_first)
    ports = [
        _content_axes(port, values[port.name], batch, ports, targets, tokens_first)
        if port.role in CONTENTS
        else port
        for port in ports
    ]
    # Q, K and V that arrive as three inputs of one length are one sequence.
    if not any(key & targets for _, key in parts) and len(set(_lengths(ports).values())) == 1:
        one = {"memory": "query"}
        ports = [
            replace(port, side="main", axes=tuple(one.get(str(axis), axis) for axis in port.axes))
            for port in ports
        ]
    ports = [
        port if port.role in CONTENTS else _helper_axes(port, ports, port.name in hiding_memory)
        for port in ports
    ]
    return Signature(tuple(ports), fixed=_fixed(ports, graph))


def _says(name: Dim, pattern: str) -> bool:
    return bool(re.search(pattern, str(name).lower()))


def _role(port: Port, value: ir.Value, hides: bool, attended: bool) -> str:
    name, rank = port.name, len(port.dims)
    single = all(dim == 1 for dim in port.dims)
    if _says(name, "use_cache|use_past") and single:
        return "cache-flag"
    if _says(name, "head_mask|pixel_mask"):
        return "ones"
    if _says(name, "token_type|segment|type_ids|global_attention|masked_pos|logits_to_keep"):
        return "zeros"
    if is_float(port):
        if rank >= 3 and (_says(name, "past|cache") or _joins_output(value)):
            return "cache"
        if single:
            return "ones"
        return "mask" if _says(name, "mask") or (hides and not attended) else "features"
    if rank <= 1 and _says(name, r"past|offset|start|step|cache_len|cache_ind"):
        return "offset"
    if _says(name, r"position|(^|_)pos($|_)"):
        return "offset" if single else "positions"
    if port.vocabulary or (_says(name, "(^|_)ids$|tokens$") and not _says(name, "mask|pad")):
        return "ids"
    if rank <= 1 and port.dtype.kind != "b" and (_says(name, "len") or hides):
        return "lengths"
    if rank and (_says(name, "mask") or hides or port.dtype.kind == "b") and not single:
        return "mask"
    return "positions" if attended and rank == 2 else ""


def _table_rows(value: ir.Value) -> int:
    """The rows in the smallest embedding table that an input indexes, or 0."""
    rows = []
    for node, index in downstream(value, _INDEXING):
        table = None
        if node.op_type in ("Gather", "GatherBlockQuantized") and index == 1:
            table = constant(node.inputs[0])
        elif node.op_type.endswith("EmbedLayerNormalization") and index < 2:
            table = constant(operand(node, 2 + 2 * index))
        if table is not None and len(table.shape) == 2:
            rows.append(table.shape.numpy()[0])
    return min(rows, default=0)


def _compared_with(value: ir.Value) -> int | None:
    for node, index in downstream(value, REARRANGING):
        number = constant(node.inputs[1 - index]) if node.op_type == "Equal" else None
        if number is not None and number.size == 1:
            return int(number.numpy().item())
    return None


def _joins_output(value: ir.Value) -> str:
    """The output that is this input with new tokens appended, if there is one."""
    for node, index in downstream(value, ("Identity", "Cast")):
        grown = node.outputs[0] if node.op_type == "Concat" and index == 0 else None
        if (node.domain, node.op_type) == ("", "Attention") and index in (4, 5):
            grown = node.outputs[index - 3]
        if grown is not None:
            copies = [n.outputs[0] for n in grown.consumers() if n.op_type in ("Identity", "Cast")]
            for output in (grown, *copies):
                if output.is_graph_output():
                    return str(output.name)
    return ""


def _present(value: ir.Value, graph: ir.Graph, role: str) -> str:
    if role != "cache":
        return ""
    stem = re.sub(_CACHE_WORDS, "", str(value.name).lower())
    names = [str(output.name) for output in graph.outputs]
    alike = (
        name
        for name in names
        if re.sub(_CACHE_WORDS, "", name.lower()) == stem and (stem or _says(name, "present|cache"))
    )
    return next(alike, "") or _joins_output(value)


def _batch_dim(ports: list[Port], tokens_first: bool) -> Dim:
    named = (d for port in ports for d in port.dims if isinstance(d, str) and _says(d, _BATCH))
    masks = (p.dims[0] for p in ports if p.role in MASKS and len(set(p.dims)) == len(p.dims) == 2)
    contents = (p.dims[tokens_first] for p in ports if p.role in CONTENTS and len(p.dims) > 1)
    return next(named, None) or next(masks, None) or next(contents, None)


def _content_axes(
    port: Port, value: ir.Value, batch: Dim, ports: list[Port], targets: frozenset[str], swap: bool
) -> Port:
    rank, dims = len(port.dims), port.dims
    in_memory = _says(port.name, "encoder|cross") if port.role == "cache" else False
    side: Side = (
        "memory" if in_memory or (port.role != "cache" and port.name not in targets) else "main"
    )
    label = "memory" if side == "memory" else "past" if port.role == "cache" else "query"
    axes = _free_axes(port)
    signal = is_float(port) and _is_signal(port, value)
    free = list(range(rank))
    # One value or one vector for each item, such as a time step, has no tokens.
    single = rank <= 1 + is_float(port)
    batched = any(
        batch in p.dims and len(p.dims) > 1 + is_float(p) for p in ports if p.role in CONTENTS
    )
    if rank and single and dims[0] == batch and (batched or _says(batch, "batch")):
        return replace(port, side=side, axes=("batch", *axes[1:]))
    if signal or not single:
        second = dims[0] != batch == dims[1] or (swap and dims[0] == dims[1])
        at = int(second or (rank == 5 and dims[0] == 2 and not signal))
        axes[at := dims.index(batch) if isinstance(batch, str) and batch in dims else at] = "batch"
        free.remove(at)
    if signal or (rank == 1 and is_float(port)):
        return replace(port, side=side, axes=tuple(axes))
    keys = {mask.dims[-1] for mask in ports if mask.role in MASKS and port.role != "cache"}
    # Features come last, unless only the last axis can be the length.
    lengthy = [i for i in free if not isinstance(dims[i], int) or dims[i] in keys]
    features = is_float(port) and port.role != "cache" and lengthy != [rank - 1]
    choices = free[:-1] if features else free
    likeliest = max(
        choices,
        key=lambda i: (
            not isinstance(dims[i], int) and not _says(dims[i], "head|^h$"),
            dims[i] in keys,
            i == rank - 2,
        ),
    )
    growing = any(not isinstance(d, int) for p in ports if p.role == "cache" for d in p.dims[2:])
    if not (label == "past" and growing and isinstance(dims[likeliest], int)):
        axes[likeliest] = label  # Otherwise it is a recurrent state beside the real caches.
    return replace(port, side=side, axes=tuple(axes))


def _is_signal(port: Port, value: ir.Value) -> bool:
    """Whether an input is an image or audio, from which convolutions make the tokens."""
    direct = (node for node, _ in downstream(value, ("Cast", "Unsqueeze")))
    strided = (
        node
        for node, _ in downstream(value, REARRANGING | {"Pad"})
        if max(node.attributes.get_ints("strides", [1])) > 1
    )
    convolved = any(node.op_type == "Conv" for node in (*direct, *strided))
    return len(port.dims) > 1 and (convolved or _says(port.name, "pixel|image$|input_values|wave"))


def _free_axes(port: Port) -> list[int | str]:
    return [
        d if isinstance(d, int) else f"[{d or f'{port.name}:{i}'}]" for i, d in enumerate(port.dims)
    ]


def _lengths(ports: list[Port]) -> dict[Side, Dim]:
    """The declared length of each side that has tokens."""
    return {
        port.side: port.dims[axis]
        for port in reversed(ports)
        if port.role in CONTENTS and (axis := port.axis("query", "memory")) is not None
    }


def _helper_axes(port: Port, ports: list[Port], hides_memory: bool) -> Port:
    """The side and the axes of a mask, or of another input that describes the tokens."""
    dims, axes, lengths = port.dims, _free_axes(port), _lengths(ports)
    if not dims:
        return port
    last = len(dims) - 1 - (len(dims) == 3 and dims[-1] == 1)
    fitting = [side for side, length in lengths.items() if length == dims[last]]
    side: Side = "main"
    if len(fitting) == 1:
        side = fitting[0]
    elif any(p.side == "memory" for p in ports) and not _says(port.name, _TARGET):
        unprefixed = any(_says(p.name, _TARGET) for p in ports if p.role in ("ids", "features"))
        side = "memory" if hides_memory or unprefixed or _says(port.name, _MEMORY) else "main"
    batches = {
        p.dims[i] for p in ports if (i := p.axis("batch")) is not None and p.role in CONTENTS
    }
    tokens = "memory" if side == "memory" else "keys" if port.role in MASKS else "query"
    per_token = port.role in (*MASKS, "positions") or dims[last] == lengths.get(side, 0)
    if side in lengths and per_token and port.role not in ("lengths", "offset"):
        axes[last] = tokens
        if port.role in MASKS and last > 0:
            rows = dims[last - 1]
            own = lengths[side] if side == "memory" and rows == dims[last] else lengths.get("main")
            if (last > 1 and rows != 1) or (rows == own and rows not in batches):
                axes[last - 1] = "memory" if side == "memory" and rows == dims[last] else "query"
    elif side in lengths and f"[{lengths[side]}]" in axes and port.role in ("", "zeros", "ones"):
        axes[axes.index(f"[{lengths[side]}]")] = tokens
    first = int(port.role == "positions" and len(dims) == 3)
    unclaimed = axes[first] not in ("query", "keys", "memory")
    if batches and unclaimed and (dims[first] in batches or not isinstance(dims[first], int)):
        axes[first] = "batch"
    return replace(port, side=side, axes=tuple(axes))


def _fixed(ports: list[Port], graph: ir.Graph) -> dict[str, int]:
    fixed: dict[str, int] = {}
    for port in ports:
        for label, dim in zip(port.axes, port.dims, strict=True):
            if isinstance(label, str) and isinstance(dim, int):
                fixed.setdefault(label, dim)
    if not any("batch" in port.axes for port in ports):
        fixed["batch"] = 1
    if not any("past" in port.axes for port in ports):
        fixed["past"] = 0
    keys, past = fixed.pop("keys", None), fixed.get("past")
    outputs = {port.name: port for port in map(declared, graph.outputs)}
    in_place = any(p.present and outputs[p.present].dims[1:] == p.dims[1:] for p in ports)
    placed = any(port.role in ("positions", "offset") for port in ports)
    if past and in_place and placed and keys in (None, past):
        fixed["capacity"] = fixed.pop("past")
    elif keys and past is not None:
        fixed.setdefault("query", keys - past)
    return fixed
