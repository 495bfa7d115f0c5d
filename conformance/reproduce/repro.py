"""A reproducer: the model, the tensors, a script that stands alone, and a bug report."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ...reference.bound import expected_and_bound
from ...runners.registry import runtimes
from ...spec.cases import CASES
from ...spec.clauses import clauses
from ...spec.dtypes import Array, Tensors
from ...spec.problem import Problem
from ..baseline.matching import load_baseline
from ..errors import UsageError
from ..gate import Gate
from ..judging.judge import feed_for, stored_golden
from ..judging.properties import PROPERTIES, one_token
from ..plan.checks import find
from ..plan.graphs import library_versions
from ..reports.summary import printable
from ..results.report import Result, base_environment
from ..storage.files import new_folder
from .shrink import shrink
from .trial import Trial, load_trial

_SHOWN_ELEMENTS = 64


class NothingToShow(Exception):
    """The check does not fail here. `status` is the exit status that says so."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def reproduce(what: str, folder: Path, timeout: float) -> tuple[Trial, Result]:
    """Write a reproducer for a check's id, or for a case that the fuzzer saved."""
    if what.endswith(".safetensors"):
        trial = load_trial(Path(what))
    else:
        check = find(what)
        trial = Trial(check, stored_golden(check.case, check.dtype).problem)
    runtime = runtimes()[trial.check.runtime.partition("+")[0]]
    with new_folder(folder) as staged, Gate(load_baseline(), 1, timeout) as gate:
        facts = gate.probe(runtime)
        if reason := facts.get("unavailable"):
            raise NothingToShow(f"{runtime.name} cannot run here: {reason}", 3)
        if trial.check.dtype not in runtime.dtypes:
            raise NothingToShow(f"{runtime.name} has no {trial.check.dtype} kernels", 1)
        trial, failure = _failing(trial, gate)
        if gate.graphs[trial.check.signature].outcome != "graph":
            raise UsageError(f"there is no model to write, as the export fails: {failure.detail}")
        trial, failure = shrink(trial, failure, lambda smaller: smaller.run(gate))
        _write(
            staged, trial, _as_known(failure, gate), gate.graphs[trial.check.signature].data, facts
        )
    return trial, failure


def _failing(trial: Trial, gate: Gate) -> tuple[Trial, Result]:
    """The trial, or the run of its property that goes wrong."""
    problems = [trial.problem]

    def record(problem: Problem) -> Tensors:
        problems.append(problem)
        exact, _ = expected_and_bound(problem)
        return {name: problem.precision.round(x) for name, x in exact.items()}

    if (relation := CASES[trial.check.case].relation) in PROPERTIES:
        PROPERTIES[relation][0](trial.problem, record, expected_and_bound(trial.problem)[0]["out"])
    for candidate in filter(None, map(trial.with_problem, problems)):
        if (result := candidate.run(gate)).failed:
            return candidate, result
    raise NothingToShow(f"{trial.check.id} does not fail here: its status is {result.status}", 1)


def _as_known(failure: Result, gate: Gate) -> Result:
    """With what the shipped baseline knows of the cause, if it knows it."""
    known = gate.baseline.apply(failure)
    return replace(known, diagnosis=str(known.diagnosis).split(": ", known is not failure)[-1])


def _write(
    folder: Path, trial: Trial, failure: Result, graph: bytes, facts: dict[str, str]
) -> None:
    check, form = trial.check, trial.check.signature.form
    feed = feed_for(trial.problem, form)
    expected, bound = (
        {name: side[name] for name in form.outputs} for side in expected_and_bound(trial.problem)
    )
    files = {"inputs": feed, "expected": expected, "bound": bound}
    if trial.warms_up:
        files["warm_up"] = feed_for(one_token(trial.problem), form)
    for name, tensors in files.items():
        np.savez(
            folder / f"{name}.npz", allow_pickle=False, **{n: _plain(x) for n, x in tensors.items()}
        )
    is_onnx = isinstance(graph, bytes)
    if is_onnx:
        (folder / "model.onnx").write_bytes(graph)
    runtime, _, variant = check.runtime.partition("+")
    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["repr"] = repr
    values = {
        "check": check,
        "feeds": [f"{name}.npz" for name in ("warm_up", "inputs") if name in files],
        "failure": failure,
        "runtime": runtime,
        "variant": variant,
        "storage": str(trial.problem.precision.storage),
        "call": None if is_onnx else graph,
        "clause": clauses()[str(failure.clause)],
        "sizes": asdict(trial.problem.sizes),
        "tensors": {**feed, **{f"expected {name}": x for name, x in expected.items()}},
        "shown": _SHOWN_ELEMENTS,
        "facts": facts,
        "environment": base_environment("repro") | library_versions(),
    }
    for name in ("repro.py", "report.md"):
        text = templates.get_template(f"{name}.jinja").render(values)
        (folder / name).write_text(printable(text), encoding="utf-8")


def _plain(array: Array) -> Array:
    """NumPy has no bfloat16, so those go as their bits."""
    return array.view(np.uint16) if array.dtype.name == "bfloat16" else array
