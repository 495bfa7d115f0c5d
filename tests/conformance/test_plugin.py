"""The gate under pytest."""

import os
import subprocess
import sys

import plugged
import pytest

from attncheck.conformance import gate

QUICK = ("--runtime", "ort-cpu", "--route", "onnx-op+24", "--dtype", "float32")


def pytest_run(*arguments, cwd, env=None):
    command = [sys.executable, "-m", "pytest", "-q", "--pyargs", "attncheck.conformance"]
    env = os.environ | (env or {})
    return subprocess.run([*command, *arguments], capture_output=True, text=True, cwd=cwd, env=env)


@pytest.mark.parametrize("spread", [(), ("-n", "2")])
def test_pytest_gives_the_verdicts_of_the_command(tmp_path, spread):
    counts = gate.run(runtimes=["ort-cpu"], routes=["onnx-op+24"], dtypes=["float32"]).counts()
    options = [word.replace("--", "--attn-") for word in QUICK]
    done = pytest_run(*options, *spread, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert f"{counts['pass']} passed, {counts['known']} xfailed" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("ort-cpu", "--attn-strict", "-k", "mask.short-bool"), 1, "total_sequence_length"),
        (("ort-cpu", "--attn-dtype", "bfloat16", "-k", "core.plain"), 1, "nothing was compared"),
        (("tensorrt",), 3, "tensorrt cannot run here"),
        (("ort-cup",), 2, "Did you mean 'ort-cpu'"),
    ],
)
def test_pytest_exit_statuses(tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    done = pytest_run("--attn-route", "onnx-op+24", "--attn-runtime", *arguments, cwd=tmp_path)
    assert (done.returncode, message in done.stdout) == (status, True), done.stdout


def test_the_plugin_imports_nothing_heavy():
    code = "import sys, attncheck.conformance.plugin; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("spread", [(), ("-n", "2")])
def test_a_runtime_that_skips_everything_fails_beside_one_that_passes(tmp_path, spread):
    both = ("--attn-runtime", "ort-cpu", "--attn-runtime", "onnx-reference")
    chosen = ("--attn-route", "onnx-op+24", "--attn-dtype", "bfloat16", "-k", "core.plain")
    done = pytest_run(*both, *chosen, *spread, cwd=tmp_path)
    assert (done.returncode, "nothing was compared on ort-cpu" in done.stdout) == (1, True), done


def test_a_runtime_that_vanishes_ends_with_3(tmp_path):
    chosen = ("--attn-runtime", "moody", "--attn-route", "onnx-op+25", "-k", "cross")
    done = pytest_run(*chosen, cwd=tmp_path, env=plugged.install(tmp_path, "vanish"))
    assert (done.returncode, "became unavailable" in done.stdout) == (3, True), done


def test_k_may_leave_out_the_names_of_the_settings_but_not_those_that_were_typed(tmp_path):
    table = 'runtimes = ["ort-cpu", "tensorrt"]\nroutes = ["onnx-op+24", "onnx-op+25"]'
    (tmp_path / "pyproject.toml").write_text(f"[tool.attncheck]\n{table}")
    one = ("-k", "core.plain/onnx-op+24/ort-cpu/float32")
    done = pytest_run(*one, cwd=tmp_path)
    assert (done.returncode, "Not tested: what pytest deselected" in done.stdout) == (0, True), done
    done = pytest_run(*one, "--attn-dtype", "float32", "--attn-dtype", "float16", cwd=tmp_path)
    assert (done.returncode, "nothing was compared in float16" in done.stdout) == (1, True), done


def test_asking_for_a_runtime_without_collecting_the_suite_is_no_pass(tmp_path):
    (tmp_path / "test_mine.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
    command = [sys.executable, "-m", "pytest", "--attn-runtime", "ort-cpu"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 1
    assert subprocess.run(command[:3], cwd=tmp_path, capture_output=True).returncode == 0


def test_a_stale_entry_fails_a_strict_run(tmp_path):
    entry = 'cause = "crash"\nreason = "old"\ncases = ["core.plain"]\nroutes = ["onnx-op+24"]'
    place = 'runtimes = ["ort-cpu*"]\ndtypes = ["float32"]'
    (tmp_path / "team.toml").write_text(f"format = 1\n[[known]]\n{entry}\n{place}")
    chosen = [word.replace("--", "--attn-") for word in (*QUICK, "--baseline", "team.toml")]
    done = pytest_run(*chosen, "--attn-strict", "-k", "core.plain", cwd=tmp_path)
    assert (done.returncode, "Stale baseline entry" in done.stdout) == (1, True), done


def test_a_second_baseline_is_refused(tmp_path):
    done = pytest_run("--attn-baseline", "a.toml", "--attn-baseline", "b.toml", cwd=tmp_path)
    assert (done.returncode, "given twice" in done.stderr) == (4, True), done
