"""What is named on the command line or in the settings is compared, or the command fails."""

import shlex

import plugged
import pytest
from running import attncheck, refused, results

ROUTES = ("--route", "onnx-op+24", "--route", "onnx-op+25")
FEW = ("--runtime", "ort-cpu", "--route", "onnx-op+24", "--dtype", "float32")


@pytest.mark.parametrize("named", [("--runtime", "moody"), ()])
def test_a_runtime_that_vanishes_in_mid_run(tmp_path, named):
    chosen = ("-k", "cross.*/onnx-op+25/moody/")
    done = attncheck("run", *named, *chosen, status=3, env=plugged.install(tmp_path, "vanish"))
    assert "moody became unavailable for 1 checks: not this length" in done.stdout


@pytest.mark.parametrize("command", [("run",), ("run", "--shard", "1/2"), ("fuzz", "--seconds", 1)])
def test_a_named_dtype_that_is_not_compared_beside_one_that_is(tmp_path, command):
    chosen = (*FEW, "--dtype", "bfloat16", "-k", "c*.*e/")
    if command[0] == "fuzz":
        chosen = (*chosen[:-1], "core.plain/")
    done = attncheck(*command, *chosen, status=1, cwd=tmp_path)
    assert "FAILED: nothing was compared by route onnx-op+24 in bfloat16 on ort-cpu" in done.stdout


def test_a_name_that_selects_nothing(tmp_path):
    assert "no check by route onnx-op+24" in refused("run", *ROUTES, "-k", "window.symmetric/")
    assert "no check for -k cuasal" in refused("run", *FEW, "-k", "cross", "-k", "cuasal")
    assert "no check by route direct" in refused(
        "export", "-o", tmp_path, *ROUTES, "--route", "direct"
    )
    attncheck("export", "-o", tmp_path, "-k", "core.plain/onnx-op+24/")
    assert "holds no selected check by route onnx-op+25" in refused(
        "run", "--from", tmp_path, *ROUTES
    )


def test_a_second_k_adds_to_the_first(tmp_path):
    attncheck("run", *FEW, "-k", "core.plain/", "-k", "cross", "--json", out := tmp_path / "a.json")
    assert {"core", "cross"} <= {result["tags"][0] for result in results(out).values()}


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "--baseline", "a", "--baseline=b"),
        ("run", "--json", "a", "--json", "b"),
        ("kernel", "a.py:f", "--device", "cuda", "--device", "cpu"),
        ("model", "m.onnx", "--against", "a", "--against", "b"),
        ("model", "m.onnx", "--causal", "--no-causal"),
        ("model", "m.onnx", "--size", "n=3", "--size", "n=4"),
        ("golden", "verify", "--dir", "a", "--dir", "b"),
    ],
)
def test_no_other_option_is_replaced_by_its_repeat(arguments):
    assert "is given 2 times" in refused(*arguments)


def test_a_rerun_command_can_pass_whatever_the_settings_name(tmp_path):
    table = 'runtimes = ["ort-cuda"]\nroutes = ["safe", "dynamo"]\ndtypes = ["bfloat16", "tf32"]'
    (tmp_path / "pyproject.toml").write_text(f"[tool.attncheck]\n{table}")
    chosen = ("--runtime", "moody", "--route", "onnx-op+25", "--dtype", "float32", "-k", "cross")
    broken = plugged.install(tmp_path, "1.5")
    attncheck("run", *chosen, "--json", "a.json", status=1, env=broken, cwd=tmp_path)
    (rerun,) = (r["rerun"] for r in results(tmp_path / "a.json").values() if r["rerun"])
    attncheck(*shlex.split(rerun)[1:], status=1, env=broken, cwd=tmp_path)
    attncheck(*shlex.split(rerun)[1:], env=plugged.install(tmp_path), cwd=tmp_path)


def test_the_names_of_the_settings_are_owed_unless_k_leaves_them_out(tmp_path):
    table = 'runtimes = ["ort-cpu", "tensorrt"]\nroutes = ["onnx-op+24", "onnx-op+25"]'
    (tmp_path / "pyproject.toml").write_text(f"[tool.attncheck]\n{table}")
    attncheck("run", "-k", "core.plain/onnx-op+24/ort-cpu/float32", cwd=tmp_path)
    attncheck(
        "run", "-k", "core.plain/", status=3, cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": "-1"}
    )


def test_a_package_s_own_pyproject_does_not_hide_the_repository_s(tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "pyproject.toml").write_text('[project]\nname = "inner"\n[tool.ruff]\n')
    (tmp_path / "pyproject.toml").write_text("[tool.attncheck]\nstrict = true\n")
    done = attncheck("run", *FEW, "-k", "mask.short", "-k", "cross", status=1, cwd=package)
    assert "--strict does not accept" in done.stdout
