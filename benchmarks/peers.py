"""The gate on ONNX Runtime's CPU beside its peers. Only checks that were compared count."""

import os
import pickle
import re
import statistics
import sys
import tempfile
from itertools import chain, groupby
from pathlib import Path

from measure import ATTNCHECK, first_release, median, once, table, watched

from attncheck.conformance.plan.checks import checks_for
from attncheck.conformance.plan.graphs import Graphs
from attncheck.conformance.plan.inputs import feed_for, golden_for
from attncheck.conformance.plan.selection import Selection
from attncheck.conformance.plan.targets import runtime_target
from attncheck.conformance.reports.merge import load_report

OTHERS = Path(__file__).resolve().with_name("others")
RUN = (ATTNCHECK, "run", "--runtime", "ort-cpu")
PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=no")


def other(name, *arguments):
    return sys.executable, OTHERS / f"{name}.py", *arguments


def same_work(compared):
    """For each session: its graph, whether to optimise, the inputs and the expected outputs."""
    graphs = Graphs(1)
    checks = [
        check
        for check in checks_for(Selection(), runtime_target("ort-cpu"))
        if check.id in compared
    ]
    for _, members in groupby(checks, key=lambda check: check.session):
        first = (members := list(members))[0]
        goldens = [golden_for(check) for check in members]
        feeds = [feed_for(golden.problem, first.signature.form) for golden in goldens]
        expected = [{n: g.expected[n] for n in first.signature.form.outputs} for g in goldens]
        yield graphs[first.signature], not first.place.runtime.variant, feeds, expected


def reference_seconds(who):
    return statistics.median(float(once(*other("reference", who, 2048)).output) for _ in range(5))


def compared_in(results_file):
    return {result.id for result in load_report(results_file).results if result.compared}


def cold_runs(old):
    for name, command, file in (("attncheck", RUN, "results.json"), ("0.1.0", old, "old.json")):
        seconds = once(*command, "--json", file).seconds
        yield f"{name}, empty cache", len(compared_in(file)), seconds
    Path("work.pickle").write_bytes(pickle.dumps(list(same_work(compared_in("results.json")))))


def warm_runs(old):
    count = len(compared_in("results.json"))
    yield "attncheck, warm", count, median(*RUN).seconds
    yield "0.1.0, warm", len(compared_in("old.json")), median(*old).seconds
    yield "Bare loop", count, median(*other("bare_loop", "work.pickle")).seconds
    ours = ("--pyargs", "attncheck.conformance", "--attn-runtime", "ort-cpu")
    yield "attncheck through pytest", count, median(*PYTEST, *ours).seconds
    backend = median(*PYTEST, "--rootdir", ".", OTHERS / "backend_tests.py")
    # The backend tests that fail are counted too, which favours them.
    theirs = sum(map(int, re.findall(r"(\d+) (?:passed|failed)", backend.output.splitlines()[-1])))
    yield "ONNX backend tests", theirs, backend.seconds
    yield "Export and verify", 1, float(once(*other("export_and_verify")).output.split()[-1])
    yield "Polygraphy's API", count, median(*other("polygraphy_api", "work.pickle")).seconds


def main():
    old = (*first_release("first"), *RUN[1:])
    runs = chain(cold_runs(old), warm_runs(old))
    rows = ((name, n, f"{s:.2f}", f"{n / s:.1f}") for name, n, s in runs)
    table(("Work", "Checks", "Seconds", "Checks a second"), rows)
    one = median(*RUN, "-k", "causal.square/dynamo/ort-cpu/float32", repeats=9)
    long = watched(*other("reference", "ours", 32_768))
    figures = {
        "One check by id": f"{one.seconds:.2f} s",
        "`--help`": f"{median(ATTNCHECK, '--help', repeats=9).seconds:.2f} s",
        "Reference and bound, 2k tokens": f"{reference_seconds('ours'):.3f} s",
        "onnx.reference, 2k tokens": f"{reference_seconds('onnx'):.3f} s",
        "Reference and bound, 32k tokens": f"{long.seconds:.0f} s, {long.megabytes:.0f} MB",
        "Memory, warm": f"{watched(*RUN).megabytes:.0f} MB",
    }
    table(("Work", "Figure"), figures.items())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["ATTNCHECK_CACHE"] = str(Path(scratch, "cache"))
        main()
