"""What a model's check owes to the user, and what it cannot test."""

from collections.abc import Iterator
from dataclasses import replace

from ...results.demands import Demand
from ..interface.signature import MASKS, Signature
from ..request import Request
from ..scenarios import causal, far, generation, lengths, own_inputs, padding
from ..scenarios.registry import AGAINST, AGREEMENT
from ..scenarios.samples import PADDINGS
from ..survey.facts import Survey
from .listing import first_few


def owed(request: Request, signature: Signature) -> tuple[Demand, ...]:
    """Each scenario that an option names, on each runtime that is named."""
    scenarios = list(_named_scenarios(request, signature))
    runtimes = request.runtimes or ("",)
    demands = [Demand(tag=tag) for tag in scenarios]
    demands += [
        Demand(pattern=f"{AGREEMENT}-{lengths.ASKED} {n}/".replace(" ", "-"))
        for n in request.lengths
    ]
    return tuple(replace(demand, runtime=name) for name in runtimes for demand in demands)


def _named_scenarios(request: Request, signature: Signature) -> Iterator[str]:
    yield AGREEMENT
    if request.against:
        yield AGAINST
    if request.given:
        yield own_inputs.SCENARIO
    for style in request.named_paddings:
        # A decoder needs no mask for right padding, which lies in its future.
        follows_from_causality = style == "right" and signature.causal and not signature.has_padders
        if not follows_from_causality:
            yield padding.SCENARIOS[style]
    if request.causal and not _causality_is_read_from_sites(signature):
        yield causal.SCENARIO


def _causality_is_read_from_sites(signature: Signature) -> bool:
    if not signature.has_axis("query"):
        return False
    return signature.sizes["query"] == 1 or not signature.has_token_output


def not_tested(request: Request, survey: Survey) -> tuple[str, ...]:
    if not survey.signature.inputs:
        return ()
    signature = survey.signature
    return (
        *_of_padding(request, signature),
        *_of_sizes(survey),
        *_of_claims(survey),
        *_of_lengths(signature),
        *_of_outputs(survey),
    )


def _of_padding(request: Request, signature: Signature) -> Iterator[str]:
    left_out = ", ".join(style for style in PADDINGS if style not in request.paddings(signature))
    if left_out and request.named_paddings:
        yield f"padding that --padding leaves out ({left_out})"
    elif left_out:
        yield "left and holed padding (GroupQueryAttention takes none, and would be wrong)"
    can_step = signature.generates and signature.varies("past") and signature.has_padders
    if can_step and not generation.can_resume_after_padding(signature):
        yield "decoding after a prompt that is padded on the right (this file cannot be told of it)"
    if signature.has_axis("query") and not signature.padders("main"):
        if signature.causal:
            yield "left padding (no input is a padding mask, so only right padding can be right)"
        else:
            yield "padding (no input is a padding mask, so a padded batch would be wrong)"
    over_signals = [
        p for p in signature.having(*MASKS, "lengths") if not signature.has_tokens(p.side)
    ]
    if over_signals:
        yield f"padded values under {over_signals[0].name} (only that it reaches each site)"
    if signature.has_axis("memory") and not signature.padders("memory"):
        yield "padding in cross-attention (no mask input)"


def _of_sizes(survey: Survey) -> Iterator[str]:
    signature = survey.signature
    if signature.sizes["batch"] == 1:
        yield "batches (the batch is 1)"
    can_step = signature.varies("query") and signature.varies("past")
    is_compared = (can_step and signature.returns_its_cache) or survey.first_step
    if signature.having("cache", side="main") and not is_compared:
        yield "cached decoding against prefill (this graph cannot do both)"
    if free := [f"[{axis.name}] = {size}" for axis, size in signature.free_sizes.items()]:
        yield f"other sizes than {', '.join(free)} (--size sets them)"


def _of_claims(survey: Survey) -> Iterator[str]:
    if not survey.sites:
        yield "anything inside attention (no site was recognised)"
    elif not survey.config_applies and not survey.original:
        why = f"{survey.config} describes other layers" if survey.config else "there is no config"
        yield f"whether the window, scale, softcap, rotation and length are the model's own ({why})"
    if delegated := {
        site.spelling for site in survey.sites if site.facts and site.facts.is_delegated
    }:
        yield f"{', '.join(sorted(delegated))} against the reference (ONNX Runtime evaluates it)"


def _of_lengths(signature: Signature) -> Iterator[str]:
    known = signature.lengths
    for threshold in known.thresholds:
        length = threshold + lengths.PAST_A_THRESHOLD
        if known.by_prefill < length <= known.reachable and length not in known.asked:
            yield f"prefill past {threshold:,} tokens (it is slow; --length {length} runs it)"
    if known.claimed and far.at_position(signature, known.claimed) is None:
        yield f"the claimed length of {known.claimed:,} (it is slow; --length runs it)"


def _of_outputs(survey: Survey) -> Iterator[str]:
    signature = survey.signature
    unaligned = [port.name for port in signature.outputs if port.layout == "unaligned"]
    if unaligned and signature.has_axis("query"):
        yield f"single tokens of {first_few(unaligned)} (no axis matches them)"
    if states := [port.name for port in signature.outputs if port.layout == "state"]:
        yield f"{first_few(states)} (a state is judged only by the next step)"
    if survey.has_other_caches:
        yield "the caches against the original's (they have another form, so only against prefill)"
    if survey.random_outputs:
        yield f"{first_few(survey.random_outputs)} (random)"
