import numpy as np
from onnx_cases import as_problem, onnx_cases

from attncheck.reference.bound import expected_and_bound
from attncheck.reference.forward import Attention


def test_agrees_with_every_attention_case_that_onnx_generates():
    assert len(onnx_cases()) > 60
    disagreements = []
    for case in onnx_cases():
        problem, theirs, step = as_problem(case)
        expected, bound = expected_and_bound(problem)
        if "weights" in theirs and step != "weights":
            before_softmax = getattr(Attention(problem), step)
            np.testing.assert_allclose(
                theirs.pop("weights"), before_softmax, 1e-5, err_msg=case.name
            )
        for name, got in theirs.items():
            if not (abs(got.astype(float) - expected[name]) <= bound[name]).all():
                disagreements.append(f"{case.name} {name}")
    assert not disagreements
