"""Mistakes in what the user asked for. The command line prints them and exits with 2."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class UsageError(Exception):
    """Bad usage or bad input. The message names the cause."""


def unknown(kind: str, name: str, known: Collection[str]) -> str:
    close = get_close_matches(name.lower(), known, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."
    return f"unknown {kind} {name!r}. {hint}"


def require_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(unknown(kind, name, known))
