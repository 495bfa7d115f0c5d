"""What native code prints, for libraries that tell some things in no other way."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

STDOUT, STDERR = 1, 2


@dataclass
class Printed:
    text: str = ""
    """It is set when the block ends."""


@contextmanager
def captured(descriptor: int) -> Iterator[Printed]:
    printed = Printed()
    with tempfile.TemporaryFile() as file:
        saved = os.dup(descriptor)
        os.dup2(file.fileno(), descriptor)
        try:
            yield printed
        finally:
            os.dup2(saved, descriptor)
            os.close(saved)
            file.seek(0)
            printed.text = file.read().decode(errors="replace")
