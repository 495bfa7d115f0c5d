"""Where the sites do something else than the file's config says."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..evaluate.anatomy import Anatomies, anatomies
from ..evaluate.stepper import Stepper
from ..findings import causes
from ..findings.finding import Finding
from ..graph.site import Geometry, Site
from ..interface.claims import Claims, LayerClaims
from ..interface.signature import Signature
from ..scenarios import far
from ..scenarios.lengths import PAST_A_THRESHOLD
from ..scenarios.samples import Sample
from .rotation import wrong_rotations

_SAME = 0.02
"""Wide enough for a constant that is stored in bfloat16."""


def claims_about(
    stepper: Stepper, signature: Signature, claims: Claims, usual: Anatomies
) -> Claims:
    """Those that hold for this file, which may be only one part of the model, or another model."""
    takes_text = bool(signature.having("ids", side="main")) or signature.has_axis("past")
    if claims.is_encoder_decoder:
        return claims if takes_text else replace(claims, max_length=None)
    sites = layers(stepper, signature, usual)
    if not sites or len(sites) != len(claims.layers):
        return Claims()
    geometry = usual[sites[0]].geometry
    is_as_wide = geometry.heads * geometry.head_size == claims.width
    if claims.heads not in (None, geometry.heads) and not is_as_wide:
        return Claims()
    if not signature.has_tokens("main"):  # An image, beside a text model that is as deep.
        return Claims() if claims.is_causal or claims.max_length else claims
    return claims if takes_text else replace(claims, is_causal=None)


def layers(stepper: Stepper, signature: Signature, found: Anatomies) -> list[Site]:
    return [site for site in stepper.network.sites_within(signature.token_inputs) if site in found]


def contradictions(
    stepper: Stepper, signature: Signature, claims: Claims, usual: Anatomies
) -> list[Finding]:
    """The first of each kind."""
    if not claims.layers:
        return []
    sites = layers(stepper, signature, usual)
    found = [
        Finding(cause, stepper.network.name(site), detail)
        for site in sites
        for cause, detail in _at_a_site(claims, usual[site].geometry, usual[site].is_causal)
    ]
    found += [
        Finding(causes.CONFIG_WINDOW, stepper.network.name(wrong.site), str(wrong))
        for wrong in wrong_windows(stepper, signature, claims)
    ]
    found += wrong_rotations(stepper, signature, dict(zip(sites, claims.layers, strict=True)))
    firsts: dict[causes.Cause, Finding] = {}
    for finding in found:
        firsts.setdefault(
            finding.cause, replace(finding, detail=f"{finding.detail} ({claims.source})")
        )
    return list(firsts.values())


def _at_a_site(
    claims: Claims, site: Geometry, is_causal: bool
) -> Iterator[tuple[causes.Cause, str]]:
    if claims.heads not in (None, site.heads) and site.keys is None:
        yield causes.CONFIG_HEADS, f"it has {site.heads} heads, and the config says {claims.heads}"
    if scale := other_scale(claims, site):
        yield (
            causes.CONFIG_SCALE,
            f"its scale is {site.scale:.4g}, and the config gives {scale:.4g}",
        )
    if claims.softcap and not math.isclose(site.softcap or 0, claims.softcap, rel_tol=_SAME):
        has = f"a cap of {site.softcap:g}" if site.softcap else "no cap"
        yield causes.CONFIG_SOFTCAP, f"it has {has}, and the config says {claims.softcap:g}"
    if claims.has_sinks and not site.has_sinks:
        yield causes.CONFIG_SINKS, "its softmax has no logit besides those of the keys"
    if claims.is_causal is False and is_causal:
        yield causes.CONFIG_CAUSAL, "the config describes an encoder"


def other_scale(claims: Claims, site: Geometry) -> float | None:
    """The claimed scale, if the site's is plainly another.

    A factor may be hidden in the weights or come before the rotation. The site then shows none, or
    the root that is left on the other operand.
    """
    claimed = claims.scale or (site.head_size**-0.5 if claims.has_usual_scale else None)
    if claimed is None:
        return None
    innocent = (claimed, 1.0, math.sqrt(claimed))
    return None if any(math.isclose(site.scale, n, rel_tol=_SAME) for n in innocent) else claimed


class WrongWindow(NamedTuple):
    site: Site
    layer: LayerClaims
    window: int | None
    """The keys that the last query of `sample` sees, if not all."""
    sample: Sample

    def __str__(self) -> str:
        keys = self.sample.sizes["keys"]
        when = "after a cache" if self.sample.past else "in prefill"
        claimed = min(self.layer.window or keys, keys)
        return f"{when}, token {keys} sees {self.window or keys} keys, and not {claimed}"


def wrong_windows(stepper: Stepper, signature: Signature, claims: Claims) -> Iterator[WrongWindow]:
    """In prefill and after a cache, since a graph may keep its window in only one of them."""
    if all(layer.window is None for layer in claims.layers):
        return
    widest = max([*(layer.window or 0 for layer in claims.layers), *signature.lengths.windows])
    length = min(widest + PAST_A_THRESHOLD, signature.lengths.reachable)
    samples = [far.by_prefill(signature, length), far.after_a_cache(signature, length)]
    if not signature.varies("query") and not signature.varies("past"):
        samples = [far.one_row(signature, {})]
    for sample in filter(None, samples if widest else []):
        found, keys = anatomies(stepper, signature, sample), sample.sizes["keys"]
        sites = layers(stepper, signature, found)
        if len(sites) != len(claims.layers):
            continue
        windows = [found[site].window(sample) for site in sites]
        for site, window, layer in zip(sites, windows, claims.layers, strict=True):
            if _breaks(layer, window, keys, is_anywhere=any(windows)):
                yield WrongWindow(site, layer, window, sample)


def _breaks(layer: LayerClaims, window: int | None, keys: int, is_anywhere: bool) -> bool:
    if layer.window is None or (layer.may_be_full and window is None and is_anywhere):
        return False
    return window != (layer.window if 0 < layer.window < keys else None)
