"""The pytest options and exit status. Every pytest run loads this, so it must stay light."""

import pytest

PROPERTY = "attncheck"
"""Each check leaves `compared`, `idle` or `missing` under this name, which xdist carries home."""
_seen: set[object] = set()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("attncheck").addoption
    add("--attn-runtime", action="append", metavar="R", help="Require this runtime.")
    add("--attn-route", action="append", metavar="X", help="Export route. Default: all.")
    add("--attn-dtype", action="append", metavar="D", help="Default: float32, float16, bfloat16.")
    add("--attn-baseline", metavar="FILE", help="Your team's known deviations.")
    add("--attn-shard", metavar="I/N", help="Run part I of N.")
    add("--attn-strict", action="store_true", help="Fail on known deviations too.")
    add("--attn-long", action="store_true", help="Add the long tier, up to 32k tokens.")


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    _seen.update(value for name, value in report.user_properties if name == PROPERTY)


def pytest_sessionfinish(session: pytest.Session) -> None:
    if "missing" in _seen:
        session.exitstatus = 3
    elif _seen == {"idle"} and session.exitstatus == 0:
        session.exitstatus = 1
        print("\nattncheck: nothing was compared")
    _seen.clear()
