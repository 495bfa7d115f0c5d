"""Whatever cannot be judged is refused in one line, and never passes."""

import model_toys as toys
import numpy as np
import onnx
import pytest
from model_verdicts import assert_fails, remarks

from attncheck.conformance.errors import UsageError


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return toys.encoder(tmp_path_factory.mktemp("healthy") / "model.onnx")


def assert_refused(judge, message, file, **options):
    with pytest.raises(UsageError, match=message) as caught:
        judge(file, **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:2], "truncated"),
        (lambda data: b"", "is empty"),
        (lambda data: b"<html>Not found</html>", "not an ONNX model"),
        (lambda data: b"PK\x03\x04" + data, "not an ONNX model"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_damaged_file(judge, healthy, path, damage, message):
    path.write_bytes(damage(healthy.read_bytes()))
    assert_refused(judge, message, path)
    assert_refused(judge, message, healthy, against=path)


def test_no_file(judge, path):
    assert_refused(judge, "does not exist", path)
    assert_refused(judge, "holds no .onnx file", path.parent)


def test_damaged_external_data(judge, healthy, path):
    onnx.save(onnx.load(healthy), path, save_as_external_data=True, location="weights")
    weights = path.with_name("weights")
    weights.write_bytes(weights.read_bytes()[:-8])
    assert_refused(judge, "weights, the external data of model.onnx, is truncated", path)
    weights.unlink()
    assert_refused(judge, "weights, which is missing", path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runtimes": ["ort-cpus"]}, "ort-cpus"),
        ({"runtimes": ["torch-cpu"]}, "does not run ONNX"),
        ({"padding": ["middle"]}, "middle"),
        ({"roles": {"nothing": "mask"}}, "nothing"),
        ({"roles": {"attention_mask": "veil"}}, "veil"),
        ({"sizes": {"width": 3}}, "width"),
        ({"sizes": {"sequence": 0}}, "between 1 and"),
        ({"inputs": {"nothing": np.zeros(1)}}, "nothing"),
        ({"inputs": {"input_ids": np.zeros(3, int)}}, "input_ids"),
        ({"inputs": {"input_ids": np.full((2, 3), 100)}}, "outside 0 to 99"),
        ({"inputs": {"input_ids": np.zeros((0, 3), int)}}, "is empty"),
        ({"inputs": {"input_ids": np.zeros((2, 0), int)}}, "is empty"),
        ({"inputs": {"input_ids": [[1.5, 2]]}}, "int64, its type, cannot hold"),
        ({"inputs": {"input_ids": [["a", "b"]]}}, "not real numbers"),
        ({"inputs": {"input_ids": [[1, 2], [3]]}}, "differ in length"),
        ({"inputs": {"input_ids": np.ones((1, 81), int)}}, "does not run on --inputs: Gather"),
        ({"inputs": {"input_ids": [[1]] * 2, "attention_mask": [[1]] * 3}}, "a batch of 2"),
        ({"inputs": {"input_ids": [[1, 2, 3]], "attention_mask": [[1, 1]]}}, "2 tokens of 3"),
        ({"timeout": float("nan")}, "number of seconds"),
        ({"inputs": "absent.npz"}, "does not exist"),
        ({"inputs": __file__}, "not an .npz file"),
    ],
)
def test_a_bad_option(judge, healthy, options, message):
    assert_refused(judge, message, healthy, **options)


def test_a_model_with_no_attention_is_not_a_pass(judge, path):
    text = """<ir_version: 10, opset_import: ["": 20]>
        g (float[n, 4] x) => (float[n, 4] y) { y = Softmax(x) }"""
    report = judge(toys.from_text(path, text))
    assert_fails(report, "no-attention")
    assert "Not recognised as attention: Softmax" in remarks(report)
