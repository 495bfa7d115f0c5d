"""What a developer's machine may lack. `.ci/run` installs it, and sets CI so that none skips."""

import os
import shutil

import pytest


def _unless(present, what):
    return pytest.mark.skipif(not present and not os.environ.get("CI"), reason=f"needs {what}")


def program(*names):
    return _unless(any(map(shutil.which, names)), names[0])


vulkan = _unless(os.environ.get("VK_ICD_FILENAMES"), "software Vulkan")
