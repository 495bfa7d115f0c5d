"""The checks to run where every graph and range of shapes costs a build of several seconds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...spec.catalogue import case_named
from .checks import Check

Goal = tuple[str, ...]
_SHIPPED_ROUTES = ("dynamo-attention", "safe")
"""Besides the default export, those by which people reach TensorRT."""
_SHORT = 128
"""One optimization profile spans the lengths up to this."""


def on_few_engines(checks: Sequence[Check]) -> list[Check]:
    """All the checks of a few engines, which between them reach every goal."""
    engines: dict[object, list[Check]] = defaultdict(list)
    goals: dict[object, set[Goal]] = defaultdict(set)
    first_routes: dict[Goal, str] = {}
    for check in checks:
        engine = _engine(check)
        engines[engine].append(check)
        goals[engine].update(_goals(check, first_routes))
    unreached, chosen = set[Goal]().union(*goals.values()), set()

    def merit(engine: object) -> tuple[int, int, bool]:
        members = engines[engine]
        # Fused kernels take only half types.
        return len(goals[engine] & unreached), len(members), members[0].place.dtype == "float16"

    while unreached:
        best = max(engines, key=merit)
        chosen.add(best)
        unreached -= goals[best]
    return [check for check in checks if _engine(check) in chosen]


def _engine(check: Check) -> object:
    """Checks for which this is equal can share an engine."""
    case = case_named(check.case)
    sizes = case.sizes
    heads = (sizes.heads, sizes.kv_heads, sizes.head_size, sizes.value_size)
    lengths = (sizes.queries > _SHORT, sizes.total > _SHORT)
    return check.signature, check.place.dtype, heads, lengths, case.form.mask_axes


def _goals(check: Check, first_routes: dict[Goal, str]) -> Iterator[Goal]:
    """Each route in each dtype, and each family and feature by the first route that has it."""
    route, _, dtype = check.place
    family = check.tags[0]
    yield "variant", route
    yield "route", route.name, dtype
    if route in _SHIPPED_ROUTES:
        yield "family by route", family, route
    features = (("feature", feature) for feature in case_named(check.case).form.features)
    tiers = [("tier", route.name, dtype)] if "long" in check.tags else []
    for goal in (("family", family, dtype), *features, *tiers):
        if first_routes.setdefault(goal, route) == route:
            yield goal
