"""The first thing that a user asks: on this runtime and in this dtype, what conforms?"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...exporters.registry import HOW_TO_TAKE
from ..results.result import Result
from .effects import Effect, effect_of
from .groups import family, grouped
from .snippets import snippet_for
from .wording import joined


@dataclass(frozen=True)
class Answer:
    runtime: str
    dtypes: str
    text: str
    conforming: tuple[str, ...]
    """The routes, with the most widely tested first."""


class Way(NamedTuple):
    route: str
    how: str
    snippet: str


@dataclass(frozen=True)
class KnownFault:
    """A deviation that a baseline accepts, in one line."""

    effect: Effect
    routes: str
    inputs: str


@dataclass(frozen=True)
class _Route:
    """All its checks on one runtime, in one dtype."""

    name: str
    results: list[Result]

    @property
    def compared(self) -> int:
        return sum(result.compared for result in self.results)

    @property
    def families(self) -> set[str]:
        return {family(result) for result in self.results if result.compared}

    @property
    def effects(self) -> list[Effect]:
        """The gravest first."""
        found = {effect_of(result) for result in self.results if result.deviates}
        return sorted(found, key=lambda effect: effect.rank)


def answers(results: Sequence[Result], is_of_kernels: bool) -> list[Answer]:
    """Dtypes that have the same answer share one."""
    dtypes: dict[Answer, list[str]] = defaultdict(list)
    for (runtime, dtype), members in grouped(results, lambda r: (r.runtime, r.dtype)).items():
        dtypes[Answer(runtime, "", *_answer(members, is_of_kernels))].append(dtype)
    return [replace(answer, dtypes=joined(names)) for answer, names in dtypes.items()]


def _answer(results: list[Result], is_of_a_kernel: bool) -> tuple[str, tuple[str, ...]]:
    routes = [_Route(*each) for each in grouped(results, lambda result: result.route).items()]
    judged = sorted((r for r in routes if r.compared or r.effects), key=lambda r: -r.compared)
    if not judged:
        ((why, _),) = Counter(result.diagnosis for result in results).most_common(1)
        return f"not compared: {str(why)[:100]}", ()
    if is_of_a_kernel:
        return _yes_or_no(judged[0])
    # A route that can express only one family is no answer for the others.
    has_wide_routes = any(len(route.families) > 1 for route in judged)
    wide = [route for route in judged if len(route.families) > 1 or not has_wide_routes]
    conforming = [route for route in judged if not route.effects]
    text = ", ".join(_with_coverage(route, route in wide) for route in conforming)
    if all(route.effects for route in wide):
        text = f"none but {text}" if text else "none"
        nearest = max(wide, key=lambda route: (route.effects[0].rank, route.compared))
        if len(wide) == 1:
            text += f"; with {nearest.name}, {nearest.effects[0].value}"
        elif nearest.effects[0] is not Effect.WRONG:
            text += f"; nearest is {nearest.name}: {nearest.effects[0].value}"
    return text, tuple(route.name for route in conforming if route in wide)


def _yes_or_no(call: _Route) -> tuple[str, tuple[str, ...]]:
    """A kernel has one route: the way in which it is called."""
    new = _Route(call.name, [result for result in call.results if result.failed])
    if new.results:
        checks = f"{len(new.results)} of {len(call.results)} checks"
        return f"no, in {checks}: {new.effects[0].value}", ()
    if call.effects:
        return f"but for known faults: {call.effects[0].value}", ()
    is_whole = call.compared == len(call.results)
    return (
        "yes" if is_whole else f"in the {call.compared} of {len(call.results)} checks compared",
        (call.name,),
    )


def _with_coverage(route: _Route, is_wide: bool) -> str:
    limits = [] if is_wide else [f"{joined(route.families)} cases only"]
    if route.compared < len(route.results):
        limits.append(f"{route.compared} of {len(route.results)} checks compared")
    return f"{route.name} ({'; '.join(limits)})" if limits else route.name


def ways(found: Sequence[Answer]) -> list[Way]:
    """How to take the first route of each answer."""
    routes = dict.fromkeys(answer.conforming[0] for answer in found if answer.conforming)
    hows = {route: HOW_TO_TAKE[route] for route in routes if route in HOW_TO_TAKE}
    return [Way(route, how, snippet_for(how)) for route, how in hows.items()]


def known_faults(results: Sequence[Result]) -> list[KnownFault]:
    """The gravest first. A runtime or dtype is named where the others do not have the fault."""
    tried = {r.check_id.place for r in results if r.compared or r.deviates}
    known = (result for result in results if result.status == "known")
    faults = []
    for (effect, _), members in grouped(
        known, lambda result: (effect_of(result), result.known_as or result.diagnosis)
    ).items():
        routes, inputs = joined(result.route for result in members), _inputs(members)
        runtimes, dtypes = {r.runtime for r in members}, {r.dtype for r in members}
        if runtimes != {place.runtime.name for place in tried}:
            inputs += f", on {joined(result.runtime for result in members)}"
        if dtypes != {place.dtype for place in tried if place.runtime.name in runtimes}:
            inputs += f", in {joined(result.dtype for result in members)}"
        faults.append(KnownFault(effect, routes, inputs))
    return sorted(faults, key=lambda fault: fault.effect.rank)


def _inputs(results: list[Result]) -> str:
    first = results[0]
    if first.known_as and first.region:
        return first.region
    return f"{first.diagnosis}, in the cases of {joined(map(family, results))}"
