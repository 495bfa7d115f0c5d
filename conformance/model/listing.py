"""What the report says about a model besides verdicts: its sites, inputs and untested parts."""

import math
from collections import Counter
from typing import Any

from .anatomy import Anatomy
from .messages import Request
from .ports import MASKS, PADDINGS, Port, Signature
from .sites import Site

_SMALL_FILL = -100
_MEANINGS = {
    "mask": "mask, 1 is a real token",
    "hide-mask": "mask, 1 is hidden",
    "": "unclear, so 0; --role or --inputs settles it",
}


def site_record(site: Site, usual: Anatomy | None, empty: Anatomy | None) -> dict[str, Any]:
    """`empty` is from an evaluation in which every key was padding."""
    form = f"{site.path[0].op_type}-{site.node.op_type}-{site.path[-1].op_type}"
    if site.fused:
        form = f"{site.node.domain}.{site.node.op_type}".lstrip(".")
    if usual is None:
        return {"node": site.node.name, "form": form}
    blind = empty or usual
    fill = blind.fill or usual.fill
    mask = "boolean" if blind.marked.any() or usual.marked.any() else "none seen"
    return {
        "node": site.node.name,
        "form": form,
        "heads": usual.heads,
        "head_size": usual.head_size,
        "scale": float(f"{usual.scale:.4g}"),
        "causal": usual.causal,
        "mask": "lengths" if usual.lengths else f"fill {fill:.3g}" if fill else mask,
        "small_fill": bool(fill and fill > _SMALL_FILL),
        "guard": any(use.op_type == "IsNaN" for use in site.node.successors()),
        "empty_row": empty.output if empty and (empty.marked.all() or empty.lengths) else None,
    }


def site_lines(records: list[dict[str, Any]]) -> list[str]:
    """One line for each kind of site."""
    lines: Counter[str] = Counter()
    for record in records:
        parts = [record["form"], "not reached or inside a loop, so not examined"]
        if "heads" in record:
            size, scale = record["head_size"], record["scale"]
            odd = f" (not 1/sqrt({size}))" * (not math.isclose(scale, size**-0.5, rel_tol=0.02))
            small = " (a large score would get through)" * record["small_fill"]
            parts[1:] = [f"{record['heads']} heads of {size}", f"scale {scale}{odd}"]
            parts += ["causal"] * record["causal"] + [f"mask: {record['mask']}{small}"]
            parts += ["NaN guard" if record["guard"] else "no NaN guard"]
            parts += [f"an empty row gives {record['empty_row']}"] * bool(record["empty_row"])
        lines[", ".join(parts)] += 1
    return [f"Attention x{count}: {line}." for line, count in lines.items()]


def inputs_line(signature: Signature) -> str:
    def meaning(port: Port) -> str:
        if not port.role and port.name in signature.given:
            return "your values"
        return "cross-attended " * (port.side == "memory") + _MEANINGS.get(port.role, port.role)

    caches = signature.having("cache")
    parts = [f"{port.name} ({meaning(port)})" for port in signature.inputs if port not in caches]
    return f"Inputs: {', '.join(parts + [f'{len(caches)} caches'] * bool(caches))}."


def limits(request: Request, signature: Signature) -> list[str]:
    """What could not be tested, and why."""
    lines, tokens = [], any("query" in port.axes for port in signature.inputs)
    if signature.causal:
        lines.append(f"Judged as a decoder: {signature.causal}. --no-causal overrules this.")
    elif tokens and request.causal is None and not any(p.square for p in signature.inputs):
        lines.append(
            "Nothing marks this as a decoder, so it may be bidirectional. If not: --causal."
        )
    left_out = [style for style in PADDINGS if style not in request.paddings]
    untested = [f"padding that --padding leaves out ({', '.join(left_out)})"] * bool(left_out)
    if tokens and not signature.padders("main") and not signature.causal:
        untested.append("padding (no input is a padding mask, so a padded batch would be wrong)")
    signals = [p.name for p in signature.having(*MASKS, "lengths") if not signature.tokens(p.side)]
    if signals:
        untested.append(f"padded values under {signals[0]} (only that it reaches each site)")
    if any("memory" in port.axes for port in signature.inputs) and not signature.padders("memory"):
        untested.append("padding in cross-attention (no mask input)")
    if signature.sizes["batch"] == 1:
        untested.append("batches (the batch is 1)")
    caches = signature.having("cache", side="main")
    stepwise = signature.varies("query") and signature.varies("past")
    if caches and not (stepwise and all(port.present for port in caches)):
        untested.append("cached decoding against prefill (this graph cannot do both)")
    if tokens and (unaligned := [p.name for p in signature.outputs if p.role == "unaligned"]):
        untested.append(f"single tokens of {', '.join(unaligned[:3])} (no axis matches them)")
    if free := [f"{axis} = {n}" for axis, n in signature.sizes.items() if axis.startswith("[")]:
        untested.append(f"other sizes than {', '.join(free)} (--size sets them)")
    return lines + [f"Not tested: {'; '.join(untested)}."] * bool(untested)
