"""A right graph on a wrong runtime: the runtime is blamed, and the graph is not."""

import itertools
from types import SimpleNamespace

import model_toys as toys
import onnx
import onnxruntime
import pytest
from model_verdicts import assert_fails, causes, not_tested, scenarios

from attncheck.conformance.model import one_file
from attncheck.conformance.processes.child import WorkerDied
from attncheck.runners.base import Fallback, Refused, Unavailable, Unsupported


def plug(monkeypatch, load):
    """`load` takes a path and gives the function that runs it."""
    runner = SimpleNamespace(load=lambda path, dtype: SimpleNamespace(run=load(path), ran=dict))
    monkeypatch.setattr(one_file, "opener", lambda name: runner)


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


def faithful(file, change=lambda call, feed, outputs: None):
    session, calls = onnxruntime.InferenceSession(file), itertools.count(1)
    names = [output.name for output in session.get_outputs()]

    def run(feed):
        outputs = dict(zip(names, session.run(names, feed), strict=True))
        change(next(calls), feed, outputs)
        return outputs

    return run


@pytest.mark.parametrize("named", [["ort-cpu"], []])
def test_a_runtime_that_vanishes_in_mid_run(judge, path, monkeypatch, named):
    def vanish(call, feed, outputs):
        if call > 3:
            raise Unavailable("the device is lost")

    plug(monkeypatch, lambda file: faithful(file, vanish))
    report = judge(toys.encoder(path), named)
    assert report.exit_status == 3
    assert "the device is lost" in report.verdict().reason


def test_a_runtime_that_declines_what_an_option_names(judge, path, monkeypatch):
    def decline(call, feed, outputs):
        if not feed["attention_mask"][:, 0].all():
            raise Unsupported("right padding only")

    plug(monkeypatch, lambda file: faithful(file, decline))
    report = judge(toys.encoder(path))
    assert report.exit_status == 0
    assert "all of left padding" in not_tested(report)
    assert judge(path, padding=["right", "left"]).verdict() == (
        1,
        "nothing was compared for the left padding checks on ort-cpu",
    )


def test_a_pooler_does_not_excuse_a_runtimes_leak(judge, path, monkeypatch):
    def leak(call, feed, outputs):
        if not feed["attention_mask"][:, 0].all():
            outputs["out"] += feed["input_ids"][:, :1, None] / 1000

    plug(monkeypatch, lambda file: faithful(file, leak))
    report = judge(toys.pooling(path), padding=["left"])
    assert "left padding" in scenarios(report, "fail")
    assert causes(report) == {"runtime-differs"}


def test_a_wrong_declaration_is_the_graphs_fault(judge, path):
    model = onnx.load(toys.encoder(path))
    model.graph.output[0].type.tensor_type.shape.dim[2].dim_value = 33
    onnx.save(model, path)
    assert_fails(judge(path), "wrong-shape")
