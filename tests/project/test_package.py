"""What users install, and what keeps the project honest."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from needs import program
from running import ROOT

FOLDERS = ("spec", "reference", "exporters", "runners", "conformance")


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


@pytest.fixture
def source(tmp_path):
    """A copy to build in, so that nothing left over in the checkout can reach the wheel."""
    copy = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "__init__.py", "py.typed"):
        shutil.copy(ROOT / name, copy)
    return copy


def test_the_wheel_built_through_the_sdist_is_whole_and_runs(source, tmp_path):
    files = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    built = run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(site := tmp_path / "site é")
    assert shipped == {f"attncheck/{name}" for name in files - {"pyproject.toml", "README.md"}}

    before = set(site.rglob("*"))
    main = "import attncheck.conformance.commands.app as app; print(app.__file__); app.main()"
    options = ("--runtime", "onnx-reference", "--route", "onnx-op+24", "-k", "cross", "--html", "a")
    env = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    done = run(sys.executable, "-c", main, "run", *options, env=env, cwd=tmp_path)
    assert (done.returncode, done.stdout.startswith(str(site))) == (0, True), done
    assert set(site.rglob("*")) == before


def test_mypy_sees_across_the_folders(source):
    (source / ".typing").mkdir()
    (source / ".typing" / "attncheck").symlink_to("..")
    (source / "runners" / "wrong.py").write_text(
        "from ..spec.dtypes import storage_name\nstorage_name(3)\n"
    )
    done = run(sys.executable, "-m", "mypy", "-m", "attncheck.runners.wrong", cwd=source)
    assert 'Argument 1 to "storage_name" has incompatible type "int"' in done.stdout


@program("actionlint")
def test_the_workflow_is_valid():
    done = run("actionlint", *ROOT.glob(".github/workflows/*.yml"), cwd=ROOT)
    assert (done.returncode, done.stdout) == (0, "")
