"""What a developer's machine may lack. `.ci/run` installs it, and sets CI so that none skips."""

import os
import shutil
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / ".tools"


def _unless(present, what):
    return pytest.mark.skipif(not present and not os.environ.get("CI"), reason=f"needs {what}")


def program(*names):
    return _unless(any(map(shutil.which, names)), names[0])


cuda_provider = _unless((TOOLS / "ort-gpu").exists(), "onnxruntime-gpu, as .ci/run installs it")
old_ort = _unless((TOOLS / "ort-old").exists(), "an old ONNX Runtime, as .ci/run installs it")
vulkan = _unless(os.environ.get("VK_ICD_FILENAMES"), "software Vulkan")
