"""ONNX's own Attention tests on ONNX Runtime, for pytest. Only those are collected."""

import onnx.backend.test
import onnxruntime.backend

_tests = onnx.backend.test.BackendTest(onnxruntime.backend, __name__)
TestNodes = _tests.test_cases["OnnxBackendNodeModelTest"]
for _name in [name for name in vars(TestNodes) if name.startswith("test_")]:
    if not _name.startswith("test_attention") or "expanded" in _name or _name.endswith("_cuda"):
        delattr(TestNodes, _name)
