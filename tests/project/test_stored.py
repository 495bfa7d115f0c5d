"""What users stored with a release opens, whole. The files in tests/stored are as it wrote them."""

import json

import plugged
import pytest
from running import ROOT, attncheck

from attncheck.conformance.reports.merge import merge
from attncheck.spec.cases import CASES
from attncheck.spec.store import GoldenStore

STORED = ROOT / "tests" / "stored" / "format-1"
RUN = (
    "run",
    "--runtime",
    "moody",
    "--route",
    "onnx-op+25",
    "--dtype",
    "float32",
    "-k",
    "cross.one-",
)


def holds(new, old):
    """Whether all of the old JSON is in the new."""
    if isinstance(old, dict):
        return all(holds(new.get(key), value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize(("name", "status"), [("results.json", 0), ("uncompared.json", 1)])
def test_results(name, status):
    report = merge([STORED / name])
    assert holds(json.loads(report.to_json()), json.loads((STORED / name).read_text()))
    assert report.exit_status == status


def test_a_baseline_and_a_comparison_across_the_upgrade(tmp_path):
    for how, status in (("1.5", 0), ("nan", 1)):
        env, out = plugged.install(tmp_path, how), tmp_path / "new.json"
        attncheck(
            *RUN, "--baseline", STORED / "baseline.toml", "--json", out, status=status, env=env
        )
        attncheck("report", "--compare", STORED / "results.json", out, status=status)


def test_an_exported_folder():
    done = attncheck("run", "--from", STORED / "exported", "--runtime", "ort-cpu")
    assert "(2 pass)" in done.stdout
    assert done.stdout.startswith("Routes that pass what was run"), "it holds one case"


def test_a_folder_for_a_later_spec_is_refused(tmp_path):
    index = (STORED / "exported/index.json").read_text().replace('"spec": "1.0"', '"spec": "99.0"')
    (tmp_path / "index.json").write_text(index)
    assert "upgrade it" in attncheck("run", "--from", tmp_path, status=2).stderr


def test_a_fuzzed_case(tmp_path):
    case = STORED / "fuzzed.safetensors"
    attncheck("fuzz", case, status=1, env=plugged.install(tmp_path, "1.5", at=1))
    attncheck("fuzz", case, env=plugged.install(tmp_path))


def test_goldens():
    golden = GoldenStore(STORED / "goldens").load(CASES["cross.one-key"], "float16")
    # With one key, every query gets its value.
    assert (golden.expected["out"] == golden.problem.tensors["v"]).all()
