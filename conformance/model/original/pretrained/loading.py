"""A folder or a hub id as a config, and as each class that the file may have come from."""

import dataclasses
import importlib
import os
import typing
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import torch

from ....errors import UsageError
from ...against import Pretrained
from ...evaluate.oracle import Oracle
from ..protocol import one_line

_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # It would ask a server to convert the checkpoint.
    "USE_HUB_KERNELS": "0",
    "TRANSFORMERS_VERBOSITY": "error",
}


@cache
def config_of(pretrained: Pretrained) -> Any:
    transformers = _transformers()
    try:
        return transformers.AutoConfig.from_pretrained(pretrained.name, **_safely(pretrained))
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise UsageError(
                f"{pretrained} needs code from its own repository, which is never run;"
                " load it in a function, and give --against FILE.py:NAME"
            ) from None
        what = "is no folder here, and the hub fails" if pretrained.is_on_the_hub else "fails"
        raise UsageError(f"--against {pretrained} {what}: {one_line(error)}") from None


def likely_models(pretrained: Pretrained, file: Oracle) -> Iterator[Any]:
    """The likeliest first. A class for which the checkpoint lacks weights is passed over."""
    lacking = []
    for kind in _classes(config_of(pretrained), file):
        model, missing = _loaded(pretrained, kind)
        if "pooler_output" not in file.network.outputs:
            missing = [key for key in missing if "pooler" not in key]
        lacking.append(missing)
        if not missing:
            yield model
    if all(lacking):
        fewest = min(lacking, key=len, default=["any class that Transformers has"])
        raise UsageError(f"{pretrained} has no weights for {fewest[0]}")


def _transformers() -> Any:
    os.environ.update(_QUIET)
    try:
        return importlib.import_module("transformers")
    except ImportError as error:
        raise UsageError(
            f"--against a Transformers model needs `pip install attncheck[transformers]` ({error})"
        ) from None


def _safely(pretrained: Pretrained) -> dict[str, bool]:
    return {"trust_remote_code": False, "local_files_only": not pretrained.is_on_the_hub}


@lru_cache(1)
def _loaded(pretrained: Pretrained, kind: Any) -> tuple[Any, list[str]]:
    """With the weights that the checkpoint lacks."""
    try:
        model, notes = kind.from_pretrained(
            pretrained.name,
            dtype=torch.float32,
            attn_implementation="eager",  # The fused one drops the softcap.
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **_safely(pretrained),
        )
    except Exception as error:
        raise UsageError(f"{pretrained} cannot be loaded: {one_line(error)}") from None
    misfits = [key if isinstance(key, str) else key[0] for key in notes["mismatched_keys"]]
    return model.eval(), sorted([*notes["missing_keys"], *misfits])


def _classes(config: Any, file: Oracle) -> list[Any]:
    family = importlib.import_module(type(config).__module__.rpartition(".")[0])
    declared = config.architectures or []
    names = [n for n in dir(family) if _names_a_model(n) and n[0].isupper()]
    kinds = [getattr(family, name) for name in names]

    def unlikeliness(kind: Any) -> tuple[int, bool, int]:
        named_outputs = len(file.network.outputs.keys() & _output_fields(kind))
        return -named_outputs, kind.__name__ not in declared, len(kind.__name__)

    return sorted((kind for kind in kinds if hasattr(kind, "forward")), key=unlikeliness)


def _names_a_model(name: str) -> bool:
    return ("Model" in name or "For" in name) and "PreTrained" not in name


def _output_fields(kind: Any) -> set[str]:
    returned = kind.forward.__annotations__.get("return")
    outputs = filter(dataclasses.is_dataclass, typing.get_args(returned) or [returned])
    return {field.name for output in outputs for field in dataclasses.fields(output)}
