"""Nodes that turn a cache's values into codes for an operator, and back. Both are exact."""

from .route import Signature

SUFFIX = "_codes"
_FLOAT32, _UINT8 = 1, 2
_TYPES = {"int8": 3, "float8": 17, "float32": _FLOAT32, "float16": 10, "bfloat16": 16}
"""As ONNX numbers them."""
_CONSTANTS = [
    "eight = Constant <value_float = 8.0> ()",
    "sixteen = Constant <value_float = 16.0> ()",
    "by_feature = Constant <value_ints = [0, 0, 0, -1]> ()",
    "far = Constant <value_ints = [1000000]> ()",
    *(f"at_{n} = Constant <value_ints = [{n}]> ()" for n in range(5)),
]


def around(attention: str, signature: Signature) -> list[str]:
    kind, before, after = signature.form.quantised, [], []
    for name, scale in (("key", "k_scale"), ("value", "v_scale")):
        past, present = f"past_{name}", f"present_{name}"
        before += [
            f"{past}_wide = Cast <to = {_FLOAT32}> ({past})",
            f"{past}_steps = Div ({past}_wide, {scale})",
            *_encoded(past, kind),
        ]
        after += [
            *_decoded(present, kind),
            f"{present}_wide = Mul ({present}_steps, {scale})",
            f"{present} = Cast <to = {_TYPES[signature.dtype]}> ({present}_wide)",
        ]
    return [*(_CONSTANTS if kind == "int4" else []), *before, attention, *after]


def _encoded(x: str, kind: str) -> list[str]:
    """A byte holds two int4 codes, each plus 8, with the even feature's in the low bits."""
    if kind != "int4":
        return [f"{x}{SUFFIX} = Cast <to = {_TYPES[kind]}> ({x}_steps)"]
    return [
        f"{x}_raised = Add ({x}_steps, eight)",
        f"{x}_low = Slice ({x}_raised, at_0, far, at_3, at_2)",
        f"{x}_high = Slice ({x}_raised, at_1, far, at_3, at_2)",
        f"{x}_shifted = Mul ({x}_high, sixteen)",
        f"{x}_bytes = Add ({x}_low, {x}_shifted)",
        f"{x}{SUFFIX} = Cast <to = {_UINT8}> ({x}_bytes)",
    ]


def _decoded(x: str, kind: str) -> list[str]:
    if kind != "int4":
        return [f"{x}_steps = Cast <to = {_FLOAT32}> ({x}{SUFFIX})"]
    return [
        f"{x}_flat = Cast <to = {_FLOAT32}> ({x}{SUFFIX})",
        f"{x}_bytes = Unsqueeze ({x}_flat, at_4)",
        f"{x}_sixteenths = Div ({x}_bytes, sixteen)",
        f"{x}_high = Floor ({x}_sixteenths)",
        f"{x}_shifted = Mul ({x}_high, sixteen)",
        f"{x}_low = Sub ({x}_bytes, {x}_shifted)",
        f"{x}_pairs = Concat <axis = 4> ({x}_low, {x}_high)",
        f"{x}_raised = Reshape ({x}_pairs, by_feature)",
        f"{x}_steps = Sub ({x}_raised, eight)",
    ]
