"""Judge real models, healthy and broken, and print the table in docs/model.md.

python benchmarks/models.py FOLDER [PATTERN]

The models come from the Hugging Face hub and are exported into FOLDER once (about 7 GB).
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from measure import ATTNCHECK, watched
from model_files import recipes


def main(folder, pattern=""):
    folder.mkdir(parents=True, exist_ok=True)
    print("| File | MB | Expected | Found | Worst pass / bound | s | CPU s | Peak MB |")
    print("|---|--:|---|---|--:|--:|--:|--:|")
    wrong = 0
    for name, (make, expected) in recipes(folder).items():
        if not re.search(pattern, name):
            continue
        if not (path := folder / f"{name}.onnx").exists():
            make(path)
        size = sum(file.stat().st_size for file in folder.glob(f"{name}.onnx*")) / 1e6
        with tempfile.TemporaryDirectory() as scratch:
            report = Path(scratch, "report.json")
            options = ("--json", report, "--save", scratch)
            seconds, cpu, peak, status = watched(ATTNCHECK, "model", path, *options)
            results = json.loads(report.read_text())["results"]
        causes = sorted({result["cause"] for result in results if result["cause"]})
        margin = max(r["ratio"] or 0 for r in results if r["status"] == "pass")
        wrong += (status, causes) != ((1, [expected]) if expected else (0, []))
        print(
            f"| {name} | {size:.0f} | {expected or 'pass'} | {', '.join(causes) or 'pass'}"
            f" | {margin:.2f} | {seconds:.1f} | {cpu:.1f} | {peak:.0f} |",
            flush=True,
        )
    return wrong


if __name__ == "__main__":
    sys.exit(bool(main(Path(sys.argv[1]), *sys.argv[2:])))
