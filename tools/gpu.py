"""Run every GPU runtime that works here, the most telling first. `make gpu` calls this.

python tools/gpu.py RESULTS.json [EXPORTED_FOLDER]

The results file is written again after each runtime, and after Ctrl-C or SIGTERM.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from attncheck.conformance import gate
from attncheck.conformance.errors import UsageError
from attncheck.conformance.processes.signals import cancellation
from attncheck.conformance.reports.destinations import JSON, Destinations
from attncheck.conformance.reports.merge import merge
from attncheck.conformance.reports.progress_bar import progress_bar
from attncheck.conformance.reports.report import Report
from attncheck.conformance.reports.terminal import show
from attncheck.conformance.results.outcome import UNAVAILABLE
from attncheck.runners.registry import runtimes
from attncheck.spec.artefacts import Artefact

# PyTorch needs no graph and reaches three fused kernels. TensorRT takes seconds for each engine.
ORDER = ("torch-cuda", "ort-cuda", "tensorrt", "tensorrt-rtx", "ort-tensorrt")


def run_one(name, graphs):
    runtime = runtimes()[name]
    source = graphs if runtime.takes is Artefact.ONNX else None
    with progress_bar() as progress:
        return gate.run(runtimes=name, dtypes=runtime.dtypes, source=source, progress=progress)


def so_far(parts, absent, pending):
    """With every runtime that has no results named beside the verdict."""
    report = merge(parts)
    gaps = [*absent, *(f"{name}, which was not reached" for name in pending)]
    context = replace(report.context, not_tested=(*report.context.not_tested, *gaps))
    # If the process is killed, this is the file that stays, and it must not read as a pass.
    return Report(
        replace(context, interrupted=context.interrupted or bool(pending)), report.results
    )


def main(results, graphs, scratch):
    files, parts, absent, report = Destinations({JSON: results}), [], [], None
    files.require_safe([])
    for index, name in enumerate(ORDER):
        start = time.monotonic()
        part = run_one(name, graphs)
        runtime = part.context.runtimes.get(name)
        if runtime and runtime.started:
            parts.append(scratch / f"{name}.json")
            parts[-1].write_text(part.to_json(), encoding="utf-8")
            print(
                f"{name}: {part.verdict().reason}, in {time.monotonic() - start:.0f} s", flush=True
            )
        elif runtime:
            absent.append(f"{name}, which cannot run here ({runtime.unavailable})")
            print(absent[-1], flush=True)
        if parts:
            report = so_far(parts, absent, ORDER[index + bool(runtime) :])
            files.write(report)
        if part.context.interrupted:
            break
    if report is None:
        print("No GPU runtime has run.")
        return UNAVAILABLE
    show(report)
    return report.exit_status


if __name__ == "__main__":
    cancellation.listen()
    try:
        with tempfile.TemporaryDirectory(prefix="attncheck-") as folder:
            sys.exit(main(Path(sys.argv[1]), (sys.argv[2:] or [None])[0], Path(folder)))
    except UsageError as error:
        print(f"attncheck: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
