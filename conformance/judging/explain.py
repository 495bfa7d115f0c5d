"""The cause, the words and the pictures for a check that has already failed."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...spec.dtypes import PRECISIONS, Array, Tensors
from ...spec.store import Golden
from ..plan.checks import Check
from ..plan.inputs import restated
from ..results.result import Result
from .compare import Mismatch
from .diagnosis import Evidence
from .heat_maps import heat_maps
from .naming import named

_STRUCTURE = {
    "missing-output": "an output is missing",
    "wrong-shape": "an output has the wrong shape",
    "wrong-dtype": "an output has the wrong dtype",
}
_AXIS_WORDS = {"batch": "batch items", "heads": "heads", "kv_heads": "heads"}
_LIKE_ROUNDING = (1 / 200, 1 / 8)
"""Where the median error lies, in a narrow type's units, if the result went through that type."""


def explained(
    failure: Result,
    check: Check,
    golden: Golden,
    outputs: Tensors,
    mismatch: Mismatch,
    suspects: Iterable[str],
) -> Result:
    if not mismatch.in_values:
        return replace(failure, diagnosis=_STRUCTURE[mismatch.kind], clause="1.5")
    problem = restated(golden.problem, check.signature.form)
    failure = replace(failure, maps=heat_maps(problem, golden, outputs, mismatch))
    evidence = Evidence(problem, golden, outputs)
    if found := evidence.explanations(suspects):
        fitted = [f"{fault.name} fits with {setting:.4g}" for fault, setting in found if fault.fit]
        names = list(dict.fromkeys(fault.name for fault, _ in found))
        return named(replace(failure, detail="; ".join([mismatch.detail, *fitted])), names)
    if evidence.only_in_empty_rows:
        return replace(
            failure,
            cause="empty-rows-not-zero",
            diagnosis="rows with no visible key are not zero, and the other rows are right",
            remedy="set the output of rows with no visible key to zero",
            clause="5.1",
        )
    what = "NaN or infinity in the outputs" if mismatch.kind == "not-finite" else "wrong values"
    where = _where(golden, mismatch.output, evidence.over[mismatch.output])
    detail = f"{mismatch.detail}\n{where}\nthe case is meant to catch {check.purpose.catches}"
    return replace(failure, diagnosis=f"{what}, and no known fault fits", detail=detail)


@np.errstate(all="ignore")
def _where(golden: Golden, name: str, over: Array) -> str:
    """Where the errors lie, for when no fault fits."""
    output, wrong, places = golden.outputs[name], over > 1, []
    for axis, label in enumerate(output.axes):
        hit = np.flatnonzero(wrong.any(axis=tuple(a for a in range(wrong.ndim) if a != axis)))
        if hit.size < wrong.shape[axis]:
            word = _AXIS_WORDS.get(label, "columns" if axis in output.column_axes else "rows")
            places.append(f"{word} {_listed(golden.rows[hit] if axis == output.row_axis else hit)}")
    text = f"{int(wrong.sum())} of {wrong.size} elements of {name} are wrong, "
    text += f"in {'; '.join(places)}" if places else "all over"
    if golden.problem.dtype == "float32":
        typical = float(np.median(over)) * golden.problem.precision.operand_unit
        for narrow in ("float16", "bfloat16"):
            if _LIKE_ROUNDING[0] < typical / PRECISIONS[narrow].unit < _LIKE_ROUNDING[1]:
                return f"{text}; they are about the size of {narrow} rounding"
    return text


def _listed(numbers: Array) -> str:
    if numbers.size > 2 and numbers[-1] - numbers[0] == numbers.size - 1:
        return f"{numbers[0]} to {numbers[-1]}"
    return ", ".join(map(str, numbers[:6])) + (", ..." if numbers.size > 6 else "")
