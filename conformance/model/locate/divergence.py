"""The first site at which two evaluations of a graph, or of two graphs, part."""

from ..evaluate.anatomy import Anatomy, anatomies
from ..evaluate.gaps import Answer, Gap
from ..evaluate.noise import jittered
from ..evaluate.observation import Relay
from ..evaluate.oracle import Oracle
from ..evaluate.passages import Passage, passages
from ..findings import causes
from ..findings.causes import Cause
from ..findings.finding import Finding
from ..graph.site import Site
from ..scenarios.samples import Sample
from ..scenarios.trial import Trial
from .masking import padding_cause
from .yardstick import Yardstick

_PAST_THE_SITES = "a node after the last attention site"
_GENERAL_CAUSES = {
    "cache": causes.CACHE_MISMATCH,
    "alone": causes.BATCH_MIXING,
    "shorter": causes.PADDING_CHANGES_RESULT,
    "shifted": causes.POSITIONS_COUNT_PADDING,
    "resumed": causes.PADDING_SPOILS_DECODING,
    "slots": causes.UNUSED_SLOTS,
    "packed": causes.PACKED_LEAK,
}


def explain_divergence(oracle: Oracle, trial: Trial, gap: Gap) -> Finding:
    """For a trial whose samples differ in shape, or in what no mask describes."""
    general = _GENERAL_CAUSES[trial.kind]
    yardstick, relay = Yardstick(oracle, trial.first, jittered), Relay(oracle.signature, trial)
    for sample, tensors in relay:
        actual = passages(oracle.stepper, tensors)
        if (index := yardstick.first_off(sample, actual)) is not None:
            passage, cause = actual[index], None
            if trial.kind == "cache":
                query_is_off = yardstick.is_off(index, "query", sample, passage.query)
                cause = _cache_cause(oracle, sample, passage, query_is_off)
                cause = _window_cause(oracle, trial.first, sample, passage.site) or cause
            elif trial.kind == "shorter":
                cause = _unseen_mask_fault(oracle, trial.first, sample, passage.site)
            return Finding(cause or general, oracle.network.name(passage.site))
        relay.take(Answer(sample, oracle.stepper.run(tensors)))
    return Finding(general, f"{_PAST_THE_SITES}, in {gap.output}")


def _cache_cause(
    oracle: Oracle, step: Sample, passage: Passage, query_is_off: bool
) -> Cause | None:
    if not step.past:
        return causes.CAUSAL_LEAK  # The start of a sequence depends on what follows it.
    if query_is_off:
        return causes.CACHE_POSITION
    anatomy = _anatomy(oracle, step, passage.site)
    return causes.CACHE_ALIGNMENT if anatomy and anatomy.hides_own_key else None


def _window_cause(oracle: Oracle, whole: Sample, step: Sample, site: Site) -> Cause | None:
    if not step.past or whole.has_padding:
        return None
    in_prefill, in_step = _anatomy(oracle, whole, site), _anatomy(oracle, step, site)
    if in_prefill is None or in_step is None or in_step.hides_own_key:
        return None
    window = in_prefill.window(whole)
    expected = window if window and window < step.sizes["keys"] else None
    return causes.CACHE_WINDOW if in_step.window(step) != expected else None


def _unseen_mask_fault(oracle: Oracle, padded: Sample, short: Sample, site: Site) -> Cause | None:
    """No other trial shows a faulty mask where the padding is a pad id, or is zeroed first."""
    if (anatomy := _anatomy(oracle, padded, site)) is None:
        return None
    real = {side: padded.real[side] for side in short.changed}
    cause = padding_cause(oracle, site, anatomy, real)
    return cause if cause == causes.MASK_MISSING or oracle.signature.pads_by_id else None


def _anatomy(oracle: Oracle, sample: Sample, site: Site) -> Anatomy | None:
    return anatomies(oracle.stepper, oracle.signature, sample).get(site)
