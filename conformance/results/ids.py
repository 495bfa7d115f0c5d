"""The id of a check, and patterns for ids."""

import re
from collections.abc import Callable
from fnmatch import translate
from functools import cache
from typing import Any, NamedTuple, Self

from ..errors import UsageError

DRAWN = "~"
"""Joins a case's name to the digest of inputs that the fuzzer drew for it."""


class Label(str):
    """A route or a runtime as ids spell it: its name, then `+variant` if it has several."""

    __slots__ = ()

    @classmethod
    def of(cls, name: str, variant: str) -> Self:
        return cls(f"{name}+{variant}" if variant else name)

    @property
    def name(self) -> str:
        return str(self).partition("+")[0]

    @property
    def variant(self) -> str:
        return self.partition("+")[2]

    def answers_to(self, choice: str) -> bool:
        """A name chooses all its variants."""
        return choice in (self, self.name)


class Place(NamedTuple):
    """Where a case is run."""

    route: Label
    runtime: Label
    dtype: str


class CheckId(NamedTuple):
    case: str
    place: Place

    @classmethod
    def parse(cls, text: str) -> "CheckId":
        case, _, place = text.partition("/")
        if place.count("/") != 2:
            raise UsageError(f"{text!r} is not a check id, which is case/route/runtime/dtype")
        return cls(case, _parsed_place(place))

    def __str__(self) -> str:
        return "/".join((self.case, *self.place))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> Any:
        """An id in a file is parsed before the rest is validated."""
        return {"type": "is-instance", "cls": cls}


@cache
def _parsed_place(text: str) -> Place:
    route, runtime, dtype = text.split("/")
    return Place(Label(route), Label(runtime), dtype)


@cache
def matcher(*patterns: str) -> Callable[[str], object]:
    """Whether a name fits any of these shell-style patterns."""
    return re.compile("|".join(map(translate, patterns)) or "$^").match


def is_selected(check: CheckId, tags: tuple[str, ...], pattern: str) -> bool:
    """Whether `-k pattern` selects this check."""
    as_planned = "/".join((check.case.partition(DRAWN)[0], *check.place))
    return pattern in tags or bool(matcher(f"*{pattern}*")(as_planned))
