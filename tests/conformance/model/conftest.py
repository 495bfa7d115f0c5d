import pytest

from attncheck.conformance.model import analysts, check_model, one_file
from attncheck.conformance.model.evaluate.stepper import stepper_for


class Inline:
    """A worker without its process, whose start takes longer than the check of a toy."""

    def __init__(self, timeout):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def call(self, function, *arguments):
        return function(*arguments)

    stream = call
    close = restart = __exit__


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def judge(monkeypatch):
    """`check_model` in this process. test_command.py runs it with real workers."""
    monkeypatch.setattr(one_file, "Worker", Inline)
    monkeypatch.setattr(analysts, "Worker", Inline)

    def run(file, runtimes=("ort-cpu",), **options):
        stepper_for.cache_clear()
        return check_model(file, runtimes, **options)

    return run
