"""Exit status 0 implies that everything owed was compared, whatever a runtime does and when."""

import random
from collections import Counter
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import onnx

from attncheck.conformance import gate
from attncheck.conformance.baseline.matching import Baseline
from attncheck.conformance.plan.plans import make_plan
from attncheck.conformance.plan.selection import Selection
from attncheck.conformance.plan.targets import Target
from attncheck.conformance.processes.pool import Resources
from attncheck.conformance.reports.merge import merge
from attncheck.conformance.running.loop import Loop
from attncheck.conformance.running.whole_runs import environment_for, final_report, run_plan
from attncheck.runners.base import Options, Refused, Unavailable, Unsupported
from attncheck.runners.registry import open_runner, runtimes
from attncheck.spec.artefacts import Artefact

RUNTIMES, ROUTES = ("ort-cpu", "openvino"), ("onnx-op+24", "onnx-op+25")
DTYPES = ("float32", "float16")
PATTERNS = ("core.plain/", "causal.square/", "cross.one-query/")


class Unreliable:
    """ONNX Runtime under any name. It misbehaves as drawn, and logs what it really computed."""

    def __init__(self, name, draw, log):
        self.name, self.log, self.calls = name, log, 0
        self.starts = draw.random() > 0.08
        self.declines = [(r, d) for r, d in product(ROUTES, DTYPES) if draw.random() < 0.15]
        self.declines_one_query = draw.random() < 0.15
        self.trouble = draw.choice([None] * 8 + [Unavailable, Refused, Unsupported, "wrong"])
        self.trouble_from = draw.randrange(6)
        self.runner = open_runner(runtimes()["ort-cpu"], Options(None, threads=1))

    def describe(self):
        if not self.starts:
            raise Unavailable("no device")
        return {"version": "1", "device": "none"}

    def load(self, graph, dtype):
        route = f"onnx-op+{onnx.load_from_string(graph).opset_import[0].version}"
        if (route, dtype) in self.declines:
            raise Unsupported("not this")
        session = self.runner.load(graph, dtype)
        is_causal = onnx.load_from_string(graph).graph.node[0].attribute[0].i

        def run(feed):
            one_query = feed["q"].shape[2] == 1
            if one_query and self.declines_one_query:
                raise Unsupported("one query")
            self.calls += 1
            troubled = self.trouble and self.calls > self.trouble_from
            if troubled and self.trouble is not Unsupported:
                self.log.add("trouble")
            if troubled and self.trouble != "wrong":
                raise self.trouble("from now on")
            self.log.add((self.name, route, dtype, PATTERNS[2 if one_query else is_causal]))
            return {"out": session.run(feed)["out"] + np.array(bool(troubled), dtype)}

        return SimpleNamespace(run=run, ran=dict)


def some(draw, names):
    return tuple(draw.sample(names, draw.randint(1, len(names))))


def job(draw, selection, path):
    """The report, and whether the runtimes' own log shows all that was asked for."""
    log = set()
    openers = [Unreliable(name, draw, log) for name in selection.runtimes or RUNTIMES]
    targets = [Target(o.name, Artefact.ONNX, {"": o}, DTYPES, in_process=True) for o in openers]
    plan, loop = make_plan(selection, targets), Loop(Baseline(), Resources(1))
    as_ran = run_plan(loop, plan, environment_for("run", selection, plan))
    report = final_report(as_ran, Baseline(), lambda result: None)
    path.write_text(report.to_json())
    asked = (selection.runtimes, selection.routes, selection.dtypes, selection.patterns)
    computed = log - {"trouble"}
    complete = all(
        any(
            all(name in (None, part) for name, part in zip(names, row, strict=True))
            for row in computed
        )
        for names in product(*(kind or [None] for kind in asked))
    )
    return report, complete and "trouble" not in log


def test_status_0_means_that_all_that_was_asked_for_was_compared_and_right(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTNCHECK_CACHE", str(tmp_path / "cache"))  # Each run looks through it.
    draw, statuses = random.Random(11), Counter()
    for _ in range(150):
        fine = []
        for name in ("a.json", "b.json"):
            runtimes, dtypes = (draw.choice([(), some(draw, x)]) for x in (RUNTIMES, DTYPES))
            selection = Selection(some(draw, PATTERNS), runtimes, some(draw, ROUTES), dtypes)
            report, is_fine = job(draw, selection, tmp_path / name)
            assert (report.exit_status == 0) == is_fine, (selection, report.verdict())
            assert merge([tmp_path / name]).verdict() == report.verdict()
            statuses[report.exit_status] += 1
            fine.append(is_fine)
        assert (merge([tmp_path / "a.json", tmp_path / "b.json"]).exit_status == 0) == all(fine)
    assert min(statuses[status] for status in (0, 1, 3)) > 15


def test_a_planned_check_with_no_result_is_no_pass():
    report = gate.run(PATTERNS, runtimes="ort-cpu", routes=ROUTES, dtypes="float32")
    assert report.exit_status == 0
    shortened = replace(report, results=report.results[1:])
    assert shortened.verdict() == (1, "1 checks were planned and have no result")
