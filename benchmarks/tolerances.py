"""The tables of docs/tolerances.md: the bound beside fixed tolerances, and the diagnosis."""

import sys
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from measure import table

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from calibration import faulty_runs, honest_runs, is_a_fault, named_cause, with_fault
from onnx_cases import as_problem, onnx_cases

from attncheck.conformance.judging.compare import values
from attncheck.conformance.plan.inputs import fresh_golden, stored_golden
from attncheck.reference.faults import FAULTS
from attncheck.spec.dtypes import DEFAULT_DTYPES, PRECISIONS

SEEDS = range(101, 105)
OURS = "attncheck's bound"
# Each is (rtol, atol), for float32, float16 and bfloat16.
FIXED = {
    "ONNX backend tests": [(1e-3, 1e-7)] * 3,
    "Polygraphy": [(1e-5, 1e-5)] * 3,
    "torch.testing": [(1.3e-6, 1e-5), (1e-3, 1e-5), (1.6e-2, 1e-5)],
    "Loose: 1e-4, 1e-2, 5e-2": [(1e-4, 1e-4), (1e-2, 1e-2), (5e-2, 5e-2)],
}
PAIRS = [(f, dtype) for f in FAULTS.values() for dtype in DEFAULT_DTYPES if is_a_fault(f, dtype)]


def alarms(golden, outputs):
    """The tolerances that these outputs fail."""
    failed = {OURS} if values(golden, outputs)[1] else set()
    for name, by_dtype in FIXED.items():
        rtol, atol = by_dtype[DEFAULT_DTYPES.index(golden.problem.dtype)]
        for key, got in outputs.items():
            expected = golden.problem.precision.round(golden.expected[key]).astype(float)
            if not np.allclose(got.astype(float), expected, rtol, atol):
                failed.add(name)
    return failed


@cache
def onnx_goldens(dtype):
    problems = (as_problem(case)[0] for case in onnx_cases())
    return [fresh_golden(problem) for problem in problems if problem.dtype == dtype]


def sizes():
    for dtype in PRECISIONS:
        goldens = (stored_golden(case, dtype) for case in ("core.plain", "length.square-384"))
        yield dtype, *(f"{np.median(golden.bound['out']):.1e}" for golden in goldens)


def main():
    table(("Dtype", "7 keys", "384 keys"), sizes())
    false, worst, count, noisy = Counter(), defaultdict(float), 0, defaultdict(set)
    for dtype in DEFAULT_DTYPES:
        for seed in SEEDS:
            for _, case, golden, outputs in honest_runs(dtype, seed):
                false.update(failed := alarms(golden, outputs))
                noisy[case.name, dtype] |= failed
                worst[dtype], count = max(worst[dtype], values(golden, outputs)[0]), count + 1
    caught, cleanly, theirs = Counter(), Counter(), Counter()
    for fault, dtype in PAIRS:
        runs = faulty_runs(fault, fault.settings[0], dtype)
        found = [(case.name, alarms(golden, outputs)) for case, golden, outputs in runs]
        caught.update({name for _, failed in found for name in failed})
        cleanly.update({name for case, failed in found for name in failed - noisy[case, dtype]})
        wrong = ((g, with_fault(fault, fault.settings[0], g)) for g in onnx_goldens(dtype))
        theirs.update({name for g, outputs in wrong if outputs for name in alarms(g, outputs)})
    heads = (
        "Tolerance",
        f"False alarms in {count:,}",
        f"Faults caught, of {len(PAIRS)}",
        "Caught by a case with no false alarm",
        "Caught with ONNX's inputs",
    )
    columns = (false, caught, cleanly, theirs)
    table(heads, [(name, *(f"{c[name]:,}" for c in columns)) for name in (OURS, *FIXED)])
    print("Worst ratio of a correct kernel:", {d: round(ratio, 2) for d, ratio in worst.items()})
    named = {(f.name, dtype): named_cause(f, dtype, most=None) for f, dtype in PAIRS}
    missed = {pair: cause for pair, cause in named.items() if cause != pair[0]}
    print(f"Named rightly: {len(named) - len(missed)} of {len(named)}. The others: {missed}")


if __name__ == "__main__":
    main()
