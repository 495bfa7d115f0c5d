"""Which failures an entry accepts, and the shipped ones in particular."""

from dataclasses import asdict

import plugged
import pytest
from running import attncheck

from attncheck.conformance.baseline.entries import Entry, TeamFile, names_runtime
from attncheck.conformance.baseline.loading import load_baseline
from attncheck.conformance.baseline.staleness import every_check
from attncheck.conformance.results.ids import CheckId, Label, matcher
from attncheck.conformance.results.result import Damage, Result
from attncheck.conformance.storage.documents import validated
from attncheck.reference.faults import FAULTS
from attncheck.runners.registry import runtimes

SHIPPED = load_baseline().shipped
FOR_THE_FUZZER = ("*~*",)


def test_each_shipped_entry_is_valid_explained_and_matches_checks():
    assert validated(TeamFile, {"known": list(map(asdict, SHIPPED))}, "").known == SHIPPED
    places = {place: cases for name in runtimes() for place, cases in every_check(name).items()}
    for entry in SHIPPED:
        assert entry.id
        assert entry.remedy
        assert entry.versions
        cases = [case for place in filter(entry.covers_place, places) for case in places[place]]
        assert any(map(entry.covers_case, cases)) or (cases and entry.cases == FOR_THE_FUZZER)


def test_no_shipped_entry_accepts_wrong_values_of_any_size_or_a_family_of_runtimes():
    without_values = ("refused", "export-failed", "crash", "load-crash", "fallback", "wrong-shape")
    without_values += ("nan-query-lost", "nan-query-lost-by-pytorch")  # Any number is as wrong.
    for entry in SHIPPED:
        if entry.cause in FAULTS:
            assert not FAULTS[entry.cause].fit, entry
        elif entry.cause not in without_values and entry.cases != FOR_THE_FUZZER:
            assert entry.max_error or entry.max_ratio, entry
        for pattern in set(entry.runtimes) - {"*"}:
            assert list(filter(matcher(pattern), runtimes())) == [pattern.rstrip("*")]


def test_garbage_in_empty_rows_is_not_the_known_mean_of_v(tmp_path):
    chosen = ("--runtime", "ort-moody", "-k", "all-masked.item-bool/dynamo/ort-moody/float16")
    assert "(1 known)" in attncheck("run", *chosen, env=plugged.install(tmp_path)).stdout
    done = attncheck("run", *chosen, status=1, env=plugged.install(tmp_path, "garbage", at=7))
    assert "got 60000" in done.stdout


def test_a_plug_in_does_not_inherit_the_excuses_of_onnx_runtime(tmp_path):
    chosen = ("--route", "onnx-op+24", "--dtype", "float32", "-k", "padding")
    attncheck("run", "--runtime", "ort-cpu", *chosen)
    attncheck("run", "--runtime", "ort-moody", *chosen, status=1, env=plugged.install(tmp_path))


@pytest.mark.parametrize(
    ("pattern", "label", "named"),
    [
        ("ort-*", "ort-cuda+noopt", True),
        ("ort-*", "ort-mine", False),
        ("ort-cpu*", "ort-cpu-next", False),
        ("ort-mine*", "ort-mine+fast", True),
        ("acme-*", "acme-npu", True),
        ("*", "ort-mine", True),
    ],
)
def test_which_runtimes_a_pattern_stands_for(pattern, label, named):
    assert names_runtime(pattern, Label(label)) == named


@pytest.mark.parametrize(
    ("cause", "damage", "accepted"),
    [
        ("wrong-dtype", Damage(0, 0, 0), True),
        ("wrong-dtype", Damage(5, 0.5, 0), False),
        ("wrong-shape", Damage(0, 0, 0.1), False),
        ("empty-rows-not-zero", Damage(0, 0.5, 0.5), False),
        ("empty-rows-nan", Damage(0, 0.5, 0.5), True),
    ],
)
def test_an_entry_with_no_limits_accepts_only_what_its_cause_implies(cause, damage, accepted):
    check_id = CheckId.parse("core.plain/dynamo/ort-cpu/float32")
    result = Result(check_id, ("core",), "dynamo", "fail", cause=cause, damage=damage)
    assert Entry(cause, "why").accepts(result) == accepted
