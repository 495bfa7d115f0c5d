"""A reproducer's files: the model, the tensors, a script that stands alone, and a bug report."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ...reference.bound import expected_and_bound
from ...runners import nvidia_wheels
from ...runners.ort_profile import ATTENTION_WORK
from ...runners.registry import runtimes
from ...runners.trt_profiles import Profile, covering_profile, exact_profile
from ...runners.views import FAR, views_of
from ...spec.artefacts import Call
from ...spec.clauses import clauses
from ...spec.dtypes import Array, Tensors
from ..judging.layouts import fit_for
from ..judging.properties import one_token, with_nan_in_a_query
from ..kernels.loading import KernelName, KernelOpener
from ..plan.checks import NAN_QUERY, WARM_UP, Check
from ..plan.graphs import library_versions
from ..plan.inputs import feed_for
from ..plan.targets import Target
from ..reports.snippets import snippet_for
from ..reports.wording import printable
from ..results.environment import RuntimeInfo, this_machine
from ..results.result import Result

_SHOWN_ELEMENTS = 64


def write_reproducer(
    folder: Path,
    check: Check,
    failure: Result,
    graph: bytes | Call,
    target: Target,
    runtime: RuntimeInfo,
) -> None:
    problem, form, machine = check.problem, check.signature.form, this_machine("repro")
    assert problem
    problem = fit_for(problem, check.layouts)
    if check.purpose.relation == NAN_QUERY:
        problem = with_nan_in_a_query(problem)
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
        "uses_its_runner": False,
        "snippet": snippet_for(failure.remedy),
        "variant": check.place.runtime.variant,
        "dtype": check.place.dtype,
        "storage": str(problem.precision.storage),
        "call": graph if isinstance(graph, Call) else None,
        **(_of_a_call(check, graph, feed, target) if isinstance(graph, Call) else {}),
        "clause": clauses()[str(failure.clause)],
        "tensors": {**feed, **{f"expected {name}": x for name, x in expected.items()}},
        "shown": _SHOWN_ELEMENTS,
        "facts": runtime.about,
        "attention_work": ATTENTION_WORK,
        "profile": _engine_profile(check, failure, feed),
        "versions": {**versions, "platform": machine.platform, **library_versions()},
    }
    render_into(folder, {name: f"{name}.jinja" for name in ("repro.py", "report.md")}, values)


def render_into(folder: Path, templates: Mapping[str, str], values: Mapping[str, object]) -> None:
    """`templates` names one for each file."""
    for name, template in templates.items():
        text = _templates().get_template(template).render(values)
        (folder / name).write_text(printable(text), encoding="utf-8")


def _of_a_call(check: Check, call: Call, feed: Tensors, target: Target) -> dict[str, object]:
    """Where the function comes from, and where its operands lie in memory."""
    call = replace(call, layouts=check.layouts or call.layouts)
    is_plain = call.convention == "direct" and not (call.wants_lse or "sinks" in feed)
    views = views_of(feed, call.layouts) if is_plain else {}
    values = {
        "call": call,
        "stands_alone": is_plain,
        "views": {name: tuple(view) for name, view in views.items()},
        "far": FAR,
    }
    if not isinstance(opener := target.opener, KernelOpener):
        return values | {"kernel": None, "device": target.name.removeprefix("torch-")}
    kernel = opener.kernel
    assert isinstance(kernel, KernelName)
    file = Path(kernel.source).resolve() if kernel.source.endswith(".py") else None
    found = {
        "folder": str(file.parent if file else Path.cwd()),
        "file": file and str(file),
        "module": file.stem if file else kernel.source,
        "function": kernel.function,
    }
    return values | {"kernel": found, "device": opener.device}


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
    templates.filters |= {"repr": repr, "ascii": ascii}
    return templates


def _plain(array: Array) -> Array:
    """NumPy has no bfloat16, so those go as their bits."""
    return array.view(np.uint16) if array.dtype.name == "bfloat16" else array
