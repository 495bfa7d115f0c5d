"""`attncheck model` beside 0.1.0, and beside the runtime alone on the same inputs.

python benchmarks/large_models.py FILE.onnx...

others/optimum_validation.py exports SmolLM2, and toolchains/make_1b.py a decoder of 1B parameters.
"""

import sys
import tempfile
from pathlib import Path

from measure import ATTNCHECK, first_release, middle, table, watched

from attncheck.conformance.model.npz import save_inputs
from attncheck.conformance.model.request import Request
from attncheck.conformance.model.scenarios.feeds import feed
from attncheck.conformance.model.scenarios.registry import plan_trials
from attncheck.conformance.model.survey.surveying import survey

ALONE = Path(__file__).resolve().with_name("others") / "runtime_alone.py"


def save_every_input(file, folder):
    signature = survey(request := Request(file)).signature
    for trial in plan_trials(signature, request.paddings(signature), has_original=False):
        for sample in (trial.first, *trial.others):
            save_inputs(folder, "inputs", feed(signature, sample))


def usage_of(*command):
    """None if the command refuses the file."""
    try:
        return middle(lambda: watched(*command))
    except SystemExit:
        return None


def rows(files, scratch):
    old = first_release(scratch / "first")
    for number, file in enumerate(files):
        save_every_input(file, inputs := scratch / str(number))
        options = ("model", file, "--runtime", "ort-cpu", "--save", scratch)
        size = sum(part.stat().st_size for part in file.parent.glob(f"{file.name}*")) / 1e6
        for tool, usage in {
            "attncheck": usage_of(ATTNCHECK, *options),
            "0.1.0": usage_of(*old, *options),
            "The runtime alone": usage_of(sys.executable, ALONE, file, inputs),
        }.items():
            figures = ("-", "-", "-")
            if usage:
                figures = (usage.status, f"{usage.seconds:.1f}", f"{usage.megabytes:.0f}")
            yield file, f"{size:.0f}", tool, *figures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        heads = ("File", "MB", "Tool", "Exit status", "Seconds", "Peak MB")
        table(heads, rows([Path(name) for name in sys.argv[1:]], Path(folder)))
