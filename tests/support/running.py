"""The command line, as users run it."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
COMMAND = str(Path(sys.executable).with_name("attncheck"))


def attncheck(*arguments, status=0, env=None, cwd=None):
    done = subprocess.run(
        [COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
    )
    assert done.returncode == status, done.stdout[-4000:] + done.stderr[-4000:]
    assert "Traceback" not in done.stderr
    return done


def refused(*arguments, **options):
    """The one line that bad input gets, within 2 GB and 20 s of CPU time for each process."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    command = [COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, **options)
    lines = (done.stdout + done.stderr).splitlines()
    assert (done.returncode, len(lines)) == (2, 1), done
    return lines[0]


def cancelled(arguments, how, sign, env=None):
    """Signal a command twice once a file matches `sign`. No descendant may outlive it."""

    def obey_signals():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    command = [COMMAND, *map(str, arguments)]
    run = subprocess.Popen(command, env=os.environ | (env or {}), preexec_fn=obey_signals)
    while not any(sign.parent.glob(sign.name)):
        assert run.poll() is None
        time.sleep(0.01)
    descendants = psutil.Process(run.pid).children(recursive=True)
    for _ in range(2):
        run.send_signal(how)
    status = run.wait(30)
    _, left = psutil.wait_procs(descendants, timeout=5)
    assert [child for child in left if child.status() != psutil.STATUS_ZOMBIE] == []
    return status


def results(path):
    return {result["id"]: result for result in json.loads(path.read_text())["results"]}


DESIGNED = [
    *("core.", "heads.", "cross.", "causal.", "window.", "padding.", "mask.", "all-masked."),
    *("position.", "cache.", "length.", "numerics.", "property."),
]
"""Patterns for all that any kernel gets, but for the sweep and the gradients."""


def saved(report, path, **environment):
    """As a results file, with these changes to its environment."""
    path.write_text(replace(report, context=replace(report.context, **environment)).to_json())
    return path
