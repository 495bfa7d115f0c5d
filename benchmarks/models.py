"""Judge real models, healthy and broken, and print the table in docs/model.md.

python benchmarks/models.py FOLDER [PATTERN]

The models come from the Hugging Face hub and are exported into FOLDER once (about 7 GB).
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from model_files import recipes


def measure(command):
    """The exit status, wall and CPU seconds, and the peak summed memory of the process tree."""
    start, before, peak = time.perf_counter(), os.times(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            tree = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in tree))
        time.sleep(0.05)
    after = os.times()
    cpu = after.children_user + after.children_system
    cpu -= before.children_user + before.children_system
    return process.returncode, time.perf_counter() - start, cpu, peak


def main(folder, pattern=""):
    folder.mkdir(parents=True, exist_ok=True)
    print("| File | MB | Expected | Found | Worst pass / bound | s | CPU s | Peak MB | Target MB |")
    print("|---|--:|---|---|--:|--:|--:|--:|--:|")
    wrong = 0
    for name, (make, expected) in recipes(folder).items():
        if not re.search(pattern, name):
            continue
        if not (path := folder / f"{name}.onnx").exists():
            make(path)
        size = sum(file.stat().st_size for file in folder.glob(f"{name}.onnx*")) / 1e6
        with tempfile.TemporaryDirectory() as scratch:
            report = Path(scratch, "report.json")
            program = Path(sys.executable).with_name("attncheck")
            command = [program, "model", path, "--json", report, "--save", scratch]
            status, seconds, cpu, peak = measure(command)
            results = json.loads(report.read_text())["results"]
        causes = sorted({result["cause"] for result in results if result["cause"]})
        margin = max(r["ratio"] or 0 for r in results if r["status"] == "pass")
        wrong += (status, causes) != ((1, [expected]) if expected else (0, []))
        print(
            f"| {name} | {size:.0f} | {expected or 'pass'} | {', '.join(causes) or 'pass'}"
            f" | {margin:.2f} | {seconds:.1f} | {cpu:.1f} | {peak / 1e6:.0f}"
            f" | {3 * size + 500:.0f} |",
            flush=True,
        )
    return wrong


if __name__ == "__main__":
    sys.exit(bool(main(Path(sys.argv[1]), *sys.argv[2:])))
