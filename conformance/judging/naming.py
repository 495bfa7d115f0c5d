"""Naming one cause where several faults fit."""

from collections import Counter, defaultdict
from dataclasses import replace

from ...reference.faults import FAULTS
from ...spec.cases import CASES
from ..results.report import Result


def named(result: Result, fitting: list[str]) -> Result:
    """The result with the first of these faults as its cause."""
    fault = FAULTS[fitting[0]]
    return replace(
        result,
        cause=fault.name,
        diagnosis=fault.symptom,
        remedy=fault.remedy,
        clause=fault.clause,
        also_fits=tuple(fitting[1:]),
    )


def settle(results: list[Result]) -> list[Result]:
    """Where one check fits several faults, name the one that explains most of its neighbours."""
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, result in enumerate(results):
        if result.status == "fail" and result.cause in FAULTS:
            groups[result.route, result.runtime].append(index)
    settled, rank = list(results), {name: place for place, name in enumerate(FAULTS)}
    for indexes in groups.values():
        fits = {i: [str(results[i].cause), *results[i].also_fits] for i in indexes}
        while fits:
            votes = Counter(name for names in fits.values() for name in names)
            # A fault with a fitted setting also mimics more particular ones, so it needs a lead.
            lead = {name: count * (0.9 if FAULTS[name].fit else 1) for name, count in votes.items()}
            # Between equals, the fault that the failing cases were designed to catch.
            aimed = Counter(CASES[results[i].case].clause for i in fits if results[i].case in CASES)
            best = max(lead, key=lambda n: (lead[n], aimed[FAULTS[n].clause], -rank[n]))
            for index in [i for i, names in fits.items() if best in names]:
                others = [name for name in fits.pop(index) if name != best]
                settled[index] = named(results[index], [best, *others])
    return settled
