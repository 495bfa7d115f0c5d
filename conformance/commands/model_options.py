"""The options that `model` and `fix` share."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from ..errors import UsageError

Against = Annotated[
    str | None,
    typer.Option(
        metavar="ORIGINAL",
        help="Also compare with what it was made from: an ONNX file, a Transformers folder"
        " or hub id, or FILE.py:NAME.",
    ),
]
Inputs = Annotated[
    Path | None, typer.Option(metavar="F.npz", help="Your own sample inputs, by name.")
]
Roles = Annotated[
    list[str] | None,
    typer.Option(metavar="INPUT=ROLE", help="Say what an input is, as in pad=hide-mask."),
]
Sizes = Annotated[
    list[str] | None, typer.Option(metavar="AXIS=N", help="Fix the size of a dynamic axis.")
]
Causal = Annotated[
    bool | None,
    typer.Option(
        "--causal/--no-causal",
        help="Whether it is a decoder. Default: judged from its cache, masks and names.",
    ),
]
Padding = Annotated[
    list[str] | None,
    typer.Option(metavar="STYLE", help="Only right, left, holes or empty. Default: all four."),
]
Lengths = Annotated[
    list[int] | None, typer.Option(metavar="N", help="Also check at this many tokens.")
]


def sizes_from(settings: list[str] | None) -> dict[str, int]:
    sizes = pairs_from("--size", settings)
    if not all(number.isdecimal() for number in sizes.values()):
        raise UsageError("--size takes a whole number, as in --size height=224")
    return {axis: int(number) for axis, number in sizes.items()}


def pairs_from(option: str, settings: list[str] | None) -> dict[str, str]:
    if bad := [setting for setting in settings or () if "=" not in setting]:
        raise UsageError(f"{option} takes NAME=VALUE, not {bad[0]!r}")
    pairs = [setting.rsplit("=", 1) for setting in dict.fromkeys(settings or ())]
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise UsageError(f"{option} {name} is given {count} times, and takes one value")
    return dict(pairs)
