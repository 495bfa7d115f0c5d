"""An overview as lines of text: the answer first, the verdict last, and one screen in all."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..results.outcome import Outcome
from ..results.result import Result, Status
from .effects import EMPTY_ROWS_EXPLAINED, Effect
from .groups import Group, family, matrix
from .overview import Overview
from .wording import counted, printable, tally, verdict_line, verdict_lines

_CAUSES_IN_FULL, _KNOWN_SHOWN, _KNOWN_BESIDE_FAILURES = 5, 22, 3
_DETAIL_LINES, _DETAIL_WIDTH = 6, 300
_JUDGED: tuple[Status, ...] = ("fail", "error", "known", "pass")
_INDENT = "    "


class Line(NamedTuple):
    text: str
    tone: str = ""
    """A status, or `heading`."""


def plain(lines: Iterable[Line]) -> str:
    return "\n".join(printable(line.text) for line in lines)


def summary_lines(overview: Overview, verbose: bool) -> Iterator[Line]:
    yield from _answers(overview)
    for file in overview.files:
        verdict = Outcome(file.status, file.reason)
        yield Line(f"{file.path}: {verdict_line(verdict)}", _tone(verdict))
    yield from _findings(overview.findings, verbose)
    if verbose:
        yield from _findings(overview.accepted, verbose)
    else:
        yield from _accepted(overview)
    if verbose or overview.is_of_kernels or len(overview.files) == 1:
        yield from _table(overview.results)
    if verbose:
        yield from _margins(overview.passes)
    yield from _about_files(overview, verbose)
    # Where nothing failed and the gate did, these are the reasons.
    if verbose or (overview.verdict.status and not any(r.failed for r in overview.results)):
        yield from (Line(f"{g.label} x{len(g.results)}: {g.title}") for g in overview.idle)
    yield from (Line(f"Note ({note.where}): {note.title}") for note in overview.notes)
    yield from ending(overview)


def ending(overview: Overview) -> Iterator[Line]:
    *gaps, last = verdict_lines(overview.verdict, overview.not_tested)
    yield from map(Line, (*overview.remarks, *gaps))
    yield Line(f"{last} ({overview.counts})" if overview.counts else last, _tone(overview.verdict))


def _tone(verdict: Outcome) -> str:
    return "fail" if verdict.status else "pass"


def _answers(overview: Overview) -> Iterator[Line]:
    if not overview.answers:
        return
    yield Line(f"{overview.question}:", "heading")
    rows = _in_columns([(each.runtime, each.dtypes, each.text) for each in overview.answers])
    for answer, row in zip(overview.answers, rows, strict=True):
        yield Line(f"  {row}", "pass" if answer.conforming else "")
    for way in overview.ways:
        yield Line(f"To take {way.route}, {way.how}{':' if way.snippet else '.'}")
        yield from (Line(_INDENT + code) for code in way.snippet.splitlines())


def _findings(groups: list[Group], verbose: bool) -> Iterator[Line]:
    for rank, group in enumerate(groups):
        heading = f"{group.label.upper()} x{len(group.results)} [{group.example.cause}]"
        yield Line(f"{heading} {group.title}", group.label)
        if verbose or rank < _CAUSES_IN_FULL:
            yield from (Line(_INDENT + text) for text in particulars(group, verbose))
    if not verbose and (brief := len(groups) - _CAUSES_IN_FULL) > 0:
        yield Line(f"-v shows an example and the remedy for the last {brief} too.")


def particulars(group: Group, verbose: bool) -> Iterator[str]:
    example = group.example
    if len(group.results) > 1 or example.file:
        yield f"in: {group.where}"
    if group.effect:
        yield f"effect: {group.effect.value}"
    yield from (f"where: {region}" for region in group.regions)
    yield f"e.g. {example.id}" + (f" (clause {example.clause})" if example.clause else "")
    lines = (example.detail or "").splitlines()
    yield from lines if verbose else [line[:_DETAIL_WIDTH] for line in lines[:_DETAIL_LINES]]
    if example.remedy:
        yield f"remedy: {example.remedy}"
        yield from (_INDENT + code for code in group.snippet.splitlines())


def _accepted(overview: Overview) -> Iterator[Line]:
    if not overview.accepted:
        return
    yield Line("Known faults, which fail only under --strict. -v gives their remedies:", "heading")
    for group in overview.accepted:
        if group.example.is_of_a_model:
            yield Line(f"  {group.example.file}: {group.title}", "known")
    room = _KNOWN_BESIDE_FAILURES if overview.findings else _KNOWN_SHOWN - len(overview.answers) + 2
    shown, others = overview.known_faults[: max(room, 1)], overview.known_faults[max(room, 1) :]
    rows = _in_columns([(fault.effect.value, fault.routes, fault.inputs) for fault in shown])
    yield from (Line(f"  {row}", "known") for row in rows)
    if others:
        effects = Counter(fault.effect.value for fault in others)
        listed = "; ".join(f"{effect} ({count})" for effect, count in effects.items())
        yield Line(f"  and {len(others)} more: {listed}", "known")
    if any(fault.effect in (Effect.EMPTY_ROWS, Effect.NAN_IN_EMPTY_ROWS) for fault in shown):
        yield Line(f"  {EMPTY_ROWS_EXPLAINED}")


def _table(results: list[Result]) -> Iterator[Line]:
    columns, rows = matrix(results, family, lambda result: result.runtime)
    cells = [(name, *(_cell(row[column]) for column in columns)) for name, row in rows.items()]
    heading, *texts = _in_columns([("", *columns), *cells])
    if texts:
        yield Line(heading, "heading")
    for text, row in zip(texts, rows.values(), strict=True):
        counts: Counter[Status] = sum(row.values(), Counter())
        yield Line(text, next((status for status in _JUDGED if counts[status]), ""))


def _cell(counts: Counter[Status]) -> str:
    # Checks that did not run would crowd out the verdicts; the last line counts them.
    judged = Counter({status: n for status, n in counts.items() if status in _JUDGED})
    return tally(judged or counts) or "-"


def _margins(passes: list[Result]) -> Iterator[Line]:
    """Each of a model's few checks, and the nearest of the cases' thousands."""
    measured = [result for result in passes if result.ratio is not None]
    of_cases = [result for result in measured if not result.is_of_a_model]
    shown = [*of_cases[:_CAUSES_IN_FULL], *(r for r in measured if r.is_of_a_model)]
    if shown:
        yield Line("Passing checks, by the share of their tolerance that they use:", "heading")
    rows = [(f"{result.ratio:4.0%}", result.id, result.detail or "") for result in shown]
    yield from (Line(f"  {row}") for row in _in_columns(rows))


def _about_files(overview: Overview, verbose: bool) -> Iterator[Line]:
    """Among several files, only those that fail are described unasked."""
    files = overview.files
    shown = [file for file in files if verbose or file.status or len(files) == 1]
    for file in shown:
        if len(files) > 1 and file.remarks:
            yield Line(f"{file.path}:", "heading")
        yield from (Line(f"  {line}" if len(files) > 1 else line) for line in file.remarks)
    if len(shown) < len(files):
        yield Line(f"-v describes the {counted(len(files) - len(shown), 'file')} that passed too.")


def _in_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
