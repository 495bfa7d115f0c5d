"""ONNX's operators for caches and states: TensorScatter into a ring, and LinearAttention."""

from ..spec.problem import Form, Sizes
from ..spec.storing import RING_SLOTS
from .route import Route, Signature
from .text import around_packed, from_text, node


def _if_circular(form: Form, sizes: Sizes) -> Form | None:
    return form if form.placing else None


def _ring(signature: Signature) -> bytes:
    """The graph fills a ring as earlier calls would have, writes the new tokens, and attends."""
    assert signature.form.window
    nodes = [
        *(f"{name} = Constant <value_int = {n}> ()" for name, n in (("zero", 0), ("one", 1))),
        f"slots = Constant <value_int = {RING_SLOTS}> ()",
        f"left = Constant <value_int = {signature.form.window[0]}> ()",
        "by_item = Constant <value_ints = [-1, 1, 1, 1]> ()",
        "by_token = Constant <value_ints = [1, 1, -1, 1]> ()",
        "counts = Shape <start = 2, end = 3> (q)",
        "count = Squeeze (counts)",
        "write_at = Sub (valid_lengths, count)",
        "start = Reshape (write_at, by_item)",
        "end = Reshape (valid_lengths, by_item)",
        "each_query = Range (zero, count, one)",
        "query = Reshape (each_query, by_token)",
        "position = Add (start, query)",
        "each_slot = Range (zero, slots, one)",
        "slot = Reshape (each_slot, by_token)",
        *_held("before", "start"),
        *_held("after", "end"),
        "before_or_first = Max (before, zero)",
    ]
    for x in "kv":
        nodes += [
            *_taken(f"{x}_old", x, "before_or_first"),
            *_taken(f"{x}_new", x, "position"),
            f'{x}_ring = TensorScatter <mode = "circular"> ({x}_old, {x}_new, write_at)',
        ]
    nodes += [
        "held = Transpose <perm = [0, 1, 3, 2]> (after)",
        "window_start = Sub (position, left)",
        "first = Max (window_start, zero)",
        "is_not_later = LessOrEqual (held, position)",
        "is_recent = GreaterOrEqual (held, first)",
        "shown = And (is_not_later, is_recent)",
        "out = Attention (q, k_ring, v_ring, shown)",
    ]
    return from_text(signature, '"": 24', nodes)


def _held(name: str, length: str) -> list[str]:
    """The position that each slot holds after this many tokens. It is negative if there is none."""
    return [
        f"{name}_last = Sub ({length}, one)",
        f"{name}_apart = Sub ({name}_last, slot)",
        f"{name}_raised = Add ({name}_apart, slots)",
        f"{name}_age = Mod ({name}_raised, slots)",
        f"{name} = Sub ({name}_last, {name}_age)",
    ]


def _taken(name: str, source: str, positions: str) -> list[str]:
    return [
        f"{name}_outer = Shape <start = 0, end = 2> ({source})",
        f"{name}_tokens = Shape <start = 2, end = 3> ({positions})",
        f"{name}_size = Shape <start = 3> ({source})",
        f"{name}_shape = Concat <axis = 0> ({name}_outer, {name}_tokens, {name}_size)",
        f"{name}_at = Expand ({positions}, {name}_shape)",
        f"{name} = GatherElements <axis = 2> ({source}, {name}_at)",
    ]


def _if_linear(form: Form, sizes: Sizes) -> Form | None:
    return form if form.rule else None


def _linear(signature: Signature) -> bytes:
    form, sizes, nodes = signature.form, signature.example, []
    gates = {name: f"{name}3" if name in form.inputs else "" for name in ("decay", "beta")}
    for name in filter(gates.get, gates):
        nodes += [
            f"{name}t = Transpose <perm = [0, 2, 1, 3]> ({name})",
            f"{name}3 = Reshape ({name}t, joined)",
        ]
    attention = node(
        ["out3", "present_state"],
        "LinearAttention",
        ["q3", "k3", "v3", "past_state", *gates.values()],
        q_num_heads=sizes.heads,
        kv_num_heads=sizes.kv_heads,
        update_rule=f'"{form.rule}"',
        scale=form.scale,
    )
    return from_text(signature, '"": 27', around_packed(signature, [*nodes, attention]))


_RULES = frozenset(f"rule:{rule}" for rule in ("linear", "gated", "delta", "gated_delta"))
ROUTES = (
    Route(
        "onnx-op+ring",
        frozenset({"cache:static", "causal", "window", "placing:circular"}),
        _if_circular,
        _ring,
        operator="TensorScatter",
    ),
    Route(
        "onnx-linear",
        _RULES | {"decay_by_feature", "scale"},
        _if_linear,
        _linear,
        ("heads", "kv_heads"),
        operator="LinearAttention",
    ),
)
