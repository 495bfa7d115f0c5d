"""Repair each faulty file that make_files.py wrote, and compare the result with its PyTorch source.

python benchmarks/toolchains/fix_files.py FOLDER [PATTERN]

The repair is not shown the source.
"""

import json
import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from attncheck.conformance.model import check_model, fix_model


def outcome_for(file):
    with tempfile.TemporaryDirectory() as scratch:
        repair = fix_model(file, Path(scratch, "fixed.onnx"), "ort-cpu")
        outcome, said = "not cured", "; ".join(repair.uncured)
        if repair.written:
            report = check_model(repair.written, "ort-cpu", against=file.with_name("source"))
            outcome = "UNLIKE ITS SOURCE" if report.exit_status else "cured"
            said = f"{repair.seconds_after / repair.seconds_before:.2f} times the time"
            said += "".join({f"; {r.diagnosis}" for r in report.results if r.failed})
    print(f"{file.parent.name + '/' + file.name:40} {outcome:18} {said}"[:300], flush=True)
    return outcome


def main(root, pattern=""):
    files = [
        folder.parent / name
        for folder in sorted(root.glob("*/truth.json"))
        for name, is_right in json.loads(folder.read_text()).items()
        if is_right is False and re.search(pattern, f"{folder.parent.name}/{name}")
    ]
    with ThreadPoolExecutor(2) as threads:
        counts = Counter(threads.map(outcome_for, files))
    print(dict(counts))
    return counts["UNLIKE ITS SOURCE"] > 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
