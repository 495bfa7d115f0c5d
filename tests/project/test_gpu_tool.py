"""What `make gpu` runs, with runtimes that need no GPU in place of those that do."""

import importlib.util
import json

import pytest
from running import ROOT

from attncheck.conformance.reports.merge import merge


@pytest.fixture
def tool():
    found = importlib.util.spec_from_file_location("gpu", ROOT / "tools/gpu.py")
    module = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module


def test_the_runtimes_that_work_decide_and_the_rest_are_named(tool, tmp_path):
    tool.ORDER = ("tensorrt", "torch-cpu")
    tool.run_one = lambda name, graphs: tool.gate.run("cross", runtimes=name)
    results = tmp_path / "gpu.json"
    assert tool.main(results, None, tmp_path) == 0
    verdict = json.loads(results.read_text())["verdict"]
    assert any(gap.startswith("tensorrt, which cannot run here") for gap in verdict["not_tested"])


def test_a_run_that_dies_leaves_results_that_are_no_pass(tool, tmp_path):
    def run_one(name, graphs):
        if name == "ort-cpu":
            raise SystemExit
        return tool.gate.run("cross", runtimes=name)

    tool.ORDER, tool.run_one = ("torch-cpu", "ort-cpu"), run_one
    with pytest.raises(SystemExit):
        tool.main(results := tmp_path / "gpu.json", None, tmp_path)
    report = merge([results])
    assert report.counts()["pass"] > 10
    assert report.exit_status == 130
    assert "ort-cpu, which was not reached" in report.not_tested
