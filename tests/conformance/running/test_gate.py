"""The main job, on real exports and real runtimes."""

import json
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import onnx
import onnxruntime
import pytest
from running import COMMAND, attncheck, results

from attncheck.conformance import gate
from attncheck.conformance.cache import Cache
from attncheck.conformance.plan import graphs
from attncheck.conformance.plan.checks import find
from attncheck.conformance.plan.plans import make_plan
from attncheck.conformance.plan.selection import Selection
from attncheck.conformance.plan.targets import runtime_target
from attncheck.exporters import modules

PLAIN = "core.plain/dynamo/ort-cpu/float32"
QUICK = ("--runtime", "ort-cpu", "--route", "onnx-op+24", "--dtype", "float32")


def test_a_broken_module_turns_the_gate_red(tmp_path, monkeypatch):
    """The module loses its causal flag, is really exported, and is put where the gate looks."""
    check = find("causal.square/dynamo/ort-cpu/float32")
    assert gate.run(check.id, runtimes=["ort-cpu"]).exit_status == 0
    right = modules.sdpa
    monkeypatch.setattr(modules, "sdpa", lambda form, *tensors: right(type(form)(), *tensors))
    monkeypatch.setenv("ATTNCHECK_CACHE", str(tmp_path))
    broken = graphs.registry.build(check.signature)
    Cache(tmp_path).put(graphs._key(check.signature), b"graph " + broken)
    report = gate.run(check.id, runtimes=["ort-cpu"])
    assert report.exit_status == 1
    assert [(r.status, r.cause) for r in report.results] == [("fail", "causal-ignored")]


def test_a_warm_check_imports_nothing_slow(tmp_path):
    attncheck("run", "--runtime", "ort-cpu", "-k", PLAIN)
    for slow in ("torch", "onnx", "ml_dtypes"):
        (tmp_path / f"{slow}.py").write_text(f"raise SystemExit('{slow} was imported')")
    done = attncheck("run", "--runtime", "ort-cpu", "-k", PLAIN, env={"PYTHONPATH": str(tmp_path)})
    assert "(1 pass)" in done.stdout
    assert "\x1b" not in done.stdout


def test_concurrent_runs_share_a_cache_and_rebuild_damaged_entries(tmp_path):
    def run(_=None):
        return attncheck(
            "run", *QUICK, "-k", "cross", env={"ATTNCHECK_CACHE": str(tmp_path)}
        ).stdout

    with ThreadPoolExecutor() as threads:
        (first,) = set(threads.map(run, range(2)))
    entries = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path, data in entries.items():
        path.write_bytes(data[:-5])
    assert run() == first
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == entries
    (tmp_path / "mine.txt").touch()
    attncheck("cache", "--clear", env={"ATTNCHECK_CACHE": str(tmp_path)})
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("--runtime", "ort-cup"), 2, "Did you mean 'ort-cpu'"),
        (("--route", "dynamo-atention"), 2, "Did you mean 'dynamo-attention'"),
        (("-k", "no such case"), 2, "matches no check"),
        (("--shard", "3/2"), 2, "I/N"),
        (("--json", "/proc/none/out.json"), 2, "cannot write"),
        (("--baseline", "a.toml", "--json", "a.toml"), 2, "is an input"),
        (("--runtime", "ort-cpu", "--dtype", "bfloat16"), 1, "nothing was compared"),
    ],
)
def test_exit_statuses(arguments, status, message):
    done = attncheck("run", *arguments, status=status)
    assert message in done.stdout + done.stderr


@pytest.mark.parametrize(
    "name", ["ort-cuda", "ort-tensorrt", "tensorrt", "tensorrt-rtx", "torch-cuda"]
)
def test_a_gpu_runtime_without_a_gpu_exits_3_and_passes_nothing(name, tmp_path):
    hidden, out = {"CUDA_VISIBLE_DEVICES": "-1"}, tmp_path / "out.json"
    done = attncheck(
        "run", "--runtime", name, "-k", "core.plain/", "--json", out, status=3, env=hidden
    )
    assert f"{name} cannot run here: " in done.stdout
    assert {result["status"] for result in results(out).values()} == {"unavailable"}


