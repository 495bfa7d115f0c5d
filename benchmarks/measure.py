"""Whole processes, timed from outside, with the memory of all their children."""

import os
import statistics
import subprocess
import sys
import time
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


def median(*command, repeats=3, **options):
    runs = [once(*command, **options) for _ in range(repeats)]
    return Timing(statistics.median(run.seconds for run in runs), runs[-1].output)


def watched(*command, **options):
    start, before, peak = time.perf_counter(), os.times(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = (process, *process.children(recursive=True))
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.05)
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
