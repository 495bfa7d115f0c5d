"""A decoder that was exported as two files: one for the first step, and one for those after."""

from pathlib import Path

from ..evaluate.failures import NodeFailed
from ..evaluate.gaps import Answer, gaps
from ..evaluate.oracle import Oracle
from ..evaluate.tolerance import worst
from ..findings import causes
from ..findings.finding import Finding
from ..interface import names
from ..scenarios.feeds import feed
from ..scenarios.samples import unpadded


def first_step_file(path: Path) -> Path | None:
    later = names.LATER_STEPS.found_in(path.stem)
    partner = path.with_name(path.name.replace(later, "", 1))
    return partner if later and partner.is_file() else None


def handover_faults(first: Oracle, later: Oracle) -> list[Finding] | None:
    """One step of `later` on the cache from `first` must give what `first` gives for the whole.

    None if the two do not fit together in that way.
    """
    whole = unpadded(first.signature)
    length, caches = whole.sizes["keys"], later.signature.having("cache")
    handed = {
        cache.name: output
        for cache in caches
        for output in first.network.outputs
        if names.continues(output, cache.name)
    }
    shared = later.network.outputs.keys() - handed.values()
    ports = [p for p in first.signature.outputs if p.name in shared and p.layout == "tokens"]
    if len(handed) < len(caches) or not ports or not first.signature.varies("query"):
        return None
    step = whole.part(length - 1, length)
    where = f"the step after {first.network.path.name}"
    try:
        prompt = first.evaluate(whole.part(0, length - 1))
        tensors = feed(later.signature, step) | {name: prompt[out] for name, out in handed.items()}
        actual = Answer(step, later.stepper.run(tensors))
    except NodeFailed as error:
        return [Finding(causes.CACHE_MISMATCH, where, str(error))]
    found = gaps(ports, Answer(whole, first.outputs(whole)), actual)
    largest = worst(first.tolerance(whole).compare(found))
    if largest is None or not largest.exceeds:
        return []
    return [Finding(causes.CACHE_MISMATCH, where, largest.text)]
