import hashlib
import json
import os
from dataclasses import replace

import pytest
import safetensors.torch
from running import attncheck

from attncheck.conformance.errors import UsageError
from attncheck.conformance.plan import goldens
from attncheck.spec.cases import CASES
from attncheck.spec.designs import shift
from attncheck.spec.store import SHIPPED

FEW = [CASES["core.plain"], CASES["causal.square"]]


@pytest.fixture
def folder(tmp_path):
    goldens.regenerate(tmp_path, FEW)
    assert goldens.verify(tmp_path, FEW) == []
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_shipped_goldens_are_current_on_other_blas_kernels_and_threads():
    other = {"OPENBLAS_CORETYPE": "Nehalem", "OPENBLAS_NUM_THREADS": "2"}
    assert "0 problems" in attncheck("golden", "verify", env=other).stdout
    assert sum(map(os.path.getsize, SHIPPED.iterdir())) < 15e6


def test_they_are_readable_without_our_code():
    entry = json.loads((SHIPPED / "manifest.json").read_text())["cases"]["causal.square"]
    path = SHIPPED / entry["file"]
    assert hashlib.sha256(path.read_bytes()).hexdigest() == entry["sha256"]
    tensors = safetensors.torch.load_file(path)
    # The first query sees only the first key.
    first = tensors["bfloat16/input/v"][:, :, 0].float()
    assert tensors["bfloat16/expected/out"][:, :, 0].equal(first)


@pytest.mark.parametrize(
    ("word", "damage"),
    [
        ("missing", lambda path: path.unlink()),
        ("corrupt", lambda path: path.write_bytes(path.read_bytes()[:-9])),
        ("edited", lambda path: path.write_bytes(path.read_bytes()[:-1] + b"\x01")),
    ],
)
def test_damage_is_named_and_repaired(folder, word, damage):
    before = contents(folder)
    damage(folder / "core.plain.safetensors")
    (problem,) = goldens.verify(folder, FEW)
    assert f"core.plain.safetensors: {word}" in problem
    assert len(goldens.regenerate(folder, FEW)) == 1
    assert contents(folder) == before


def test_a_changed_case_is_stale_and_regen_says_by_how_much(folder):
    changed = [replace(FEW[0], designs=(shift("v", 0.5),)), FEW[1]]
    assert "stale" in goldens.verify(folder, changed)[0]
    assert "expected values moved by up to 0.5" in goldens.regenerate(folder, changed)[0]
    assert goldens.regenerate(folder, changed) == []


def test_orphans_are_found_and_only_our_own_are_removed(folder):
    (folder / "weights.safetensors").write_text("the user's")
    assert sum("orphaned," in line for line in goldens.verify(folder, FEW[:1])) == 2
    goldens.regenerate(folder, FEW[:1])
    assert set(contents(folder)) == {
        "manifest.json",
        "core.plain.safetensors",
        "weights.safetensors",
    }


@pytest.mark.parametrize("manifest", ['{"format": 2, "cases": {}}', '{"name": "my app"}'])
def test_regen_leaves_a_newer_or_foreign_manifest_alone(tmp_path, manifest):
    (tmp_path / "manifest.json").write_text(manifest)
    with pytest.raises(UsageError, match=r"manifest\.json"):
        goldens.regenerate(tmp_path, FEW)
    assert contents(tmp_path) == {"manifest.json": manifest.encode()}


@pytest.mark.parametrize("manifest", [None, '{"format": 1, "spec": "1.0", "cases": {}}', "mine"])
def test_regen_replaces_no_file_that_no_manifest_lists(tmp_path, manifest):
    (tmp_path / "causal.square.safetensors").write_text("the user's")
    if manifest:
        (tmp_path / "manifest.json").write_text(manifest)
    before = contents(tmp_path)
    with pytest.raises(UsageError, match="manifest of goldens"):
        goldens.regenerate(tmp_path, FEW)
    assert contents(tmp_path) == before


def test_an_interrupted_regen_can_be_repeated(folder):
    before = contents(folder)
    (folder / "manifest.json").unlink()
    goldens.regenerate(folder, FEW)
    assert contents(folder) == before