def test_settings_come_from_the_nearest_pyproject(tmp_path):
    (inner := tmp_path / "a folder é").mkdir()
    table = (
        '[tool.attncheck]\r\nruntimes = ["ort-cpu"]\r\nroutes = ["onnx-op+24"]\r\nstrict = true\r\n'
    )
    (tmp_path / "pyproject.toml").write_text(table, encoding="utf-8-sig")
    assert "--strict does not" in attncheck("run", "-k", "mask.short", status=1, cwd=inner).stdout
    (tmp_path / "pyproject.toml").write_text(table.replace("strict", "stric"))
    assert "Did you mean 'strict'" in attncheck("run", status=2, cwd=inner).stderr


def test_shards_split_the_checks_and_share_no_export():
    target = runtime_target("ort-cpu")
    whole, *shards = (
        make_plan(Selection(shard=shard), [target]).checks[target]
        for shard in ((1, 1), (1, 3), (2, 3), (3, 3))
    )
    assert sorted(c.id for shard in shards for c in shard) == sorted(c.id for c in whole)
    exports = [{check.signature for check in shard} for shard in shards]
    assert sum(map(len, exports)) == len(set().union(*exports))


def test_merged_shards_give_the_serial_verdicts(tmp_path):
    files = [tmp_path / f"{name}.json" for name in ("1", "2", "whole", "merged")]
    for index in (1, 2):
        attncheck("run", *QUICK, "--shard", f"{index}/2", "--json", files[index - 1])
    attncheck("run", *QUICK, "-j", "1", "--json", files[2])
    attncheck("report", *files[:2], "--json", files[3])
    assert results(files[3]) == results(files[2])
    assert "shard 2/2 is missing" in attncheck("report", files[0], status=2).stderr


def test_an_exported_folder_serves_other_harnesses_and_runs_without_torch(tmp_path):
    folder = tmp_path / "for é others"
    attncheck("export", "-o", folder, "-k", "causal.square/dynamo/")
    index = json.loads((folder / "index.json").read_text())
    test = folder / next(test["folder"] for test in index["tests"] if test["dtype"] == "float16")

    def load(kind):
        tensors = map(onnx.load_tensor, sorted(test.glob(f"test_data_set_0/{kind}_*.pb")))
        return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}

    (got,) = onnxruntime.InferenceSession(test / "model.onnx").run(None, load("input"))
    assert (abs(got.astype(float) - load("output")["out"]) <= load("bound")["out"]).all()
    assert load("bound")["out"].max() < 0.05

    (tmp_path / "torch.py").write_text("raise ImportError")
    bare = {"PYTHONPATH": str(tmp_path), "ATTNCHECK_CACHE": str(tmp_path / "empty")}
    run = ("run", "--from", folder, "--runtime", "ort-cpu")
    assert "(4 pass, 2 unsupported)" in attncheck(*run, env=bare).stdout
    (test / "test_data_set_0" / "output_0.pb").write_bytes(b"")
    assert "edited since the export" in attncheck(*run, status=2).stderr
    assert "not an empty folder" in attncheck("export", "-o", folder, status=2).stderr


def test_a_full_disk_is_named_and_keeps_the_summary():
    done = attncheck("run", *QUICK, "-k", "cross", "--json", "/dev/full", status=2)
    assert "PASSED" in done.stdout
    assert "/dev/full: No space left" in done.stderr


def test_a_run_needs_no_terminal_and_no_home(tmp_path):
    command = shlex.join([COMMAND, "run", *QUICK, "-k", "cross", "--junit", "a.xml"])
    script = f"unset ATTNCHECK_CACHE XDG_CACHE_HOME; HOME=/proc/none {command} <&- >&- 2>&-"
    assert subprocess.run(script, shell=True, cwd=tmp_path).returncode == 0
    assert 'failures="0"' in (tmp_path / "a.xml").read_text()


def test_text_that_the_terminal_cannot_encode_is_escaped(tmp_path):
    done = attncheck("cache", env={"PYTHONIOENCODING": "ascii", "ATTNCHECK_CACHE": "/é"})
    assert done.stdout.startswith("/\\xe9: 0 entries")
