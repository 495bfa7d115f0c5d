import tomllib

import plugged
import pytest
from running import attncheck, results

from attncheck.conformance.baseline.loading import load_baseline
from attncheck.conformance.errors import UsageError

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


def test_accepting_fixing_and_accepting_again(gate, tmp_path):
    gate("", "--accept", "fixed", status=0)
    assert "known" not in tomllib.loads((tmp_path / "team.toml").read_text())
    gate("1.5", "--accept", "back again", status=0)
    gate("1.5", status=0)


@pytest.mark.parametrize(
    ("seen", "worse", "what"),
    [
        ("1.001", "100", "the error is"),
        ("first-row", "every-row", "the share of wrong elements"),
        ("double", "double-nan", "the share of NaN"),
    ],
)
def test_an_entry_accepts_the_failure_that_was_seen_and_no_worse(gate, tmp_path, seen, worse, what):
    gate(seen, "--accept", "seen", "--json", "old.json", status=0, at=11)
    gate(seen, "--json", "same.json", status=0, at=11)
    assert what in gate(worse, "--json", "new.json", status=1, at=11).stdout
    attncheck("report", "--compare", "old.json", "same.json", cwd=tmp_path)
    compared = attncheck("report", "--compare", "old.json", "new.json", status=1, cwd=tmp_path)
    assert "Got worse: 1" in compared.stdout


def test_a_known_refusal_does_not_excuse_a_check_that_was_compared(gate, tmp_path):
    with (tmp_path / "team.toml").open("a") as file:
        file.write(ENTRY.removeprefix("format = 1"))
    assert "now known" in gate("refuse", status=1, at=11).stdout


def test_an_incomplete_run_changes_nothing(gate, tmp_path):
    before = (tmp_path / "team.toml").read_bytes()
    assert "is unchanged" in gate("vanish", "--accept", "no", status=3).stdout
    assert (tmp_path / "team.toml").read_bytes() == before


def test_an_entry_for_the_long_tier_outlasts_a_run_without_it(gate, tmp_path):
    entry = ENTRY.removeprefix("format = 1") + 'cases = ["length.keys-32k"]\nruntimes = ["moody"]\n'
    with (tmp_path / "team.toml").open("a") as file:
        file.write(entry)
    assert "Stale" not in gate("1.5", "--accept", "again", status=0).stdout
    assert entry in (tmp_path / "team.toml").read_text()
