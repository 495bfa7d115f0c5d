"""Where attention ran, and in what, from the profile of a session's first run."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from .ort_limits import Stray

ATTENTION_WORK = "Attention|MatMul|Gemm|Einsum|Softmax"
"""A pattern for operators. Shape arithmetic may run anywhere."""
_TYPE_NAMES = {"float": "float32", "float16": "float16", "bfloat16": "bfloat16"}


class Placement(NamedTuple):
    strays: list[Stray]
    facts: dict[str, str]


def read_placement(profile: Path, provider: str) -> Placement:
    events = (event["args"] for event in json.loads(profile.read_bytes()))
    nodes = [node for node in events if re.search(ATTENTION_WORK, node.get("op_name", ""))]
    strays = [
        Stray(node["op_name"], _dtype(node), node["provider"])
        for node in nodes
        if node.get("provider", provider) != provider
    ]
    facts = {}
    if dtypes := sorted(set(filter(None, map(_dtype, nodes)))):
        facts["compute"] = "+".join(dtypes)
    if fused := sorted({node["op_name"] for node in nodes if "Attention" in node["op_name"]}):
        facts["kernel"] = "+".join(fused)
    elif any(node["op_name"] == "Softmax" for node in nodes):
        facts["kernel"] = "plain operators"
    return Placement(strays, facts)


def _dtype(node: dict[str, Any]) -> str | None:
    """Of its first input."""
    names = (name for first in node.get("input_type_shape", [])[:1] for name in first)
    return _TYPE_NAMES.get(next(names, ""))
