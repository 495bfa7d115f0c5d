import subprocess
import sys

import numpy as np
import onnx
import pytest
from running import attncheck

from attncheck.conformance.cache import default_cache
from attncheck.runners.base import Options
from attncheck.runners.registry import open_runner, runtimes
from attncheck.runners.tensors import to_numpy, to_torch
from attncheck.spec.dtypes import numpy_type

BFLOAT16 = numpy_type("bfloat16")
# Every normal number, of both signs.
_BITS = np.arange(0x0080, 0x7F80, dtype=np.uint16)
NUMBERS = np.stack([_BITS, _BITS | 0x8000]).view(BFLOAT16)
TRANSPOSE = """<ir_version: 10, opset_import: ["": 18]>
    turn (bfloat16[2, N] x) => (bfloat16[N, 2] y) { y = Transpose (x) }"""


@pytest.mark.parametrize("name", ["ort-cpu", "openvino", "onnx-reference"])
def test_bfloat16_goes_in_and_out_bit_for_bit(name):
    graph = onnx.parser.parse_model(TRANSPOSE).SerializeToString()
    session = open_runner(runtimes()[name], Options(default_cache())).load(graph, "bfloat16")
    first = session.run({"x": NUMBERS})["y"]
    session.run({"x": np.zeros_like(NUMBERS)})
    assert (first.dtype, first.tobytes()) == (BFLOAT16, NUMBERS.T.tobytes())


def test_bfloat16_reaches_torch_bit_for_bit():
    assert to_torch(NUMBERS).float().tolist() == NUMBERS.astype(np.float32).tolist()
    assert to_numpy(to_torch(NUMBERS)).tobytes() == NUMBERS.tobytes()


@pytest.mark.parametrize(
    ("name", "library", "switch"),
    [
        ("ort-cpu", "onnxruntime", "ORT_DISABLE_TELEMETRY"),
        ("openvino", "openvino", "OPENVINO_TELEMETRY_OPTOUT"),
    ],
)
def test_telemetry_is_off_before_the_library_is_imported(tmp_path, name, library, switch):
    (tmp_path / f"{library}.py").write_text(
        f"import os; raise ImportError('switch=' + os.environ['{switch}'])"
    )
    env = {"PYTHONPATH": str(tmp_path), switch: "0"}
    assert "switch=1" in attncheck("doctor", "--runtime", name, status=3, env=env).stdout


def test_doctor_says_what_works_and_what_the_rest_needs():
    said = attncheck("doctor", env={"CUDA_VISIBLE_DEVICES": "-1"}).stdout
    lines = {line.split()[0]: line for line in said.splitlines()}
    assert "works" in lines["ort-cpu"]
    assert "unavailable" in lines["ort-cuda"]
    assert "the [gpu] extra" in said
    assert set(runtimes()) <= set(lines)


def test_listing_the_runtimes_imports_none_of_them():
    code = (
        "import sys; from attncheck.runners.registry import runtimes; runtimes();"
        "sys.exit(bool({'torch', 'onnxruntime', 'openvino', 'onnx'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
