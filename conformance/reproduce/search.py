"""Draw inputs for some checks until time is up, and shrink each new kind of failure."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import hypothesis
from hypothesis import strategies

from ..plan.checks import Check
from ..results.result import Result
from .strategies import with_new_inputs

_ROUND = hypothesis.settings(
    max_examples=200,
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(hypothesis.HealthCheck),
    phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    verbosity=hypothesis.Verbosity.quiet,
)
_SHRINKING_SECONDS = 20


class _TimeUp(BaseException):
    """Hypothesis would take an Exception for a failure to shrink."""


class _Found(Exception):
    pass


class Find(NamedTuple):
    check: Check
    failure: Result

    @property
    def kind(self) -> tuple[str | None, str, str]:
        return self.failure.cause, self.failure.route, self.failure.runtime


@dataclass
class Search:
    judge: Callable[[Check], Result]
    keep: Callable[[Find], None]
    """Called with the smallest form of each kind of failure."""
    _kinds_kept: set[object] = field(default_factory=set)

    def explore(self, checks: list[Check], seconds: float, seed: int) -> None:
        """However short the time, the first round goes on until something has been compared."""
        end = time.monotonic() + seconds
        for number in count():
            self._round(checks, f"{seed} {number}", end, must_compare=number == 0)
            if time.monotonic() > end:
                return

    def _round(self, checks: list[Check], seed: str, end: float, must_compare: bool) -> None:
        """It ends early once a new kind of failure is found and shrunk."""
        smallest: Find | None = None
        # By index, or Hypothesis would spell out every check in the strategy's name.
        any_check = strategies.sampled_from(range(len(checks))).map(checks.__getitem__)

        @hypothesis.seed(seed)
        @hypothesis.settings(_ROUND)
        @hypothesis.given(with_new_inputs(any_check))
        def conforms(check: Check) -> None:
            nonlocal smallest, end, must_compare
            if time.monotonic() > end and not must_compare:
                raise _TimeUp
            result = self.judge(check)
            must_compare = must_compare and not (result.compared or result.failed)
            find = Find(check, result)
            if not result.failed or find.kind in self._kinds_kept:
                return
            if smallest is None:
                end = time.monotonic() + _SHRINKING_SECONDS
            elif find.kind != smallest.kind:
                return  # Shrinking must not slip from one fault to another.
            smallest = find
            raise _Found

        try:
            with suppress(_Found, _TimeUp, hypothesis.errors.Flaky):
                conforms()
        finally:
            if smallest:
                self._kinds_kept.add(smallest.kind)
                self.keep(smallest)
