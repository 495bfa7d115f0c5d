"""An id that `model` printed works in `repro`. The script fails, and passes on a right file."""

import re
import subprocess
import sys

import model_toys as toys
import pytest
from running import attncheck


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTNCHECK_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def script(*arguments):
    command = [sys.executable, "out/repro.py", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("write", "fault", "options", "stands_alone", "said"),
    [
        (toys.decoder, "counts-padding", ("--runtime", "ort-cpu"), True, "expected"),
        (toys.decoder, "top-left", ("--runtime", "openvino"), True, "expected"),
        (toys.encoder, "infinite", ("--runtime", "ort-cpu"), True, "is NaN"),
        (toys.encoder, "frozen", ("--runtime", "ort-cpu"), True, "Reshape"),
        (
            toys.encoder,
            "all:doubled-scale",
            ("--runtime", "ort-cpu", "--against", "right.onnx"),
            True,
            "expected",
        ),
        (toys.encoder, "doubled-scale", ("--runtime", "ort-cpu"), False, "scale-differs"),
    ],
)
def test_a_printed_id(tmp_path, write, fault, options, stands_alone, said):
    right, wrong = write(tmp_path / "right.onnx"), write(tmp_path / "it's é.onnx", fault=fault)
    printed = re.search("e.g. (.*)", attncheck("model", wrong, *options, status=1).stdout)[1]
    attncheck("repro", printed, "-o", "out")
    assert ("attncheck" not in (tmp_path / "out/repro.py").read_text()) == stands_alone
    assert printed in (tmp_path / "out/report.md").read_text()
    failing = script()
    assert failing.returncode == 1
    assert said in failing.stderr
    assert script(right).returncode == 0


def test_elsewhere_it_needs_the_file(tmp_path):
    check, file = "left-padding-self/m/ort-cpu/float32", toys.encoder(tmp_path / "m.onnx")
    assert "add --model" in attncheck("repro", check, "-o", "out", status=2).stderr
    assert (
        "does not fail" in attncheck("repro", check, "-o", "out", "--model", file, status=1).stderr
    )
    assert not (tmp_path / "out").exists()
    attncheck("repro", check, "-o", "out", "--model", toys.encoder(file, fault="length"))
    assert script().returncode == 1
