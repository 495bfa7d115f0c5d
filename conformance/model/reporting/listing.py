"""How the report lists a model's inputs and sites."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..interface.signature import Input, Signature
from ..request import Request
from ..survey.facts import SiteFacts, SiteRecord, Survey

_SMALL_FILL = -100
_SAME_SCALE = 0.02
_MASK_MEANINGS = {"mask": "mask, 1 is a real token", "hide-mask": "mask, 1 is hidden"}


def model_document(request: Request, survey: Survey) -> dict[str, Any]:
    """For `environment.model` in a results file."""
    return {
        "path": str(request.path),
        "files": survey.files,
        "sites": [_site_document(site) for site in survey.sites],
        "causal": survey.causal_because,
        "config": survey.config if survey.config_applies else None,
        "original": survey.original or None,
        "length_limit": survey.signature.lengths.limit,
    }


def remarks(request: Request, survey: Survey) -> Iterator[str]:
    signature = survey.signature
    if signature.inputs:
        yield _inputs_line(signature)
    alike = defaultdict(list)
    for site in survey.sites:
        alike[_site_line(site)].append(repr(site.node))
    for line, nodes in alike.items():
        yield f"Attention x{len(nodes)} ({first_few(nodes)}): {line}."
    if survey.unrecognised:
        yield f"Not recognised as attention: {first_few(survey.unrecognised)}."
    if survey.config_applies:
        yield f"Compared with {survey.config}."
    if survey.original:
        yield f"Original: {survey.original}."
    if survey.first_step:
        yield f"Also run on the cache from {survey.first_step}, and compared with its prefill."
    lengths = signature.lengths
    # Where only the usual length runs, an axis is frozen, and that has its own finding.
    if lengths.limit and lengths.limit != signature.sizes["query"] and not signature.capacity:
        yield f"It runs up to {lengths.limit:,} tokens, and no further."
    can_be_told = any(port.is_square for port in signature.inputs)
    if signature.causal:
        yield f"Judged as a decoder: {survey.causal_because}. --no-causal overrules this."
    elif signature.has_axis("query") and request.causal is None and not can_be_told:
        yield "Judged as an encoder, since nothing marks it as a decoder. --causal overrules this."


def first_few(items: list[Any]) -> str:
    shown = ", ".join(map(str, items[:3]))
    return f"{shown} and {len(items) - 3} more" if len(items) > 3 else shown


def _site_document(site: SiteRecord) -> dict[str, Any]:
    document: dict[str, Any] = {"node": site.node, "form": site.spelling}
    if facts := site.facts:
        document |= {
            "heads": facts.heads,
            "head_size": facts.head_size,
            "scale": _rounded_scale(facts),
            "causal": facts.is_causal,
            "mask": _mask(facts),
            "small_fill": _has_small_fill(facts),
            "guard": facts.is_guarded,
            "empty_row": facts.empty_row,
            "window": facts.window,
            "softcap": facts.softcap,
            "sinks": facts.has_sinks,
        }
    return document


def _site_line(site: SiteRecord) -> str:
    if (facts := site.facts) is None:
        return f"{site.spelling}, not reached or inside a loop, so not examined"
    scale, mask = f"scale {_rounded_scale(facts)}", f"mask: {_mask(facts)}"
    if not math.isclose(facts.scale, facts.head_size**-0.5, rel_tol=_SAME_SCALE):
        scale += f" (not 1/sqrt({facts.head_size}))"
    if _has_small_fill(facts):
        mask += " (a large score would get through)"
    parts = [site.spelling, f"{facts.heads} heads of {facts.head_size}", scale]
    if facts.is_causal:
        parts.append("causal")
    if facts.window:
        parts.append(f"window {facts.window}")
    if facts.softcap:
        parts.append(f"softcap {facts.softcap:.4g}")
    if facts.has_sinks:
        parts.append("sinks")
    parts += [mask, "NaN guard" if facts.is_guarded else "no NaN guard"]
    if facts.empty_row:
        parts.append(f"an empty row gives {facts.empty_row}")
    return ", ".join(parts)


def _rounded_scale(facts: SiteFacts) -> float:
    return float(f"{facts.scale:.4g}")


def _mask(facts: SiteFacts) -> str:
    if facts.by_length:
        return "lengths"
    if facts.fill:
        return f"fill {facts.fill:.3g}"
    return "boolean" if facts.is_masked else "none seen"


def _has_small_fill(facts: SiteFacts) -> bool:
    return bool(facts.fill and facts.fill > _SMALL_FILL)


def _inputs_line(signature: Signature) -> str:
    caches = signature.having("cache")
    parts = [f"{p.name} ({_meaning(signature, p)})" for p in signature.inputs if p not in caches]
    if caches:
        parts.append(f"{len(caches)} caches")
    return f"Inputs: {', '.join(parts)}."


def _meaning(signature: Signature, port: Input) -> str:
    if port.role is None and port.name in signature.given:
        return "your values"
    meaning = "unclear, so 0; --role or --inputs settles it"
    if port.role is not None:
        meaning = _MASK_MEANINGS.get(port.role, port.role)
    return f"cross-attended {meaning}" if port.side == "memory" else meaning
