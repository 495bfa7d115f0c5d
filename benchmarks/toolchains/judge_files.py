"""Judge each file that make_files.py wrote, with no options, and count the right verdicts.

python benchmarks/toolchains/judge_files.py FOLDER [PATTERN [RUNTIME...]] [--against]

With --against, each is compared with its PyTorch source.
"""

import json
import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from attncheck.conformance.errors import UsageError
from attncheck.conformance.model import check_model

AGAINST = "--against"


def judge(file, is_right, runtimes):
    start = time.monotonic()
    try:
        report = check_model(
            file, runtimes, against=file.with_name("source") if AGAINST in sys.argv else None
        )
    except UsageError as error:
        outcome, said = "refused", str(error)
    else:
        failures = [result for result in report.results if result.failed]
        said = ", ".join(sorted({f"{result.cause} ({result.runtime})" for result in failures}))
        said += "".join(f" [not tested: {gap}]" for gap in report.not_tested if "original" in gap)
        outcome = {True: "healthy, passed", False: "faulty, MISSED"}[is_right]
        if report.exit_status:
            outcome = {True: "healthy, FAILED", False: "faulty, caught"}[is_right]
    name = f"{file.parent.name}/{file.name}"
    print(f"{name:46} {outcome:16} {time.monotonic() - start:4.0f} s  {said}"[:240], flush=True)
    return outcome


def main(root, pattern="", *runtimes):
    files = [
        (folder.parent / name, is_right, runtimes)
        for folder in sorted(root.glob("*/truth.json"))
        for name, is_right in json.loads(folder.read_text()).items()
        if is_right is not None and re.search(pattern, f"{folder.parent.name}/{name}")
    ]
    with ThreadPoolExecutor(2) as threads:
        counts = Counter(threads.map(lambda each: judge(*each), files))
    print(dict(counts))
    return counts["healthy, passed"] + counts["faulty, caught"] < len(files)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *(word for word in sys.argv[2:] if word != AGAINST)))
