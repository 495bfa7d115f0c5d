"""`reference.py ours|onnx TOKENS`: seconds for one causal head of size 64, in float64."""

import sys
import time

import onnx
from onnx.reference import ReferenceEvaluator

from attncheck.reference.bound import expected_and_bound
from attncheck.spec.case import case

who, tokens = sys.argv[1], int(sys.argv[2])
sizes = {"batch": 1, "heads": 1, "queries": tokens, "head_size": 64}
problem = case("timed", "4.1", "", causal=True, **sizes).problem("float32")
theirs = ReferenceEvaluator(
    onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 23]>
    attend (double[1,1,?,64] q, double[1,1,?,64] k, double[1,1,?,64] v) => (double[1,1,?,64] out) {
        out = Attention <is_causal = 1> (q, k, v)
    }""")
)
feed = {name: x.astype(float) for name, x in problem.tensors.items()}
start = time.perf_counter()
expected_and_bound(problem) if who == "ours" else theirs.run(None, feed)
print(time.perf_counter() - start)
