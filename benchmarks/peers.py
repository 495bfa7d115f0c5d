"""The gate on ONNX Runtime's CPU beside its peers. Only checks that were compared count."""

import os
import pickle
import re
import statistics
import sys
import tempfile
from itertools import groupby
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


def main():
    cold = watched(*RUN, "--json", "results.json")
    compared = {result.id for result in load_report("results.json").results if result.compared}
    Path("work.pickle").write_bytes(pickle.dumps(list(same_work(compared))))
    count = len(compared)
    old = (*first_release("first"), *RUN[1:])
    old_cold = once(*old, "--json", "old.json")
    old_count = sum(result.compared for result in load_report("old.json").results)
    backend = median(*PYTEST, "--rootdir", ".", OTHERS / "backend_tests.py")
    ours = ("--pyargs", "attncheck.conformance", "--attn-runtime", "ort-cpu")
    # The backend tests that fail are counted too, which favours them.
    theirs = sum(map(int, re.findall(r"(\d+) (?:passed|failed)", backend.output.splitlines()[-1])))
    work = {
        "attncheck, empty cache": (count, cold.seconds),
        "0.1.0, empty cache": (old_count, old_cold.seconds),
        "Export and verify": (1, float(once(*other("export_and_verify")).output.split()[-1])),
        "attncheck, warm": (count, median(*RUN, repeats=5).seconds),
        "0.1.0, warm": (old_count, median(*old, repeats=5).seconds),
        "Bare loop": (count, median(*other("bare_loop", "work.pickle"), repeats=5).seconds),
        "Polygraphy's API": (count, median(*other("polygraphy_api", "work.pickle")).seconds),
        "attncheck through pytest": (count, median(*PYTEST, *ours).seconds),
        "ONNX backend tests": (theirs, backend.seconds),
    }
    rows = [(name, n, f"{s:.2f}", f"{n / s:.1f}") for name, (n, s) in work.items()]
    table(("Work", "Checks", "Seconds", "Checks a second"), rows)
    one = median(*RUN, "-k", "causal.square/dynamo/ort-cpu/float32", repeats=9)
    long = watched(*other("reference", "ours", 32_768))
    figures = {
        "One check by id": f"{one.seconds:.2f} s",
        "`--help`": f"{median(ATTNCHECK, '--help', repeats=9).seconds:.2f} s",
        "Reference and bound, 2k tokens": f"{reference_seconds('ours'):.3f} s",
        "onnx.reference, 2k tokens": f"{reference_seconds('onnx'):.3f} s",
        "Reference and bound, 32k tokens": f"{long.seconds:.0f} s, {long.megabytes:.0f} MB",
        "Memory, empty cache": f"{cold.megabytes:.0f} MB",
        "Memory, warm": f"{watched(*RUN).megabytes:.0f} MB",
    }
    table(("Work", "Figure"), figures.items())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["ATTNCHECK_CACHE"] = str(Path(scratch, "cache"))
        main()
