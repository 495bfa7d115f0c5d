"""JUnit XML: a suite for each runtime, and a test case for each check."""

from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, tostring

from ..results.result import Result
from .groups import family
from .report import Report
from .wording import explanation, printable, verdict_lines

_COUNTED = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def to_junit(report: Report) -> bytes:
    root = Element("testsuites", name="attncheck")
    suites: dict[str, Element] = defaultdict(lambda: SubElement(root, "testsuite"))
    for result in report.results:
        group = printable(".".join(filter(None, (result.runtime, result.file, family(result)))))
        case = SubElement(
            suites[result.runtime], "testcase", classname=group, name=printable(result.id)
        )
        if kind := _kind(result, report.context.strict):
            message = printable(f"{result.status}: {result.diagnosis}")
            outcome = SubElement(case, kind, message=message, type=printable(result.cause or kind))
            outcome.text = printable(explanation(result)) if kind != "skipped" else None
    verdict = report.verdict()
    if verdict.status and root.find(".//failure") is None and root.find(".//error") is None:
        # A server that reads only this file must not show green where the gate is red.
        case = SubElement(suites["gate"], "testcase", classname="attncheck", name="gate")
        SubElement(case, "failure", message=printable(verdict.reason))
    ending = printable("\n".join(verdict_lines(verdict, report.not_tested)))
    for name, suite in suites.items():
        suite.set("name", printable(name))
        SubElement(suite, "system-out").text = ending
    for element in (root, *suites.values()):
        for tag, attribute in {"testcase": "tests", **_COUNTED}.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml


def _kind(result: Result, strict: bool) -> str | None:
    if result.status == "fail" or (result.status == "known" and strict):
        return "failure"
    return {"pass": None, "error": "error"}.get(result.status, "skipped")
