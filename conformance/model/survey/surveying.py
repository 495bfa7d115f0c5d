"""The steps of a survey, in order."""

from dataclasses import replace
from pathlib import Path

from ...errors import UsageError
from ..against import OnnxFile
from ..evaluate.anatomy import Anatomies, Anatomy, anatomies
from ..evaluate.oracle import Oracle
from ..evaluate.stepper import Stepper, stepper_for
from ..findings import causes
from ..findings.finding import Finding
from ..graph.site import Site
from ..interface import names
from ..interface.claims import Claims
from ..interface.configs import read_claims
from ..interface.inputs import read_inputs
from ..interface.signature import Signature
from ..original.opening import claims_of, open_original
from ..original.protocol import Pairing
from ..request import Request
from ..scenarios.feeds import feed
from ..scenarios.samples import unpadded
from .causality import causal_evidence
from .collapse import collapsed_sites
from .contradictions import claims_about, contradictions
from .counting import rounded_positions
from .facts import SiteFacts, SiteRecord, Survey
from .fit import require_own_inputs_fit, require_own_inputs_run
from .lengths import with_lengths
from .partners import first_step_file, handover_faults
from .polarity import with_polarity
from .sizing import sized
from .structure import structural_faults


def survey(request: Request) -> Survey:
    stepper = stepper_for(request.path)
    network, against = stepper.network, request.against
    originals = [stepper_for(against.path).network] if isinstance(against, OnnxFile) else []
    files = sorted(set().union(*(each.external_files() for each in (network, *originals))))
    home = request.stands_for or request.path
    claims = claims_of(against) or read_claims(home)
    if not network.may_attend():
        return Survey(network.dtype, files, network.unrecognised(), [Finding(causes.NO_ATTENTION)])

    signature = _signature(request, stepper, claims)
    random = _random_outputs(stepper, signature)
    steady = tuple(port for port in signature.outputs if port.name not in random)
    signature = with_polarity(stepper, replace(signature, outputs=steady), request.roles)
    require_own_inputs_run(stepper, signature)

    usual = anatomies(stepper, signature, unpadded(signature))
    empty = _with_no_real_token(stepper, signature)
    config, claims = claims.source, claims_about(stepper, signature, claims, usual)
    if request.causal is None:
        causal_because = causal_evidence(network, signature, usual, claims)
    else:
        causal_because = "--causal says so" if request.causal else ""
        claims = replace(claims, is_causal=None)
    signature = replace(signature, causal=bool(causal_because))
    original = open_original(against, Oracle(stepper, signature)) if against and steady else None
    pairing = original.pairing if original else Pairing()
    signature, windows = with_lengths(request, stepper, signature, claims, usual, original)

    faults = [
        *structural_faults(network, signature, usual),
        *contradictions(stepper, signature, claims, usual),
        *rounded_positions(stepper, signature),
        *collapsed_sites(stepper, signature),
        *pairing.faults,
    ]
    partner = first_step_file(home)
    handover = _handover(Oracle(stepper, signature), partner) if partner else None
    faults += handover or []
    if not steady:
        faults.append(Finding(causes.RANDOM_OUTPUTS, network.random_nodes()[0]))
    reached = _in_a_later_step(stepper, signature, usual) | usual
    return Survey(
        dtype=network.dtype,
        files=files,
        unrecognised=network.unrecognised(),
        faults=faults,
        signature=signature,
        sites=[
            _record(site, reached.get(site), empty.get(site), windows.get(site))
            for site in network.sites
        ],
        config=config,
        original=pairing.summary,
        has_other_caches=pairing.has_other_caches,
        config_applies=bool(claims.source),
        first_step=partner.name if partner and handover is not None else "",
        causal_because=causal_because,
        random_outputs=random,
        has_external_data=bool(network.external_files()),
    )


def _handover(later: Oracle, partner: Path) -> list[Finding] | None:
    try:
        stepper = stepper_for(partner)
        signature = _signature(Request(partner), stepper, read_claims(partner))
    except UsageError:
        return None  # It gets its own verdict when it is checked.
    first = Oracle(stepper, with_polarity(stepper, replace(signature, causal=True), ()))
    return handover_faults(first, later)


def _signature(request: Request, stepper: Stepper, claims: Claims) -> Signature:
    def read(tokens_first: bool) -> Signature:
        ranks = {name: array.ndim for name, array in request.given.items()}
        inputs = read_inputs(stepper.network, request.roles, ranks, tokens_first)
        signature = replace(inputs, given=request.given)
        require_own_inputs_fit(signature)
        return sized(stepper, signature, request.sizes, claims.image)

    signature = read(tokens_first=False)
    return read(tokens_first=True) if _attends_across_rows(stepper, signature) else signature


def _attends_across_rows(stepper: Stepper, signature: Signature) -> bool:
    """nn.MultiheadAttention puts the tokens first. If no mask or name says so, the scores do."""
    names_its_batch = any(names.BATCH.found_in(port.dims) for port in signature.inputs)
    if names_its_batch or signature.has_padders or not signature.having("features"):
        return False
    found = anatomies(stepper, signature, unpadded(signature))
    keys = {anatomy.geometry.keys for anatomy in found.values()}
    return keys == {signature.sizes["batch"]} and keys != {signature.sizes["query"]}


def _random_outputs(stepper: Stepper, signature: Signature) -> list[str]:
    """Those that differ between two evaluations of the same inputs."""
    if not stepper.network.random_nodes():
        return []
    tensors = feed(signature, unpadded(signature))
    first, second = stepper.run(tensors), stepper.run(tensors)
    return [name for name in first if first[name].tobytes() != second[name].tobytes()]


def _with_no_real_token(stepper: Stepper, signature: Signature) -> Anatomies:
    if not signature.has_padders:
        return {}
    usual = unpadded(signature)
    blank = replace(usual, real={side: ~real for side, real in usual.real.items()})
    return anatomies(stepper, signature, blank)


def _in_a_later_step(stepper: Stepper, signature: Signature, usual: Anatomies) -> Anatomies:
    """A merged decoder has a branch that only a filled cache reaches."""
    if not signature.varies("past") or len(usual) == len(stepper.network.sites):
        return {}
    later = unpadded(signature, {"past": 2, "query": min(2, signature.sizes["query"])})
    return anatomies(stepper, signature, later)


def _record(
    site: Site, usual: Anatomy | None, empty: Anatomy | None, window: int | None
) -> SiteRecord:
    if usual is None:
        return SiteRecord(site.node.name, site.spelling, None)
    padded = (empty or usual).hiding
    hides_every_key = padded.marked.all() or padded.by_length
    facts = SiteFacts(
        heads=usual.geometry.heads,
        head_size=usual.geometry.head_size,
        scale=usual.geometry.scale,
        is_causal=usual.is_causal,
        is_masked=bool(padded.marked.any() or usual.hiding.marked.any()),
        by_length=usual.hiding.by_length,
        fill=padded.fill or usual.hiding.fill,
        is_guarded=site.guarded,
        empty_row=empty.filling if empty and hides_every_key else None,
        window=window,
        softcap=usual.geometry.softcap,
        has_sinks=usual.geometry.has_sinks,
        is_delegated=usual.is_delegated,
    )
    return SiteRecord(site.node.name, site.spelling, facts)
