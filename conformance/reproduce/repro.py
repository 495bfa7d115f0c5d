"""A reproducer: the model, the tensors, a script that stands alone, and a bug report."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ...reference.bound import expected_and_bound
from ...runners import nvidia_wheels
from ...runners.ort_profile import ATTENTION_WORK
from ...runners.registry import runtimes
from ...runners.trt_profiles import Profile, covering_profile, exact_profile
from ...spec.artefacts import Call
from ...spec.clauses import clauses
from ...spec.dtypes import Array, Tensors
from ...spec.problem import Problem
from ..baseline.loading import load_baseline
from ..errors import UsageError
from ..judging.properties import PROPERTIES, one_token
from ..plan.checks import WARM_UP, Check, find, with_problem
from ..plan.graphs import NoGraph, library_versions
from ..plan.inputs import feed_for, golden_for
from ..plan.targets import Target, runtime_target
from ..processes.pool import Resources
from ..reports.summary import printable
from ..results.environment import RuntimeInfo, this_machine
from ..results.outcome import FAILED, UNAVAILABLE
from ..results.result import Result
from ..running.loop import Loop
from ..storage.files import new_folder, require_new_folder
from .saved_cases import load_case
from .shrink import shrink

_SHOWN_ELEMENTS = 64


class NothingToShow(Exception):
    """The check does not fail here. `status` is the exit status that says so."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def reproduce(what: str, folder: Path, timeout: float) -> tuple[Problem, Result]:
    """Write a reproducer for a check's id, or for a case that the fuzzer saved."""
    check = load_case(Path(what)) if what.endswith(".safetensors") else find(what)
    target, baseline = runtime_target(check.place.runtime.name), load_baseline()
    require_new_folder(folder)
    with Loop(baseline, Resources(1, timeout), most_deaths=math.inf) as loop:
        runtime = loop.start(target, required=True)
        if not runtime.started:
            raise NothingToShow(
                f"{target.name} cannot run here: {runtime.unavailable}", UNAVAILABLE
            )
        check, failure = _failing(check, loop, target)
        if not isinstance(loop.graphs[check.signature], NoGraph):
            check, failure = shrink(check, failure, lambda smaller: loop.try_one(target, smaller))
        graph = loop.graphs[check.signature]
    if isinstance(graph, NoGraph):
        raise UsageError(f"there is no model to write, as the export fails: {graph.message}")
    told = failure
    if entry := baseline.for_other_inputs().entry_for(failure):
        told = replace(failure, diagnosis=entry.reason, remedy=entry.remedy)
    with new_folder(folder) as staged:
        write_reproducer(staged, check, told, graph, runtime)
    assert check.problem
    return check.problem, failure


def _failing(check: Check, loop: Loop, target: Target) -> tuple[Check, Result]:
    """The check on its own inputs, or on those of the run of its property that goes wrong."""
    problem = check.problem or golden_for(check).problem
    problems = [problem]

    def record(edited: Problem) -> Tensors:
        problems.append(edited)
        exact, _ = expected_and_bound(edited)
        return {name: edited.precision.round(x) for name, x in exact.items()}

    if tried := PROPERTIES.get(check.purpose.relation):
        tried.run_again(problem, record, expected_and_bound(problem)[0]["out"])
    for candidate in filter(None, (with_problem(check, each) for each in problems)):
        if (result := loop.try_one(target, candidate)).failed:
            return candidate, result
    why = f" ({result.diagnosis})" if result.diagnosis else ""
    raise NothingToShow(
        f"{check.id} does not fail here: its status is {result.status}{why}", FAILED
    )


def write_reproducer(
    folder: Path, check: Check, failure: Result, graph: bytes | Call, runtime: RuntimeInfo
) -> None:
    problem, form, machine = check.problem, check.signature.form, this_machine("repro")
    assert problem
    feed = feed_for(problem, form)
    expected, bound = ({n: side[n] for n in form.outputs} for side in expected_and_bound(problem))
    files = {"inputs": feed, "expected": expected, "bound": bound}
    if check.purpose.relation == WARM_UP:
        files["warm_up"] = feed_for(one_token(problem), form)
    for name, tensors in files.items():
        plain = {key: _plain(array) for key, array in tensors.items()}
        np.savez(folder / f"{name}.npz", allow_pickle=False, **plain)
    if isinstance(graph, bytes):
        (folder / "model.onnx").write_bytes(graph)
        if runtimes()[check.place.runtime.name].needs_gpu:
            shutil.copyfile(nvidia_wheels.__file__, folder / "nvidia_wheels.py")
    versions = {"attncheck": machine.attncheck, "python": machine.python}
    values = {
        "check": check,
        "feeds": [f"{name}.npz" for name in ("warm_up", "inputs") if name in files],
        "failure": failure,
        "runtime": check.place.runtime.name,
        "variant": check.place.runtime.variant,
        "dtype": check.place.dtype,
        "storage": str(problem.precision.storage),
        "call": graph if isinstance(graph, Call) else None,
        "clause": clauses()[str(failure.clause)],
        "tensors": {**feed, **{f"expected {name}": x for name, x in expected.items()}},
        "shown": _SHOWN_ELEMENTS,
        "facts": runtime.about,
        "attention_work": ATTENTION_WORK,
        "profile": _engine_profile(check, failure, feed),
        "versions": {**versions, "platform": machine.platform, **library_versions()},
    }
    for name in ("repro.py", "report.md"):
        text = _templates().get_template(f"{name}.jinja").render(values)
        (folder / name).write_text(printable(text), encoding="utf-8")


def _engine_profile(check: Check, failure: Result, feed: Tensors) -> Profile:
    """The shapes that TensorRT was told to expect, which decide the kernels that it picks."""
    shapes = {name: array.shape for name, array in feed.items()}
    if failure.ran.get("profile") != "range":
        return exact_profile(shapes)
    declared = {
        name: check.signature.shape(axes) for name, axes in check.signature.form.inputs.items()
    }
    names = {n: [a if isinstance(a, str) else None for a in axes] for n, axes in declared.items()}
    return covering_profile(names, shapes)


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["repr"] = repr
    return templates


def _plain(array: Array) -> Array:
    """NumPy has no bfloat16, so those go as their bits."""
    return array.view(np.uint16) if array.dtype.name == "bfloat16" else array
