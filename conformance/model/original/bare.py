"""Any module or function. Inputs and outputs are paired by name, and the rest in order."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from inspect import Parameter
from typing import Any

import torch

from ...errors import UsageError
from ..evaluate.oracle import Oracle
from ..findings import causes
from ..findings.finding import Finding, few_names
from ..scenarios.samples import Sample, unpadded
from .adapter import Named, running, tensors_for
from .protocol import OriginalFailed, Pairing

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class BareAdapter:
    def __init__(self, function: Callable[..., Any], file: Oracle, name: str) -> None:
        self._function = function
        self.module = function if isinstance(function, torch.nn.Module) else None
        self._signature = _signature_of(self.module.forward if self.module else function)
        self._places, self._further = _places(self._signature, list(file.network.inputs), name)
        usual = unpadded(file.signature)
        try:
            results = self._results(tensors_for(file.signature, usual))
        except OriginalFailed as error:
            raise UsageError(f"{name} does not run on the file's inputs: {error}") from None
        if not results:
            raise UsageError(f"{name} returns no tensor")
        self._partners = _paired(list(file.network.outputs), list(results))
        self.paired_outputs = set(self._partners)
        lonely = file.network.outputs.keys() - self._partners.keys()
        lonely |= results.keys() - self._partners.values()
        faults = (Finding(causes.OUTPUT_UNPAIRED, few_names(lonely)),) if lonely else ()
        self.pairing = Pairing(name, faults)

    def __call__(self, sample: Sample, inputs: Named) -> Named:
        results = self._results(inputs)
        if missing := set(self._partners.values()) - results.keys():
            raise OriginalFailed(f"it no longer returns {few_names(missing)}")
        return {ours: results[theirs] for ours, theirs in self._partners.items()}

    def _results(self, inputs: Named) -> Named:
        call = self._signature.bind_partial()
        call.arguments.update({place: inputs[name] for place, name in self._places.items()})
        call.apply_defaults()
        arguments, keywords = list(call.args), dict(call.kwargs)
        if _takes(self._signature, Parameter.VAR_POSITIONAL):
            arguments += [inputs[name] for name in self._further]
        else:
            keywords |= {name: inputs[name] for name in self._further}
        with running():
            return dict(_flattened(self._function(*arguments, **keywords), "result"))


def _signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # TorchScript and built-in functions have none.
        return inspect.Signature([Parameter("inputs", Parameter.VAR_POSITIONAL)])


def _takes(signature: inspect.Signature, *kinds: object) -> bool:
    return any(parameter.kind in kinds for parameter in signature.parameters.values())


def _places(
    signature: inspect.Signature, inputs: list[str], name: str
) -> tuple[dict[str, str], list[str]]:
    """The input for each parameter, and the inputs that are left for *args or **kwargs."""
    single = [p for p in signature.parameters.values() if p.kind not in _VARIADIC]
    positional = [p.name for p in single if p.kind in _POSITIONAL or p.name in inputs]
    places = _paired(positional, inputs)
    further = [each for each in inputs if each not in places.values()]
    if further and not _takes(signature, *_VARIADIC):
        raise UsageError(f"{name} has no parameter for the file's input {few_names(further)}")
    if needed := [p.name for p in single if p.default is p.empty and p.name not in places]:
        raise UsageError(f"{name} needs {few_names(needed)}, for which the file has no input")
    return places, further


def _paired(ours: list[str], theirs: list[str]) -> dict[str, str]:
    by_name = {name: name for name in ours if name in theirs}
    others = ([name for name in side if name not in by_name] for side in (ours, theirs))
    return by_name | dict(zip(*others, strict=False))


def _flattened(result: Any, name: str) -> Iterator[tuple[str, torch.Tensor]]:
    """Each tensor in it, in order, under its key or field if it has one."""
    prefix = "" if name == "result" else f"{name}."
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, torch.Tensor):
        yield name, result
    elif isinstance(result, Mapping):
        for key, value in result.items():
            yield from _flattened(value, f"{prefix}{key}")
    elif isinstance(result, list | tuple):
        for index, value in enumerate(result):
            yield from _flattened(value, f"{name}.{index}")
    elif hasattr(result, "layers"):  # A cache of Transformers.
        yield from _flattened([(layer.keys, layer.values) for layer in result.layers], name)
