"""Naming one cause where several faults fit."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from ...reference.faults import FAULTS
from ...spec.cases import CASES
from ..results.result import Result

_FITTED_VOTE = 0.9
"""A fault with a fitted setting also mimics more particular ones, so it needs a lead over them."""
_RANK = {name: place for place, name in enumerate(FAULTS)}


def named(result: Result, fitting: Sequence[str]) -> Result:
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
    neighbours: dict[tuple[str, str], dict[int, Result]] = defaultdict(dict)
    for index, result in enumerate(results):
        # A model's causes are from another list, though some have the same names.
        catalogued = not result.is_of_a_model and result.cause in FAULTS
        if result.status == "fail" and catalogued:
            neighbours[result.route, result.runtime][index] = result
    settled = list(results)
    for unsettled in neighbours.values():
        while unsettled:
            best = _likeliest(unsettled.values())
            for index in [i for i, result in unsettled.items() if best in result.causes]:
                others = [name for name in unsettled.pop(index).causes if name != best]
                settled[index] = named(results[index], [best, *others])
    return settled


def _likeliest(failures: Collection[Result]) -> str:
    """Between equals, the fault that the failing cases were designed to catch; then the earlier."""
    votes = Counter(name for failure in failures for name in failure.causes if name in FAULTS)
    aimed_at = Counter(CASES[failure.case].clause for failure in failures if failure.case in CASES)

    def merit(name: str) -> tuple[float, int, int]:
        fault = FAULTS[name]
        weight = _FITTED_VOTE if fault.fit else 1
        return weight * votes[name], aimed_at[fault.clause], -_RANK[name]

    return max(votes, key=merit)
