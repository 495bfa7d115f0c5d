"""Nothing of the user's is lost, and bad files get one line."""

import os
import shlex
import subprocess

import pytest
from running import COMMAND, attncheck, refused

RUN = ("run", "--runtime", "ort-cpu", "-k", "core.plain/onnx-op+24/ort-cpu/float32")
FORMATS = ("--json", "--junit", "--html", "--markdown")


@pytest.mark.parametrize(
    "redirected",
    ["/dev/stdout >> ci.log", "/dev/stderr 2>> ci.log", "/dev/fd/7 7>> ci.log", "ci.log >> ci.log"],
)
def test_a_log_is_added_to(tmp_path, redirected):
    (log := tmp_path / "ci.log").write_text("earlier steps\n")
    script = f"{shlex.join([COMMAND, *RUN])} --markdown {redirected}"
    assert subprocess.run(script, shell=True, cwd=tmp_path, capture_output=True).returncode == 0
    assert log.read_text().startswith("earlier steps\n## attncheck")


def test_github_s_job_summary_is_added_to(tmp_path):
    (summary := tmp_path / "summary").write_text("# Build\n")
    attncheck(*RUN, "--markdown", summary, env={"GITHUB_STEP_SUMMARY": str(summary)})
    assert summary.read_text().startswith("# Build\n## attncheck")


@pytest.mark.parametrize(
    ("option", "name", "content"),
    [
        ("--json", "pyproject.toml", b"[project]\n"),
        ("--json", "index.json", b'{"format": 1, "spec": "1.0", "tests": []}'),
        ("--json", "a.onnx", b"\x08\x0a\x12\x07pytorch"),
        ("--junit", "pom.xml", b"<?xml version='1.0'?><project/>"),
        ("--html", "index.html", b"<!doctype html><title>Mine</title>"),
        ("--markdown", "README.md", b"# attncheck\n"),
    ],
)
def test_a_report_does_not_replace_a_file_of_another_kind(tmp_path, option, name, content):
    (path := tmp_path / name).write_bytes(content)
    assert "is not replaced" in refused(*RUN, option, path)
    assert path.read_bytes() == content


def test_a_report_replaces_an_earlier_one_and_keeps_its_permissions_and_link(tmp_path):
    files = {option: tmp_path / option[2:] for option in FORMATS}
    for path in files.values():
        path.symlink_to(f"{path.name}.real")
        path.touch()
        path.chmod(0o640)
    for _ in range(2):
        attncheck(*RUN, *(word for pair in files.items() for word in pair))
    for path in files.values():
        assert (path.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o640)
        assert "no failure" in path.read_text()
    os.link(files["--json"].resolve(), twin := tmp_path / "twin.json")
    assert "is an input" in refused("report", files["--json"], "--json", twin)


@pytest.mark.parametrize(
    "arguments",
    [
        (*RUN, "--json", "loop"),
        (*RUN, "--html", "loop/a.html"),
        (*RUN, "--baseline", "loop", "--accept", "why"),
        ("export", "-o", "loop"),
        ("repro", "all-masked.item-add/dynamo/ort-cpu/float32", "-o", "loop"),
        ("fuzz", "-o", "loop"),
        ("golden", "regen", "--dir", "loop"),
        ("report", "loop"),
    ],
)
def test_a_loop_of_links(tmp_path, arguments):
    (tmp_path / "loop").symlink_to("loop")
    assert "symbolic links" in refused(*arguments, cwd=tmp_path)


@pytest.mark.parametrize("command", [("report",), ("run", "--baseline"), ("fuzz",)])
def test_endless_and_huge_files(tmp_path, command):
    assert "a device" in refused(*command, "/dev/zero")
    with (huge := tmp_path / "huge").open("wb") as file:
        file.truncate(2**32)
    assert "larger than the limit" in refused(*command, huge)


def test_a_pipe_is_read_up_to_a_limit(tmp_path):
    attncheck(*RUN, "--json", out := tmp_path / "a.json")
    command = [COMMAND, "report", "/dev/stdin"]
    assert subprocess.run(command, input=out.read_bytes(), capture_output=True).returncode == 0
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        assert "limit of 256 MiB" in refused("report", "/dev/stdin", stdin=endless.stdout)
        endless.kill()
