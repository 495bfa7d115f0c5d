import signal

import plugged
import pytest
from running import attncheck, cancelled, results

from attncheck.conformance.processes.worker import Worker

SELECTION = (
    "run",
    "--runtime",
    "moody",
    "--route",
    "onnx-op+25",
    "--dtype",
    "float32",
    "-k",
    "cross",
)
VICTIM = "cross.one-query/onnx-op+25/moody/float32"


@pytest.mark.parametrize(
    ("how", "cause"),
    [("SIGSEGV", "crash"), ("SIGABRT", "crash"), ("SIGKILL", "crash"), ("hang", "time-out")],
)
def test_a_death_costs_one_check(tmp_path, how, cause):
    out, limit = tmp_path / "out.json", ("--timeout", 8) * (how == "hang")
    attncheck(*SELECTION, *limit, "--json", out, status=1, env=plugged.install(tmp_path, how))
    found = results(out)
    victim = found.pop(VICTIM)
    assert (victim["status"], victim["cause"]) == ("error", cause)
    assert "last words" in victim["detail"]
    assert len(found) > 5
    assert {result["status"] for result in found.values()} == {"pass"}


def test_endless_output_is_refused(tmp_path):
    (line,) = attncheck(
        *SELECTION, status=2, env=plugged.install(tmp_path, "chatter")
    ).stderr.splitlines()
    assert "more than the limit of 32 MiB" in line


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_cancelled_run_leaves_its_results_and_nothing_else(tmp_path, how):
    out, scratch = tmp_path / "out.json", tmp_path / "scratch"
    scratch.mkdir()
    env = plugged.install(tmp_path, "hang") | {"TMPDIR": str(scratch)}
    status = cancelled([*SELECTION, "-j", "1", "--json", out], how, tmp_path / "hanging", env)
    assert list(scratch.iterdir()) == []
    if how != signal.SIGKILL:
        assert status == 130
        assert [result["status"] for result in results(out).values()] == ["pass", "pass"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_cancelled_export_does_not_block_the_next(tmp_path, how):
    (folder := tmp_path / "tests").mkdir()
    export = ("export", "-o", folder, "--route", "onnx-op+24", "--route", "onnx-op+25")
    cancelled(export, how, folder / ".*partial")
    assert how == signal.SIGKILL or list(folder.iterdir()) == []
    attncheck(*export, "-k", "core.plain/")
    assert list(folder.glob(".*")) == []


def test_an_error_that_cannot_be_pickled_still_arrives():
    with Worker() as worker, pytest.raises(RuntimeError, match="Odd: 1"):
        worker.call(exec, "class Odd(Exception): pass\nraise Odd(1)", {})
