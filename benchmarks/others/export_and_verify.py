"""PyTorch's own tools: export each check's module, then verify it. Prints the median seconds."""

import random
import statistics
import time

import torch
from torch.onnx.verification import verify_onnx_program

from attncheck.conformance.plan.checks import checks_for
from attncheck.conformance.plan.inputs import feed_for, stored_golden
from attncheck.conformance.plan.selection import Selection
from attncheck.conformance.plan.targets import runtime_target
from attncheck.exporters.modules import Layer, sdpa
from attncheck.runners.tensors import to_torch

checks = checks_for(Selection(routes=["dynamo"], dtypes=["float32"]), runtime_target("ort-cpu"))
seconds = []
for check in random.Random(0).sample(checks, 25):
    feed = feed_for(stored_golden(check.case, check.place.dtype).problem, check.signature.form)
    module, inputs = Layer(check.signature, sdpa).eval(), tuple(map(to_torch, feed.values()))
    start = time.perf_counter()
    verify_onnx_program(torch.onnx.export(module, inputs, dynamo=True, verbose=False))
    seconds.append(time.perf_counter() - start)
print(statistics.median(seconds))
