import tomllib
from dataclasses import asdict

import plugged
import pytest
from running import attncheck, results

from attncheck.conformance.baseline.matching import TeamFile, every_id, load_baseline
from attncheck.conformance.errors import UsageError
from attncheck.conformance.storage.documents import validated
from attncheck.runners.registry import runtimes

RUN = ("run", "--runtime", "moody", "--route", "onnx-op+25", "--dtype", "float32", "-k", "cross")
ENTRY = 'format = 1\n[[known]]\ncause = "refused"\nreason = "ticket 7"\n'


@pytest.fixture
def gate(tmp_path):
    def run(how, *more, status, at=13):
        env = plugged.install(tmp_path, how, at)
        return attncheck(
            *RUN, "--baseline", "team.toml", *more, status=status, env=env, cwd=tmp_path
        )

    run("1.5", "--accept", 'ticket "7" \\ née', status=0)
    return run


def test_an_accepted_failure_is_known_until_it_changes_or_spreads(gate, tmp_path):
    gate("1.5", "--json", "out.json", status=0)
    (known,) = (r for r in results(tmp_path / "out.json").values() if r["status"] != "pass")
    assert (known["status"], known["case"]) == ("known", "cross.one-query")
    assert 'ticket "7" \\ née' in known["diagnosis"]
    gate("1.5", "--strict", status=1)
    assert "not-finite" in gate("nan", status=1).stdout
    assert "cross.more-keys" in gate("1.5", status=1, at=11).stdout


def test_a_check_that_is_no_longer_compared_fails_until_accepted(gate):
    assert "no-longer-compared" in gate("decline", status=1, at=11).stdout
    gate("decline", "--accept", "dropped on purpose", status=0, at=11)
    gate("decline", status=0, at=11)


def test_a_stale_entry_is_reported_and_fails_only_under_strict(gate):
    assert "Stale baseline entry" in gate("", status=0).stdout
    assert "stale" in gate("", "--strict", status=1).stdout


def test_updating_keeps_comments_reasons_and_line_ends(gate, tmp_path):
    path = tmp_path / "team.toml"
    mine = '# Ask the GPU team.\n[[known]]\ncause = "crash"\nreason = "mine" # keep\n'
    mine += 'runtimes = ["ort-cuda"]\n'
    text = path.read_text().replace("[compared", f"{mine}\n[compared", 1)
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    gate("1.5", "--accept", "second", status=0, at=11)
    assert mine.replace("\n", "\r\n").encode() in path.read_bytes()
    assert '"cross.one-query"' not in path.read_text()
    entries = tomllib.loads(path.read_text("utf-8-sig"))["known"]
    assert [entry["reason"] for entry in entries] == ["mine", "second"]
    before = path.read_bytes()
    gate("1.5", "--accept", "third", status=0, at=11)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2", "format 2 is newer"),
        ("", "format: expected a version"),
        ("format = 1\n[[known]\n", "line 2"),
        (ENTRY.replace("reason", "reson"), "known #1: reson: .*Did you mean 'reason'"),
        (ENTRY.replace("ticket 7", " "), "known #1: reason must say why"),
        (ENTRY + 'runtimes = ["ort-cup"]', "known #1: .*Did you mean 'ort-cpu'"),
        (ENTRY + 'cases = "core.plain"', "known #1: cases: .*list"),
    ],
)
def test_a_malformed_baseline_names_the_file_and_the_place(tmp_path, text, message):
    (path := tmp_path / "team.toml").write_text(text)
    with pytest.raises(UsageError, match=f"team.toml: .*{message}"):
        load_baseline(path)


def test_each_shipped_entry_is_valid_explained_and_matches_checks():
    entries = load_baseline().shipped
    assert validated(TeamFile, {"known": list(map(asdict, entries))}, "").known == entries
    ids = [found for name in runtimes() for found in every_id(name, ("*",))]
    for entry in entries:
        assert entry.id
        assert entry.remedy
        assert entry.versions
        assert any(map(entry.covers, ids)), entry
