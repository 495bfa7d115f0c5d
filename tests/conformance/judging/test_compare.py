"""The comparison goes by an output's descriptor, and not by what attention's outputs share."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from attncheck.conformance.judging.compare import compare, damage
from attncheck.conformance.plan.inputs import stored_golden
from attncheck.spec.outputs import Output
from attncheck.spec.problem import Form

TOTALS = Output("totals", ("batch", "heads", "queries"), "rows", dtype="float32", finite=False)


@dataclass(frozen=True)
class WithTotals(Form):
    @property
    def outputs(self):
        return {"totals": TOTALS}


@pytest.mark.parametrize(
    ("edit", "kind"),
    [
        (lambda x: x, None),
        (lambda x: x.astype(np.float16), "wrong-dtype"),
        (lambda x: np.nan_to_num(x, neginf=0), "wrong-values"),
        (lambda x: x * np.float32(np.nan), "not-finite"),
        (lambda x: x[..., :2], "wrong-shape"),
    ],
)
def test_an_output_with_its_own_dtype_no_columns_and_infinities(edit, kind):
    golden, rows = stored_golden("core.plain", "float16"), np.array([0, 4])
    whole = np.ones((2, 3, golden.problem.sizes.queries), np.float32)
    whole[..., 4] = -np.inf
    golden = replace(
        golden,
        problem=replace(golden.problem, form=WithTotals()),
        rows=rows,
        expected={"totals": whole[..., rows].astype(float)},
        bound={"totals": np.full((2, 3, 2), 1e-6)},
    )
    _, mismatch = compare(golden, ["totals"], {"totals": edit(whole)})
    assert (mismatch and mismatch.kind) == kind


def test_damage_counts_every_output():
    golden = stored_golden("cache.decode", "float32")
    outputs = {name: x.astype(np.float32) for name, x in golden.expected.items()}
    outputs["out"] = outputs["out"] * np.nan
    outputs["present_value"] = outputs["present_value"] + 3
    found = damage(golden, outputs)
    assert (found.error, found.wrong, found.not_finite) == pytest.approx((3, 2 / 3, 1 / 3))
