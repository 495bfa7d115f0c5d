"""What is too large or malformed gets one line and status 2, under caps on memory and time."""

import io
import zipfile

import model_toys as toys
import numpy as np
import pytest
from running import refused


@pytest.fixture
def healthy(path):
    return toys.attention(path)


def check(*arguments):
    return refused("model", *arguments, "--runtime", "ort-cpu")


def test_a_length_whose_scores_would_not_fit(healthy):
    assert "the limit is 134,217,728" in check(healthy, "--size", "n=16384")


def test_own_inputs_of_such_a_length(healthy):
    np.savez_compressed(given := healthy.with_name("x.npz"), x=np.zeros((1, 20_000, 8), np.float32))
    assert "the limit is 134,217,728" in check(healthy, "--inputs", given)


def test_a_graph_that_makes_a_huge_tensor_from_small_inputs(path):
    before = """shape = Constant<value_ints = [100000, 100000]>() wide = ConstantOfShape(shape)
        total = ReduceSum<keepdims = 0>(wide) q = Add(x, total)"""
    assert "10,000,000,000 elements" in check(toys.attention(path, before=before))


def test_compressed_zeros(healthy):
    np.savez_compressed(given := healthy.with_name("x.npz"), x=np.zeros((1, 2**23, 8), np.float32))
    assert "over 128 MiB" in check(healthy, "--inputs", given)


def claiming_a_terabyte(data):
    header, archive = io.BytesIO(), io.BytesIO()
    claim = {"descr": "<f4", "fortran_order": False, "shape": (2**38,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("x.npy", header.getvalue())
    return archive.getvalue()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-30],
        lambda data: data[:60] + bytes(40) + data[100:],
        lambda data: data[:200] + b"\xff" * 40 + data[240:],
        claiming_a_terabyte,
    ],
)
def test_a_damaged_npz(healthy, damage):
    given = healthy.with_name("x.npz")
    np.savez_compressed(given, x=np.random.default_rng(0).normal(size=(2, 5, 8)))
    given.write_bytes(damage(given.read_bytes()))
    assert "is damaged" in check(healthy, "--inputs", given)


def test_a_device_as_a_file(healthy):
    assert "not a file" in check(healthy, "--inputs", "/dev/zero")
    assert "not a file" in check("/dev/zero")


@pytest.mark.parametrize(
    ("innermost", "message"), [("Relu", "more than 500,000 nodes"), ("own.F30", "calls itself")]
)
def test_functions_that_never_end(path, innermost, message):
    imports = 'opset_import: ["": 20, "own": 1]'
    callees = [innermost, *(f"own.F{index}" for index in range(30))]
    functions = "".join(
        f'<domain: "own", {imports}> F{index} (x) => (y) {{ t = {callee}(x) y = {callee}(t) }}'
        for index, callee in enumerate(callees)
    )
    main = "g (float[4] x) => (float[4] y) { y = own.F30(x) }"
    assert message in check(toys.from_text(path, f"<ir_version: 10, {imports}> {main} {functions}"))


@pytest.mark.parametrize("option", ["--json", "--save"])
def test_a_loop_of_links_as_an_output(healthy, option):
    (loop := healthy.with_name("loop")).symlink_to("loop")
    assert "cannot write" in check(healthy, option, loop)
