"""The manual's examples, run as they stand."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from running import ROOT

from attncheck.conformance.baseline.loading import load_baseline
from attncheck.conformance.results.ids import CheckId
from attncheck.conformance.storage.settings import load_settings

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ENV = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.xdist_group("every export")
@pytest.mark.parametrize(
    "name", ["ci", "evidence", "extending", "formats", "kernel", "python", "safe-export"]
)
def test_examples_run(name, tmp_path):
    page, commands = ROOT / "docs" / f"{name}.md", []
    for number, code in enumerate(blocks(page, "python")):
        file = named[1] if (named := re.match(r"# (\w+\.py)\n", code)) else f"example{number}.py"
        (tmp_path / file).write_text(code)
        commands.append(f"python {file}")
    commands += [line for code in blocks(page, "sh") for line in code.splitlines()]
    assert commands
    for command in commands:
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=ENV, capture_output=True, text=True
        )
        assert done.returncode == command.endswith("# exits 1"), (command, done.stdout, done.stderr)


def test_the_example_settings_and_baseline_load(tmp_path):
    (tmp_path / "pyproject.toml").write_text(blocks(ROOT / "docs/ci.md", "toml")[0])
    settings = load_settings(tmp_path)
    settings.baseline.write_text(blocks(ROOT / "docs/formats.md", "toml")[0])
    (entry,) = load_baseline(settings.baseline).team.known
    assert entry.covers(CheckId.parse("mask.short-bool/onnx-op+24/ort-cpu+noopt/float16"))


def test_the_example_runtime_joins_the_gate(tmp_path):
    page = ROOT / "docs/extending.md"
    (tmp_path / "my_runtime.py").write_text(blocks(page, "python")[1])
    (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[attncheck.runtimes]\nmine = my_runtime:MINE\n")
    command = ["attncheck", "run", "--runtime", "mine", "-k", "core.plain/onnx-op+24/"]
    done = subprocess.run(command, env=ENV | {"PYTHONPATH": str(tmp_path)}, capture_output=True)
    assert b"(1 pass, 2 unsupported)" in done.stdout


@pytest.mark.xdist_group("every export")
def test_the_readme_shows_real_output():
    command, *shown = blocks(ROOT / "README.md", "console")[0].splitlines()
    done = subprocess.run(command[2:], shell=True, env=ENV, capture_output=True, text=True)
    assert done.stdout.splitlines() == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
