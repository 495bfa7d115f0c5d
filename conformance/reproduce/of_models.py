"""A reproducer for a check of `attncheck model`. The model stays where it is, as it may be huge."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...exporters.registry import ROUTES
from ...runners import nvidia_wheels
from ...runners.registry import runtimes
from ...spec.catalogue import find_case
from ..errors import UsageError
from ..model import worker_calls
from ..model.one_file import FileCheck
from ..model.recent import as_options, recall
from ..model.reporting.evidence import Evidence
from ..model.request import checked_request
from ..model.runtimes import opener
from ..processes.worker import Worker
from ..reports.snippets import snippet_for
from ..results.environment import this_machine
from ..results.ids import CheckId
from ..results.outcome import FAILED, UNAVAILABLE
from ..results.progress import no_progress
from ..results.result import Result
from ..storage.files import new_folder, require_new_folder
from .repro import NothingToShow
from .writing import render_into

_STAND_ALONE = ("ort-cpu", "ort-cuda", "ort-webgpu", "openvino", "onnx-reference")
"""The others need attncheck's runner, which works out their profiles and precision."""


def is_of_a_model(text: str) -> bool:
    """A model's id has a scenario for its case, and the file's name for its route."""
    if text.endswith(".safetensors"):
        return False
    check_id = CheckId.parse(text)
    label = check_id.place.route
    return not find_case(check_id.case) and (label not in ROUTES or recall(label) is not None)


def reproduce_in_model(
    check_id: CheckId, folder: Path, timeout: float, model: Path | None, options: Mapping[str, Any]
) -> Result:
    """`options` are those of `check_model`. With no `model`, those of its last check are taken."""
    label, runtime = check_id.place.route, check_id.place.runtime.name
    if model:
        options = {**options, "path": model}
    elif not (options := recall(label) or {}):
        raise UsageError(
            f"if {label} is a model, add --model FILE.onnx and the options that it had"
        )
    if not Path(options["path"]).is_file():
        raise UsageError(f"{options['path']} is not a file")
    named = [runtime] if runtime in runtimes() else []
    request = replace(checked_request(runtimes=named, **options), label=label)
    require_new_folder(folder)
    check = FileCheck(request, timeout, no_progress, offers_repairs=False)
    check.run(survives_bad_input=False)
    failure = _failure(check, check_id)
    evidence = _evidence(check, failure) if named else None
    with new_folder(folder) as staged:
        _write(staged, check, failure, evidence)
    return failure


def _failure(check: FileCheck, check_id: CheckId) -> Result:
    report, path = check.report(None), check.request.path
    if check.is_interrupted:
        raise KeyboardInterrupt
    if report.exit_status == UNAVAILABLE:
        raise NothingToShow(report.verdict().reason, UNAVAILABLE)
    result = next((each for each in report.results if each.check_id == check_id), None)
    if result is None:
        raise NothingToShow(f"with these options, {path} gets no result {check_id}", FAILED)
    if not result.failed:
        raise NothingToShow(f"{check_id} does not fail here: its status is {result.status}", FAILED)
    return result


def _evidence(check: FileCheck, failure: Result) -> Evidence | None:
    found = [each for each in check.judged if each.case == failure.case and each.finding]
    if not found or not check.survey or check.survey.dtype == "bfloat16":
        return None
    with Worker(check.timeout) as worker:
        call = worker_calls.evidence_on_runtime
        return worker.call(call, opener(failure.runtime), check.request, check.survey, found[0])


def _write(folder: Path, check: FileCheck, failure: Result, evidence: Evidence | None) -> None:
    request, runtime = check.request, failure.runtime
    if evidence:
        for number, feed in enumerate(evidence.feeds):
            np.savez(folder / f"inputs_{number}.npz", allow_pickle=False, **feed)
        if evidence.elements:
            np.savez(folder / "elements.npz", allow_pickle=False, **evidence.elements)
        if runtime in _STAND_ALONE and runtimes()[runtime].needs_gpu:
            shutil.copyfile(nvidia_wheels.__file__, folder / "nvidia_wheels.py")
    machine = this_machine("repro")
    values = {
        "failure": failure,
        "evidence": evidence,
        "model": str(request.path.absolute()),
        "working_folder": str(Path.cwd()),
        "options": {"runtimes": check.started[:1], **as_options(request)},
        "runtime": runtime,
        "uses_its_runner": runtime not in _STAND_ALONE,
        "variant": "",
        "dtype": failure.dtype,
        "storage": failure.dtype,
        "snippet": snippet_for(failure.remedy),
        "versions": {
            **{name: check.runtimes[name].version_and_device for name in check.started},
            "attncheck": machine.attncheck,
            "platform": machine.platform,
        },
    }
    templates = {"repro.py": "model_repro.py.jinja", "report.md": "model_report.md.jinja"}
    render_into(folder, templates, values)
