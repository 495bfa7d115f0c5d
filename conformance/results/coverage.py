"""What a verdict does not cover. It stands beside the verdict in every format."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from .environment import CheckedFile, Environment
from .result import Result

_WHY_NOT = {
    "unsupported": "unsupported",
    "unavailable": "unavailable",
    "known": "known to give no outputs",
}


def not_tested(environment: Environment, results: Sequence[Result]) -> list[str]:
    """A phrase for each gap."""
    gaps = []
    runtimes = environment.runtimes.items()
    if absent := [name for name, runtime in runtimes if runtime.unavailable is not None]:
        gaps.append(f"{', '.join(absent)}, which cannot run here (`attncheck doctor` says why)")
    for name, runtime in runtimes:
        if runtime.skipped:
            gaps.append(f"{name}, since {runtime.skipped} (--runtime {name} runs it)")
    by_runtime = defaultdict(list)
    for result in results:
        if result.runtime not in absent:
            by_runtime[result.runtime].append(result)
    for name, members in by_runtime.items():
        gaps += _on_one_runtime(name, members)
    if environment.shard[1] > 1:
        gaps.append("all but shard {} of {}".format(*environment.shard))
    return [*gaps, *_in_files(environment.files), *environment.not_tested]


def _in_files(files: Sequence[CheckedFile]) -> Iterator[str]:
    paths = defaultdict(list)
    for file in files:
        for gap in file.not_tested:
            paths[gap].append(file.path)
    for gap, having in paths.items():
        yield gap if len(having) == len(files) else f"in {', '.join(having)}, {gap}"


def _on_one_runtime(name: str, results: list[Result]) -> Iterator[str]:
    idle = [r for r in results if not r.compared and r.status in _WHY_NOT]
    if not idle:
        return
    compared = [result for result in results if result.compared]
    counts = Counter(_WHY_NOT[result.status] for result in idle)
    why = ", ".join(f"{count} {reason}" for reason, count in counts.items())
    if len(counts) == 1:
        (why,) = counts
    wholly = _wholly_missing(idle, compared) if compared else []
    among = f", among them all of {', '.join(wholly)}" if wholly else ""
    yield f"{len(idle)} of {len(results)} checks on {name} ({why}){among}"


def _wholly_missing(idle: list[Result], compared: list[Result]) -> list[str]:
    """The dtypes, routes and families of which nothing was compared."""

    def names(results: list[Result]) -> list[str]:
        dtypes, routes = [r.dtype for r in results], [r.route for r in results]
        return [*dtypes, *routes, *(tag for r in results for tag in r.tags[:1])]

    tested = set(names(compared))
    return [name for name in dict.fromkeys(names(idle)) if name not in tested]
