"""The files in which the fuzzer saves a check with its inputs."""

import json
from dataclasses import asdict, astuple, replace
from pathlib import Path

import safetensors
import safetensors.numpy

from ...spec.catalogue import case_named
from ...spec.problem import Problem, Sizes
from ...spec.store import read_tensors
from ..errors import UsageError
from ..plan.checks import Check, find, with_problem
from ..storage.documents import MIB, read_bytes, require_format, validated
from ..storage.files import write_file

FORMAT = 1
_FILE_LIMIT = 256 * MIB
_MOST_SCORES = 2**26
"""The fuzzer draws a quarter of this at most."""


def save_case(path: Path, check: Check) -> None:
    """The name holds a digest of the inputs, so a file that is already there is left alone."""
    assert check.problem
    about = {"format": FORMAT, "check": check.id, "sizes": asdict(check.problem.sizes)}
    tensors = {name: x.copy() for name, x in check.problem.tensors.items()}
    if not path.exists():
        write_file(path, safetensors.numpy.save(tensors, {"attncheck": json.dumps(about)}))


def load_case(path: Path) -> Check:
    data = read_bytes(path, _FILE_LIMIT)
    try:
        tensors = read_tensors(data)
        with safetensors.safe_open(path, "numpy") as file:
            about = dict(json.loads(file.metadata()["attncheck"]))
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, RecursionError):
        raise UsageError(f"{path}: not a case that `attncheck fuzz` saved") from None
    require_format(path, about, FORMAT)
    check, sizes = find(str(about.get("check"))), validated(Sizes, about.get("sizes"), str(path))
    if sizes.batch * sizes.heads * sizes.queries * sizes.total > _MOST_SCORES:
        raise UsageError(f"{path}: it has more than the limit of {_MOST_SCORES:,} scores")
    problem = Problem(case_named(check.case).form, sizes, check.place.dtype, tensors)
    if not _is_well_formed(problem) or not (found := with_problem(check, problem)):
        raise UsageError(f"{path}: its tensors do not fit {check.id}")
    return found


def _is_well_formed(problem: Problem) -> bool:
    form, sizes = problem.form, problem.sizes
    if min(astuple(replace(sizes, past=sizes.past + 1))) < 1 or sizes.heads % sizes.kv_heads:
        return False
    held = {name: (x.shape, x.dtype) for name, x in problem.tensors.items()}
    for name, axes in form.inputs.items():
        if held.get(name) != (sizes.shape(axes), form.input_type(name, problem.dtype)):
            return False
    width = sizes.of("width")
    return not form.block or all(
        held.get(f"{kind}{name}") == (shape, problem.precision.storage)
        for name in "qkvo"
        for kind, shape in (("w", (width, width)), ("b", (width,)))
    )
