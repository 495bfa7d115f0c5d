import itertools

import pytest
import torch
from honest import wide
from running import attncheck, results

from attncheck.conformance.kernel import check_kernel

SOURCE = """
import ctypes
from torch.nn.functional import scaled_dot_product_attention as sdpa

def good(query, key, value, **options):
    print("chatter")
    return sdpa(query, key, value, **options)

def moody(q, k, v, **options):
    if k.shape[2] == 13:
        ctypes.string_at(0)
    if k.shape[2] == 11:
        raise ValueError("eleven")
    if "attn_mask" in options:
        raise NotImplementedError("no masks")
    return sdpa(q, k, v, **options)
"""


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "my kernels é.py").write_text(SOURCE)
    return path


def test_a_correct_kernel_passes_everything_with_gradients(file, tmp_path):
    attncheck(
        "kernel",
        f"{file}:good",
        "--grad",
        "--dtype",
        "float16",
        "--json",
        out := tmp_path / "out.json",
    )
    found = results(out).values()
    assert {(result["runtime"], result["status"], result["known_as"]) for result in found} == {
        ("good", "pass", None),
        ("good", "known", "torch-cpu-flash-nan-query"),
    }
    assert {"sweep", "grad", "cache", "window", "all-masked"} <= {
        result["tags"][0] for result in found
    }


def test_crashes_exceptions_and_limits_each_get_their_status(file, tmp_path):
    chosen = ("--dtype", "float32", "-k", "cross", "--json", out := tmp_path / "out.json")
    attncheck("kernel", f"{file}:moody", *chosen, status=1)
    found = {r["case"]: (r["status"], r["cause"]) for r in results(out).values()}
    assert found["cross.one-query"] == ("error", "crash")
    assert found["cross.more-keys"] == ("error", "exception")
    assert found["cross.padding"] == ("unsupported", None)
    assert found["cross.speech"] == ("pass", None)


@pytest.mark.parametrize(
    ("name", "message"),
    [("{}:god", "Did you mean 'good'"), ("{}", "FILE.py:FUNC"), ("none.py:f", "no such file")],
)
def test_a_kernel_that_cannot_be_found(file, name, message):
    assert message in attncheck("kernel", name.format(file), status=2).stderr


def test_a_kernel_that_supports_nothing_does_not_pass():
    def nothing(*tensors, **options):
        raise NotImplementedError

    assert check_kernel(nothing, pattern="cross").verdict() == (1, "nothing was compared")


def test_a_wrong_backward_shows_only_with_grad():
    def unscaled(q, k, v, scale=None, **options):
        factor = 1 / (scale or q.shape[-1] ** -0.5)
        if q.requires_grad:
            q.register_hook(lambda gradient: gradient * factor)
        return wide(q, k, v, scale=scale, **options)

    assert check_kernel(unscaled, pattern="causal.").exit_status == 0
    report = check_kernel(unscaled, pattern="grad.causal", grad=True)
    assert {result.cause for result in report.results if result.failed} == {"backward-unscaled"}


def test_properties_catch_what_shows_only_on_a_second_run():
    def mixes_small_batches(q, k, v, **options):
        return wide(q, k, v, **options) + torch.tensor(q.shape[0] == 1)

    report = check_kernel(mixes_small_batches, pattern="property.batch/", dtypes=["float32"])
    assert [result.cause for result in report.results] == ["property-batch"]


def test_a_failure_that_does_not_repeat_still_fails_and_says_so():
    calls = itertools.count()

    def racy(q, k, v, **options):
        out = wide(q, k, v, **options)
        out[0, 0, 3] += next(calls) == 0
        return out

    (result,) = check_kernel(racy, pattern="core.plain/", dtypes=["float32"]).results
    assert (result.status, result.cause) == ("fail", "not-repeatable")


def test_garbage_in_empty_rows_alone_is_called_that():
    def unwritten(q, k, v, attn_mask):
        return wide(q, k, v, attn_mask=attn_mask) + 7 * ~attn_mask.any(-1, keepdim=True)

    report = check_kernel(unwritten, pattern="all-masked.row-bool/", dtypes=["float32"])
    assert [result.cause for result in report.results] == ["empty-rows-not-zero"]


class ForwardOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v):
        return wide(q, k, v)


class DeclinesBackward(ForwardOnly):
    @staticmethod
    def backward(ctx, gradient):
        raise NotImplementedError("inference only")


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (ForwardOnly, "checks failed"),
        (DeclinesBackward, "nothing was compared for the grad checks"),
    ],
)
def test_grad_is_owed_a_backward_pass(function, reason):
    def kernel(q, k, v, **options):
        if options:
            raise NotImplementedError
        return function.apply(q, k, v)

    assert check_kernel(kernel, dtypes="float32", pattern="core.plain").exit_status == 0
    status, why = check_kernel(kernel, dtypes="float32", pattern="plain", grad=True).verdict()
    assert (status, reason in why) == (1, True)


def test_a_slip_that_pytorch_calls_not_implemented_is_no_declared_limit():
    def slips(q, k, v, attn_mask=None, **options):
        if attn_mask is not None:
            attn_mask.softmax(-1)
        return wide(q, k, v, attn_mask=attn_mask, **options)

    report = check_kernel(slips, pattern="cross.padding/", dtypes="float32")
    assert [(result.status, result.cause) for result in report.results] == [("error", "exception")]


def test_a_dtype_is_owed_only_if_it_is_named():
    def only_float32(q, k, v, **options):
        if q.dtype != torch.float32:
            raise NotImplementedError
        return wide(q, k, v, **options)

    report = check_kernel(only_float32, pattern="cross")
    assert report.exit_status == 0
    assert "all of float16, bfloat16" in report.not_tested[0]
    named = check_kernel(only_float32, pattern="cross", dtypes=["float32", "float16"])
    assert named.verdict() == (1, "nothing was compared in float16 on only_float32")
