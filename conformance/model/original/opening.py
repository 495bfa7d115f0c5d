"""From what `--against` names to an original. PyTorch is imported only if that needs it."""

from collections.abc import Callable
from functools import cache
from typing import Any

from ...errors import UsageError
from ...processes.user_code import function_in
from ..against import Against, Factory, Live, OnnxFile, Pretrained
from ..evaluate.oracle import Oracle
from ..interface.claims import Claims
from ..interface.configs import claims_of_transformers
from .onnx_file import OnnxOriginal
from .protocol import Original, one_line


def claims_of(against: Against | None) -> Claims | None:
    """Those of its config. None if it has no config."""
    if isinstance(against, Pretrained):
        from .pretrained.loading import config_of

        config = config_of(against)
    elif isinstance(against, Factory | Live) and _is_of_transformers(_made(against)):
        config = getattr(_made(against), "config")  # noqa: B009
    else:
        return None
    return claims_of_transformers(config.to_dict(), f"the config of {against}")


def open_original(against: Against, file: Oracle) -> Original:
    """One that cannot be loaded, or that does not run on the usual sample, is a UsageError."""
    if isinstance(against, OnnxFile):
        return OnnxOriginal(against.path, file)
    from .torch_original import TorchOriginal

    if isinstance(against, Pretrained):
        from .pretrained.choosing import adapter_for
        from .pretrained.loading import likely_models

        return TorchOriginal(adapter_for(likely_models(against, file), file, str(against)), file)
    if _is_of_transformers(made := _made(against)):
        from .pretrained.choosing import adapter_for

        return TorchOriginal(adapter_for([made], file, str(against)), file)
    from .bare import BareAdapter

    return TorchOriginal(BareAdapter(made, file, str(against)), file)


def forget_originals() -> None:
    _made.cache_clear()


@cache
def _made(against: Factory | Live) -> Callable[..., Any]:
    import torch

    from .copying import for_evaluation

    if isinstance(against, Live):
        return for_evaluation(against.function)
    factory = function_in(against.file, against.name)
    if isinstance(factory, torch.nn.Module):  # It names the module itself.
        return for_evaluation(factory)
    try:
        made = factory()
    except (Exception, SystemExit) as error:
        raise UsageError(f"{against}() fails: {one_line(error)}") from None
    if not callable(made):
        raise UsageError(f"{against}() returns {type(made).__name__}, not a module or a function")
    return for_evaluation(made)


def _is_of_transformers(made: object) -> bool:
    """Asked without importing Transformers, which need not be installed."""
    return any(kind.__module__.startswith("transformers.models.") for kind in type(made).__mro__)
