"""Whole processes, timed from outside, with the memory of all their children."""

import compileall
import os
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import psutil

ATTNCHECK = Path(sys.executable).with_name("attncheck")
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")


class Timing(NamedTuple):
    seconds: float
    output: str


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak of the summed resident memory."""
    status: int


def once(*command, **options):
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return Timing(time.perf_counter() - start, done.stdout)


def middle(measure, repeats=3):
    """The run of median time. One that takes over half a minute is made once."""
    runs = [measure()]
    while len(runs) < repeats and runs[0].seconds < 30:
        runs.append(measure())
    return sorted(runs)[len(runs) // 2]


def median(*command, repeats=3):
    return middle(lambda: once(*command), repeats)


def watched(*command, **options):
    start, before, peak = time.perf_counter(), os.times(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = (process, *process.children(recursive=True))
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.1)
    if process.returncode not in (0, 1):
        sys.exit(f"{command} failed")
    after = os.times()
    cpu = after.children_user + after.children_system
    cpu -= before.children_user + before.children_system
    return Usage(time.perf_counter() - start, cpu, peak / 1e6, process.returncode)


def table(heads, rows):
    for row in chain([heads, ["---"] * len(heads)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def first_release(folder):
    """The command of attncheck 0.1.0, unpacked from git into this folder, with its own cache."""
    root, package = Path(__file__).resolve().parents[1], Path(folder, "attncheck").absolute()
    package.mkdir(parents=True)
    archive = subprocess.run(
        ["git", "archive", "97e2e23"], cwd=root, capture_output=True, check=True
    )
    subprocess.run(["tar", "x", "-C", package], input=archive.stdout, check=True)
    compileall.compile_dir(package, quiet=1)  # As pip does when it installs.
    main = tomllib.loads((package / "pyproject.toml").read_text())["project"]["scripts"][
        "attncheck"
    ]
    start = f"import sys; from {main.partition(':')[0]} import main; sys.exit(main())"
    settings = (f"PYTHONPATH={package.parent}", f"ATTNCHECK_CACHE={package.parent / 'cache'}")
    return ("env", *settings, sys.executable, "-P", "-c", start)
