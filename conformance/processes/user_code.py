"""A function of the user's, from its file or module. Only a worker imports it."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import UsageError, unknown


def function_in(source: str, name: str) -> Callable[..., Any]:
    try:
        module = _module(source)
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot import {source}: {type(error).__name__}: {error}") from None
    try:
        function: object = reduce(getattr, name.split("."), module)
    except AttributeError:
        others = [key for key, value in vars(module).items() if callable(value)]
        raise UsageError(f"{source}: {unknown('function', name, others)}") from None
    if not callable(function):
        raise UsageError(f"{source}:{name} is not callable")
    return function


def _module(source: str) -> ModuleType:
    if not source.endswith(".py"):
        sys.path.append(str(Path.cwd()))
        return importlib.import_module(source)
    path = Path(source).resolve()
    sys.path.insert(0, str(path.parent))  # As for a script, so that it finds its neighbours.
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_under_test"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
