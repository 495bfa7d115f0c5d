"""The gate as pytest tests, one for each check: `pytest --pyargs attncheck.conformance`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pytest

from .baseline.matching import load_baseline
from .errors import UsageError
from .gate import Gate, require_checks
from .plan.checks import Check, Selection, parse_shard, plan
from .plugin import PROPERTY
from .reports.summary import explanation
from .results.report import Result
from .storage.settings import load_settings


class Suite:
    """Runs checks as pytest asks for them, with those that share a session in one go."""

    def __init__(self, config: pytest.Config) -> None:
        option, settings = config.option, load_settings(Path.cwd())
        self.selection = Selection(
            None,
            option.attn_runtime or settings.runtimes,
            option.attn_route or settings.routes,
            option.attn_dtype or settings.dtypes,
            option.attn_long,
            shard=parse_shard(option.attn_shard),
        )
        self.strict = option.attn_strict or settings.strict
        baseline = Path(option.attn_baseline) if option.attn_baseline else settings.baseline
        # Under xdist, this process is one of several and is given only some of the checks.
        self.alone = not hasattr(config, "workerinput")
        jobs = settings.jobs if self.alone else 1
        self.gate = Gate(load_baseline(baseline), jobs, settings.timeout)
        config.add_cleanup(self.gate.__exit__)
        self.runtimes = {runtime.name: runtime for runtime in self.selection.candidates()}
        self.waiting: dict[str, dict[object, list[Check]]] = defaultdict(lambda: defaultdict(list))

    def collect(self) -> list[Check]:
        checks = []
        for name, runtime in self.runtimes.items():
            required = self.selection.runtimes or self.gate.baseline.expects(name)
            if required or "unavailable" not in self.gate.probe(runtime):
                checks += plan(self.selection, runtime)
        require_checks(self.selection, [check.runtime.partition("+")[0] for check in checks])
        return checks

    def expect(self, check: Check) -> None:
        self.waiting[check.runtime.partition("+")[0]][check[1:]].append(check)

    def result(self, check: Check) -> Result:
        if check.id not in self.gate.results:
            name = check.runtime.partition("+")[0]
            runtime, groups = self.runtimes[name], self.waiting[name]
            if self.alone and check.signature not in self.gate.graphs.found:
                self.gate.prepare(runtime, [group[0] for group in groups.values()])
                self.gate.graphs.close()
            self.gate.execute(runtime, groups[check[1:]])
        return self.gate.verdict(check)


_SUITE = pytest.StashKey[Suite]()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    try:
        metafunc.config.stash[_SUITE] = suite = Suite(metafunc.config)
        checks = suite.collect()
    except UsageError as error:
        raise pytest.Collector.CollectError(f"attncheck: {error}") from None
    metafunc.parametrize("check", checks, ids=[check.id for check in checks])


@pytest.fixture(scope="module")
def suite(request: pytest.FixtureRequest) -> Iterator[Suite]:
    found = request.config.stash[_SUITE]
    for item in request.session.items:
        if isinstance(item, pytest.Function) and item.function is test_check:
            check = item.callspec.params["check"]
            assert isinstance(check, Check)
            found.expect(check)
    yield found
    found.gate.__exit__()


def test_check(check: Check, suite: Suite, request: pytest.FixtureRequest) -> None:
    result = suite.result(check)
    facts = suite.gate.facts[result.runtime]
    missing = suite.selection.runtimes and "unavailable" in facts
    outcome = "missing" if missing else "compared" if result.compared else "idle"
    request.node.user_properties.append((PROPERTY, outcome))
    if missing:
        reason = f"{result.runtime} cannot run here: {facts['unavailable']} ({facts['install']})"
        request.session.shouldfail = reason
        pytest.fail(reason, pytrace=False)
    if result.failed or (result.status == "known" and suite.strict):
        pytest.fail(explanation(result), pytrace=False)
    if result.status == "known":
        _expected_failure(request, result)
    elif result.status != "pass":
        pytest.skip(f"{result.status}: {result.diagnosis}")


def _expected_failure(request: pytest.FixtureRequest, result: Result) -> None:
    # pytest.xfail would format a traceback that nobody reads, at ten times the cost of the check.
    request.applymarker(pytest.mark.xfail(reason=result.diagnosis or "", strict=True))
    pytest.fail(explanation(result), pytrace=False)
