"""The gate as pytest tests, one for each check: `pytest --pyargs attncheck.conformance`.

The imports are absolute. In a checkout pytest names this module after the checkout's folder, and
relative ones would load a second copy of the package, unknown to plug-ins.
"""

from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from attncheck.conformance.errors import UsageError
from attncheck.conformance.plan.checks import Check
from attncheck.conformance.plan.plans import with_settings
from attncheck.conformance.plan.selection import Selection, listed, parse_shard
from attncheck.conformance.plugin import RECORD, was_typed
from attncheck.conformance.processes.pool import resources_for
from attncheck.conformance.reports.wording import explanation
from attncheck.conformance.results.demands import Names
from attncheck.conformance.results.outcome import is_lost
from attncheck.conformance.results.result import Result
from attncheck.conformance.running.gates import Gate
from attncheck.conformance.running.one_by_one import OneByOne, Record
from attncheck.conformance.storage.settings import load_settings

_SUITE = pytest.StashKey[OneByOne]()
_RECORD = pytest.StashKey[Record]()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    config = metafunc.config
    try:
        suite = config.stash[_SUITE] = _suite(config)
        config.add_cleanup(suite.loop.close)
        checks = suite.checks()
    except UsageError as error:
        raise pytest.Collector.CollectError(f"attncheck: {error}") from None
    config.pluginmanager.register(_Courier())
    metafunc.parametrize("check", checks, ids=[check.id for check in checks])


def _suite(config: pytest.Config) -> OneByOne:
    option, settings = config.option, load_settings(Path.cwd())
    names = (listed(option.attn_runtime), listed(option.attn_route), listed(option.attn_dtype))
    # pytest's own -k chooses among the tests, so it needs them all.
    all_engines = option.attn_all_engines or bool(option.keyword)
    shard = parse_shard(option.attn_shard)
    given = Selection((), *names, long=option.attn_long, shard=shard, all_engines=all_engines)
    baseline = Path(option.attn_baseline) if option.attn_baseline else settings.baseline
    gate = Gate(with_settings(given, settings), option.attn_strict or settings.strict, baseline)
    is_alone = not hasattr(config, "workerinput")
    return OneByOne(gate, resources_for(settings, None if is_alone else 1, None), is_alone)


class _Courier:
    """Puts each check's record on its test's report, where the plugin finds it."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and _RECORD in item.stash:
            setattr(report, RECORD, item.stash[_RECORD])
            del item.stash[_RECORD]
        return report


@pytest.fixture(scope="module")
def suite(request: pytest.FixtureRequest) -> Iterator[OneByOne]:
    config, chosen = request.config, []
    for item in request.session.items:
        if isinstance(item, pytest.Function) and item.function is test_check:
            check = item.callspec.params["check"]
            assert isinstance(check, Check)
            chosen.append(check)
    typed = (
        config.getoption(option) if was_typed(config, option) else ()
        for option in ("--attn-runtime", "--attn-route", "--attn-dtype")
    )
    found = config.stash[_SUITE]
    found.expect(chosen, Names(*typed))
    yield found
    found.loop.close()


def test_check(check: Check, suite: OneByOne, request: pytest.FixtureRequest) -> None:
    result = suite.result(check)
    request.node.stash[_RECORD] = suite.record(result)
    if is_lost(suite.environment, result):
        reason = f"{result.runtime} cannot run here: {result.diagnosis}"
        request.session.shouldfail = reason
        pytest.fail(reason, pytrace=False)
    if result.failed or (result.status == "known" and suite.gate.strict):
        pytest.fail(explanation(result), pytrace=False)
    if result.status == "known":
        _expected_failure(request, result)
    elif result.status != "pass":
        pytest.skip(f"{result.status}: {result.diagnosis}")


def _expected_failure(request: pytest.FixtureRequest, result: Result) -> None:
    # pytest.xfail would format a traceback that nobody reads, at ten times the cost of the check.
    request.applymarker(pytest.mark.xfail(reason=result.diagnosis or "", strict=True))
    pytest.fail(explanation(result), pytrace=False)
