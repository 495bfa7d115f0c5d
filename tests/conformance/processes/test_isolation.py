import os
import signal
import subprocess
import time

import plugged
import psutil
import pytest
from running import COMMAND, attncheck, results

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


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process(tmp_path, how):
    out, env = tmp_path / "out.json", os.environ | plugged.install(tmp_path, "hang")
    run = subprocess.Popen(
        [COMMAND, *SELECTION, "-j", "1", "--json", out],
        env=env,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (tmp_path / "hanging").exists():
        assert run.poll() is None
        time.sleep(0.05)
    children = psutil.Process(run.pid).children(recursive=True)
    assert children
    run.send_signal(how)
    status = run.wait(30)
    _, left = psutil.wait_procs(children, timeout=3)
    assert [child for child in left if child.status() != psutil.STATUS_ZOMBIE] == []
    if how == signal.SIGINT:
        assert status == 130
        assert [result["status"] for result in results(out).values()] == ["pass", "pass"]
