"""`attncheck model` beside 0.1.0, and beside the runtime alone on the same inputs.

python benchmarks/large_models.py FILE.onnx...

others/optimum_validation.py exports SmolLM2, and toolchains/make_1b.py a decoder of 1B parameters.
"""

import sys
import tempfile
from pathlib import Path

from measure import ATTNCHECK, first_release, median, table, watched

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


def figures(*command):
    """Watching the memory takes a part of a core, so the time is from other runs."""
    megabytes = watched(*command).megabytes
    return f"{median(*command).seconds:.1f}", f"{megabytes:.0f}"


def rows(files, scratch):
    old = first_release(scratch / "first")
    for number, file in enumerate(files):
        save_every_input(file, inputs := scratch / str(number))
        options = ("model", file, "--runtime", "ort-cpu", "--save", scratch)
        size = sum(part.stat().st_size for part in file.parent.glob(f"{file.name}*")) / 1e6
        commands = {
            "attncheck": (ATTNCHECK, *options),
            "The runtime alone": (sys.executable, ALONE, file, inputs),
            "0.1.0": (*old, *options),
        }
        for tool, command in commands.items():
            yield file, f"{size:.0f}", tool, *figures(*command)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        heads = ("File", "MB", "Tool", "Seconds", "Peak MB")
        table(heads, rows([Path(name) for name in sys.argv[1:]], Path(folder)))
