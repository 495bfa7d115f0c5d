"""Any sequence of edits leaves a file that parses, says what was meant, and keeps its comments."""

import random
import tomllib

import pytest

from attncheck.conformance.baseline.editing import BaselineFile
from attncheck.conformance.baseline.entries import Compared, Entry

ENTRY = '[[known]]\ncause = "crash"\nreason = "mine"\ncases = ["a", "b"]\n'
STARTS = [
    "# top\nformat = 1",
    "known = []\n# top\nformat = 1\n",
    '# top\nformat = 1\nknown = [{ cause = "crash", reason = "mine", cases = ["a", "b"] }]\n',
    f"format = 1\n{ENTRY}\n# top\n{ENTRY}",
    f"format = 1\n{ENTRY}[known.ran]\nkernel = 'flash'\n\n# top\n{ENTRY}",
    f'format = 1\n{ENTRY}\n# top\n[compared."x/float32"]\nchecks = ["a/b"]\n\n{ENTRY}',
    'format = 1\n# top\ncompared = { "x/float32" = { checks = ["a/b"] } }\n',
    f'format = 1\n[compared."x/float32"]\nchecks = ["a/b"]\n\n# top\n{ENTRY}',
]


@pytest.mark.parametrize("start", STARTS)
def test_random_edits(tmp_path, start):
    path, draw = tmp_path / "team.toml", random.Random(start)
    for _ in range(12):
        path.write_text(start)
        for _ in range(6):
            file, data = BaselineFile(path), tomllib.loads(path.read_text())
            reasons = [entry["reason"] for entry in data.get("known", [])]
            for index in reversed(range(len(reasons))):
                if draw.random() < 0.5:
                    file.remove(index)
                    del reasons[index]
            for _ in range(draw.randrange(3)):
                reasons.append(f'"{draw.random()}"\n\\ é')
                file.add(Entry("crash", reasons[-1], max_error=1e-5), "why \x1b[31m\n[not a table]")
            key = draw.choice(["x/float32", "y/float16"])
            drop = key in data.get("compared", {}) and draw.random() < 0.5
            file.set_compared(key, Compared(() if drop else ("*/safe",), ("a/safe",)))
            file.save()
            data = tomllib.loads(path.read_text())
            assert [entry["reason"] for entry in data.get("known", [])] == reasons
            assert (key in data.get("compared", {})) != drop
            assert "# top" in path.read_text()
