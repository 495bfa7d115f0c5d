"""A right graph on a wrong runtime: the runtime is blamed, and the graph is not."""

from types import SimpleNamespace

import model_toys as toys
import onnx
import onnxruntime
import pytest
from model_verdicts import assert_fails, causes

from attncheck.conformance.model import check
from attncheck.conformance.processes.child import WorkerDied
from attncheck.runners.base import Fallback, Refused, Unsupported


def plug(monkeypatch, load):
    """`load` takes a path and gives the function that runs it."""
    runner = SimpleNamespace(load=lambda path, dtype: SimpleNamespace(run=load(path), ran=dict))
    monkeypatch.setattr(check, "opener", lambda name: runner)


def test_a_wrong_result_is_traced_to_its_site(judge, path, monkeypatch):
    def load(file):
        model = onnx.load(file)
        softmax = [node for node in model.graph.node if node.op_type == "Softmax"][1]
        softmax.op_type = "Hardmax"
        session = onnxruntime.InferenceSession(model.SerializeToString())
        names = [output.name for output in model.graph.output]
        return lambda feed: dict(zip(names, session.run(names, feed), strict=True))

    plug(monkeypatch, load)
    assert_fails(judge(toys.encoder(path)), "runtime-differs", "site 2 of 3")


@pytest.mark.parametrize(
    ("error", "found"),
    [
        (Refused, {"refused"}),
        (Fallback, {"fallback"}),
        (WorkerDied, {"crash"}),
        (Unsupported, set()),
    ],
)
def test_a_runtime_that_gives_nothing_never_passes(judge, path, monkeypatch, error, found):
    def run(feed):
        raise error("its own words")

    plug(monkeypatch, lambda file: run)
    report = judge(toys.encoder(path))
    assert causes(report) == found
    assert report.exit_status == 1
    assert all("its own words" in f"{r.diagnosis} {r.detail}" for r in report.results)


def test_a_wrong_declaration_is_the_graphs_fault(judge, path):
    model = onnx.load(toys.encoder(path))
    model.graph.output[0].type.tensor_type.shape.dim[2].dim_value = 33
    onnx.save(model, path)
    assert_fails(judge(path), "wrong-shape")
