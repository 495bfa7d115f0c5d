"""Faults that live on one path of a kernel, or in one layout of its operands."""

import shlex
import subprocess
import sys

import pytest
import torch
from honest import KERNELS, wide
from running import attncheck, refused, results

from attncheck.conformance.kernel import check_kernel

SOURCE = """
import os
from torch.nn.functional import scaled_dot_product_attention as sdpa

IS_CURED = "CURED" in os.environ

def one_path(q, k, v, scale=None, **options):
    forgets = q.shape[3] in (64, 96) and k.shape[2] > 100 and not IS_CURED
    return sdpa(q, k, v, scale=None if forgets else scale, **options)

def dense_values(q, k, v, **options):
    if not IS_CURED:
        v = v.as_strided(v.shape, (*v.stride()[:3], min(v.stride(3), 1)))
    return sdpa(q, k, v, **options)

def tidy(q, k, v, **options):
    out = sdpa(q.double(), k.double(), v.double(), **options).to(q.dtype)
    return out if IS_CURED else out.nan_to_num(0)
"""
SOME = "sweep.d64-q?-k[16]??-"


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "it's é.py").write_text(SOURCE)
    return path


def failures(kernel, pattern, dtypes="float32", **options):
    report = check_kernel(kernel, pattern=pattern, dtypes=dtypes, **options)
    assert any(result.compared for result in report.results)
    return [result for result in report.results if result.failed]


@pytest.mark.parametrize("name", ["narrow", "flash-64-base2", "flash-32-split-keys"])
def test_correct_kernels_raise_no_alarm(name):
    assert failures(KERNELS[name], "sweep.d72-q?-", ["float16", "bfloat16"], grad=True) == []


def test_a_failure_has_its_region_and_its_rerun_the_same_cause(file, tmp_path):
    chosen = ("--dtype", "float32", "-k", SOME, "--json", out := tmp_path / "out.json")
    said = attncheck("kernel", f"{file}:one_path", *chosen, status=1).stdout
    assert "only with a head size of 64 or 96, 127 or more keys, and a given scale" in said
    failure = next(result for result in results(out).values() if result["status"] == "fail")
    assert failure["cause"] == "custom-scale-ignored"
    assert (
        "[custom-scale-ignored]" in attncheck(*shlex.split(failure["rerun"])[1:], status=1).stdout
    )


def test_a_kernels_failures_can_be_accepted(file, tmp_path):
    baseline = ("--baseline", tmp_path / "baseline.toml")
    run = ("kernel", f"{file}:one_path", "--dtype", "float32", "-k", SOME, *baseline)
    attncheck(*run, "--accept", "ticket 7")
    assert "known" in attncheck(*run).stdout
    attncheck(*run, "--strict", status=1)


@pytest.mark.parametrize(
    ("function", "pattern", "cause"),
    [
        ("one_path", SOME, "custom-scale-ignored"),
        ("dense_values", "sweep.d64-q?-k[136]?-", "layout"),
        ("tidy", "nan-query-tiles", "nan-query-lost"),
    ],
)
def test_a_reproducer_fails_until_the_kernel_is_cured(file, tmp_path, function, pattern, cause):
    kernel, folder = f"{file}:{function}", tmp_path / "repro"
    failure = failures(kernel, pattern, jobs=1)[0]
    assert "--kernel" in refused("repro", failure.id, "-o", folder)
    assert cause in attncheck("repro", failure.id, "--kernel", kernel, "-o", folder).stdout
    script = [sys.executable, folder / "repro.py"]
    assert b"wrong" in subprocess.run(script, capture_output=True).stderr
    assert subprocess.run(script, env={"CURED": "1"}).returncode == 0


@pytest.mark.parametrize("operand", ["q", "k", "v", "attn_mask"])
def test_each_operand_is_tried_as_a_view(operand):
    def ignores_offset(q, k, v, **options):
        given = {"q": q, "k": k, "v": v} | options
        if (x := given.get(operand)) is not None:
            given[operand] = x.as_strided(x.shape, x.stride(), 0)
        return wide(**given)

    found = failures(ignores_offset, "sweep.d[46]?-q?-k[136]*-[hbp]")
    assert {result.cause for result in found} == {"layout"}
    assert all(f"{operand.removeprefix('attn_')}:" in result.ran["layout"] for result in found)


def test_values_that_a_stride_of_0_needs_are_not_blamed_on_the_layout():
    def dislikes_equal_heads(q, k, v, **options):
        return wide(q, k, v, **options) + torch.equal(q[:, 0], q[:, 1])

    assert {r.cause for r in failures(dislikes_equal_heads, "sweep.d*-q?-k33-")} == {"wrong-values"}


def test_a_stride_past_31_bits():
    def wraps(q, k, v):
        return wide(q, k[:1].expand_as(k) if k.stride(0) >= 2**31 else k, v)

    assert failures(wide, "property.far-strides/", "float16") == []
    (found,) = failures(wraps, "property.far-strides/", "float16")
    assert found.ran["layout"] == "k:far"


def test_a_key_index_of_16_bits():
    def wraps(q, k, v, **options):
        return wide(q, k, v[:, :, torch.arange(v.shape[2]) % 2**16], **options)

    assert failures(wraps, "-k65601-h1x1", "bfloat16")


def test_hard_inputs_move_to_the_shapes_that_a_kernel_takes():
    def picky(q, k, v, **options):
        if q.shape[3] != 128 or k.shape[2] % 64:
            raise NotImplementedError
        return wide(q, k, v, **options) + (options.get("scale") == 0)

    report = check_kernel(picky, pattern="core.scale", dtypes="float32")
    (failure,) = (result for result in report.results if result.failed)
    assert failure.case == "core.scale-zero@d128-q7-k64-h3x3-b2"
    assert "takes only head sizes of 128, keys in multiples of 64" in report.context.remarks[0]


def test_a_bias_without_a_gradient():
    def detaches(q, k, v, attn_mask=None, **options):
        return wide(q, k, v, attn_mask=attn_mask.detach(), **options) + 0 * attn_mask.exp().sum()

    found = failures(detaches, "grad.bias-alone", grad=True)
    assert {result.cause for result in found} == {"backward-no-bias-gradient"}
