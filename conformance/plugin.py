"""The pytest options and exit status. Every pytest run loads this, so it must stay light."""

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from dataclasses import dataclass, field
from typing import Any

import pytest

RECORD = "attncheck"
"""The attribute of a test's report that holds its check's result. xdist carries it home."""


class _Once(Action):
    def __call__(
        self, parser: ArgumentParser, options: Namespace, value: Any, name: str | None = None
    ) -> None:
        if getattr(options, self.dest, None) not in (None, value):
            raise ArgumentError(self, "it is given twice, and takes one value")
        setattr(options, self.dest, value)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("attncheck").addoption
    add("--attn-runtime", action="append", metavar="R", help="Require this runtime.")
    add("--attn-route", action="append", metavar="X", help="Export route. Default: all.")
    add("--attn-dtype", action="append", metavar="D", help="Default: float32, float16, bfloat16.")
    add("--attn-baseline", action=_Once, metavar="FILE", help="Your team's known deviations.")
    add("--attn-shard", action=_Once, metavar="I/N", help="Run part I of N.")
    add("--attn-strict", action="store_true", help="Fail on known deviations too.")
    add("--attn-long", action="store_true", help="Add the long tier, up to 32k tokens.")
    add("--attn-all-engines", action="store_true", help="On TensorRT, run every check.")


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):  # Under xdist, only the controller sees every result.
        config.pluginmanager.register(_Verdict())


def was_typed(config: pytest.Config, option: str) -> bool:
    """On the command line, and not in `addopts`, which like the settings serves every run."""
    return any(str(word).startswith(option) for word in config.invocation_params.args)


@dataclass(eq=False)
class _Verdict:
    """Gathers the checks' results, and ends the session by the rule of `attncheck run`."""

    records: list[dict[str, Any]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if record := getattr(report, RECORD, None):
            self.records.append(record)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        option = session.config.option
        only_looks = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test")
        if any(getattr(option, name, False) for name in only_looks):
            return
        if not self.records and not was_typed(session.config, "--attn-"):
            return
        from .reports.text import ending, plain
        from .results.outcome import UNAVAILABLE
        from .running.one_by_one import report_from

        report = report_from(self.records)
        verdict = report.verdict()
        if verdict.status == UNAVAILABLE or session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = verdict.status
        self.lines = [f"attncheck: {plain([line])}" for line in ending(report.overview())]

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for line in self.lines:
            terminalreporter.write_line(line)
