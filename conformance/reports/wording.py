"""Phrases that every view shares."""

import re
from collections import Counter
from collections.abc import Iterable
from textwrap import indent

from ..results.outcome import Outcome
from ..results.result import STATUSES, Result, Status
from .snippets import snippet_for

_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Without colour codes and control characters, which runtimes put in their messages."""
    return _CONTROL.sub("", text)


def joined(names: Iterable[str]) -> str:
    """Each once, in the order given."""
    return ", ".join(dict.fromkeys(names))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def tally(counts: Counter[Status]) -> str:
    return ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status])


def verdict_line(verdict: Outcome) -> str:
    return f"{'FAILED' if verdict.status else 'PASSED'}: {verdict.reason}"


def verdict_lines(verdict: Outcome, gaps: list[str]) -> list[str]:
    """The end of every report in plain text."""
    return [*(f"Not tested: {gap}." for gap in gaps), verdict_line(verdict)]


def explanation(result: Result) -> str:
    """All that is known about one check that did not pass, as plain lines."""
    clause = f" (clause {result.clause})" if result.clause else ""
    lines = [f"{result.id}: [{result.cause}] {result.diagnosis}{clause}", result.detail]
    labelled = {"where": result.region, "rerun": result.rerun, "remedy": result.remedy}
    lines += [f"{label}: {text}" for label, text in labelled.items() if text]
    return "\n".join(filter(None, [*lines, indent(snippet_for(result.remedy), "    ")]))
