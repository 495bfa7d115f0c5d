"""Functions with the signatures of flash-attn."""

import subprocess
import sys

import pytest
import torch
from flash_like import STYLES, Flash
from running import ROOT, attncheck, refused

from attncheck.conformance.kernel import check_kernel

FUNCTIONS = {"func": "flash", "varlen": "flash-varlen", "kvcache": "flash-kvcache"}
SOME = ["cache.", "causal.", "sinks.", "lse.", "position.", "window.", "sweep.d40-q?-k[136]"]
OWN = {"func": [], "varlen": ["ragged.", "paged."], "kvcache": ["paged."]}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_correct_function_passes_by_the_convention_that_its_signature_shows(name, style):
    function = getattr(Flash(style), name)
    report = check_kernel(function, pattern=SOME + OWN[name], grad=name != "kvcache")
    assert [(r.id, r.cause, r.detail) for r in report.results if r.status != "pass"] == []
    assert {result.route for result in report.results} == {FUNCTIONS[name]}


@pytest.mark.parametrize(
    ("name", "fault", "pattern", "cause"),
    [
        ("func", "top-left", "causal.ends", "causal-top-left"),
        ("func", "window-exclusive", "cache.window", "window-off-by-one"),
        ("func", "sinks-scaled", "sinks.causal", "sinks-scaled"),
        ("varlen", "lse-base-2", "ragged.lse", "lse-in-base-2"),
        ("varlen", "leak", "ragged.prompts", "ragged-leak"),
        ("varlen", "longest-diagonal", "ragged.prefill", "ragged-longest-diagonal"),
        ("kvcache", "not-written", "paged.chunk", "cache-miswritten"),
        ("kvcache", "adjacent-pages", "paged.read-only", "pages-taken-as-adjacent"),
    ],
)
def test_mistakes_are_named(name, fault, pattern, cause):
    report = check_kernel(getattr(Flash(fault=fault), name), pattern=pattern, dtypes="float16")
    assert {result.cause for result in report.results if result.failed} == {cause}


def test_a_keyword_that_the_signature_lacks_is_not_offered_and_is_named_as_not_tested():
    def plain(q, k, v, softmax_scale=None, causal=False, **others):
        assert not others
        return Flash().func(q, k, v, softmax_scale=softmax_scale, causal=causal)

    report = check_kernel(plain, pattern=["cache.", "sweep.d40-q?-k[136]"], dtypes="float16")
    assert report.exit_status == 0
    assert any("alibi, lse, softcap, window on plain" in gap for gap in report.not_tested)


def test_call_names_the_convention_of_a_wrapper():
    def wrapper(*tensors, **options):
        return Flash().varlen(*tensors, **options)

    assert check_kernel(wrapper, call="flash-varlen", pattern="ragged.causal").exit_status == 0
    assert "Did you mean 'flash'" in refused("kernel", "os:getcwd", "--call", "flsh")


def test_only_what_flash_attn_refuses_may_raise():
    def strict(q, k, v, softmax_scale=None, causal=False):
        if q.dtype != torch.float16:
            raise RuntimeError("only float16")
        return Flash().func(q, k, v)

    report = check_kernel(strict, pattern="core.plain/")
    assert [result.status for result in report.results] == ["unsupported", "pass", "error"]


def test_a_result_by_head_is_the_wrong_shape():
    def by_head(q, k, v, softmax_scale=None, causal=False):
        return Flash().func(q, k, v).transpose(1, 2)

    (result,) = check_kernel(by_head, pattern="core.plain/", dtypes="float16").results
    assert result.cause == "wrong-shape"


def test_a_reproducer_fails_until_the_function_is_cured(tmp_path):
    source = f"import sys; sys.path.append({str(ROOT / 'tests/support')!r})\n"
    source += "from flash_like import Flash\nf = Flash(fault={!r}).varlen\n"
    (file := tmp_path / "mine.py").write_text(source.format("lse-base-2"))
    folder = tmp_path / "repro"
    attncheck("repro", "ragged.lse/flash-varlen/f/bfloat16", "--kernel", f"{file}:f", "-o", folder)
    script = [sys.executable, folder / "repro.py"]
    assert b"lse[" in subprocess.run(script, capture_output=True).stderr
    file.write_text(source.format(""))
    assert subprocess.run(script).returncode == 0
