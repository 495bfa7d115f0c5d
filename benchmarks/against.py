"""`model --against` beside the checks that come with the exporters, for each input compared.

python benchmarks/against.py OPTIMUM_FOLDER

Optimum needs an older Transformers. `make bench` installs both into that folder.
"""

import os
import sys
import tempfile
from pathlib import Path

from measure import ATTNCHECK, median, once, table

from attncheck.conformance.reports.merge import load_report

OTHERS = Path(__file__).resolve().with_name("others")
MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": "feature-extraction",
    "distilbert/distilgpt2": "text-generation-with-past",
}


def rows(optimum):
    with_optimum = (
        "env",
        f"PYTHONPATH={optimum}",
        sys.executable,
        OTHERS / "optimum_validation.py",
    )
    for name, task in MODELS.items():
        folder = Path(name).name
        once(*with_optimum, "export", name, task, folder)
        options = ("--against", name, "--runtime", "ort-cpu", "--json", "results.json")
        ours = median(ATTNCHECK, "model", f"{folder}/model.onnx", *options)
        results = load_report("results.json").results
        inputs = sum(result.compared and result.tags[0] == "against" for result in results)
        work = {
            "attncheck, with all its other checks": (inputs, ours),
            "Optimum's validation": (1, median(*with_optimum, "validate", name, task, folder)),
            "`torch.onnx.verification`, with its export": (
                1,
                median(sys.executable, OTHERS / "torch_verification.py", name),
            ),
        }
        for tool, (count, timing) in work.items():
            yield folder, tool, count, f"{timing.seconds:.1f}", f"{timing.seconds / count:.1f}"


if __name__ == "__main__":
    optimum_folder = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        table(("Model", "Tool", "Inputs", "Seconds", "Seconds an input"), rows(optimum_folder))
