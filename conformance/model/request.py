"""What the user asks of `attncheck model`, checked as far as it can be without the file."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from ...runners.registry import runtimes as registered
from ...spec.artefacts import Artefact
from ...spec.dtypes import Array, Tensors
from ..errors import UsageError, require_known
from .against import Against, Named, parse_against
from .interface.signature import ROLES, Role, Signature
from .npz import read_inputs
from .scenarios.samples import PADDINGS, Padding

Name = TypeVar("Name", bound=str)
StrPath = str | os.PathLike[str]
MAX_SIZE = 2**20


@dataclass(frozen=True)
class Request:
    path: Path
    runtimes: tuple[str, ...] = ()
    """Those that are required. With none, every usable one is tried."""
    against: Against | None = None
    given: Tensors = field(default_factory=dict)
    given_in: Path | None = None
    roles: dict[str, Role] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    causal: bool | None = None
    named_paddings: tuple[Padding, ...] = ()
    lengths: tuple[int, ...] = ()
    label: str = ""
    """The file's name in check ids."""
    stands_for: Path | None = None
    """For a draft of a repaired file: the file beside which its config and its partner lie."""

    def paddings(self, signature: Signature) -> tuple[Padding, ...]:
        """With none named, all that the file's operators promise to take."""
        return self.named_paddings or (("right",) if signature.takes_last_keys else PADDINGS)


def takes_onnx(runtime: str) -> bool:
    return registered()[runtime].takes is Artefact.ONNX


def checked_request(
    path: StrPath,
    runtimes: Iterable[str],
    against: Named | None,
    inputs: StrPath | Mapping[str, Any] | None,
    roles: Mapping[str, str],
    sizes: Mapping[str, int],
    causal: bool | None,
    padding: Iterable[str],
    lengths: int | Iterable[int],
) -> Request:
    named = _known("runtime", runtimes, registered())
    for name in named:
        if not takes_onnx(name):
            raise UsageError(f"{name} does not run ONNX files")
    require_known("role", roles.values(), ROLES)
    lengths = tuple(dict.fromkeys([lengths] if isinstance(lengths, int) else lengths))
    if any(not 0 < size <= MAX_SIZE for size in (*sizes.values(), *lengths)):
        raise UsageError(f"a size or a length must be between 1 and {MAX_SIZE:,}")
    if inputs is None or isinstance(inputs, Mapping):
        given, given_in = inputs or {}, None
    else:
        given, given_in = read_inputs(Path(inputs)), Path(inputs)
    return Request(
        path=Path(path),
        runtimes=named,
        against=None if against is None else parse_against(against),
        given={name: _numbers(name, values) for name, values in given.items()},
        given_in=given_in,
        roles=cast(dict[str, Role], dict(roles)),
        sizes=dict(sizes),
        causal=causal,
        named_paddings=_known("padding", padding, PADDINGS),
        lengths=lengths,
    )


def _known(kind: str, names: Iterable[str], known: Collection[Name]) -> tuple[Name, ...]:
    """One name may be given as a string."""
    listed = tuple(dict.fromkeys([names] if isinstance(names, str) else names))
    require_known(kind, listed, known)
    return cast(tuple[Name, ...], listed)


def _numbers(name: str, values: Any) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:
        raise UsageError(f"--inputs: the rows of {name} differ in length") from None
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise UsageError(f"--inputs: {name} holds {array.dtype}, not real numbers")
    return array
