"""How a model was last checked, so that `repro` needs no more than the id that was printed."""

import json
from pathlib import Path
from typing import Any

from ..cache import default_cache
from .against import Live
from .request import Request


def as_options(request: Request) -> dict[str, Any]:
    """For `check_model`. What exists only in the caller's process is left out."""
    is_named = request.against and not isinstance(request.against, Live)
    return {
        "against": str(request.against) if is_named else None,
        "inputs": request.given_in and str(request.given_in),
        "roles": request.roles,
        "sizes": request.sizes,
        "causal": request.causal,
        "padding": list(request.named_paddings),
        "lengths": list(request.lengths),
    }


def remember(request: Request) -> None:
    options = {"path": str(request.path), **as_options(request)}
    default_cache().put(_key(request.label), json.dumps(options).encode())


def recall(label: str) -> dict[str, Any] | None:
    """The `path` and options with which a file of this name last failed, from this folder."""
    stored = default_cache().get(_key(label))
    return json.loads(stored) if stored else None


def _key(label: str) -> str:
    return f"last check {(str(Path.cwd()), label)!a}"
