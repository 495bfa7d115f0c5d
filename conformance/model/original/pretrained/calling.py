"""One way to call a Transformers model with a file's inputs."""

import inspect
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutput

from ...interface.signature import MASKS, Input, Signature
from ...scenarios.samples import Sample
from ..adapter import Named
from .caches import filled_cache

_IN_THE_CACHE_OBJECT = ("cache", "cache-flag", "offset")
_CACHE_NAMES = ("cache", "past_key_values")
"""By version of Transformers."""
_BY_ROLE = {"ids": "input_ids", "positions": "position_ids", "zeros": "token_type_ids"}


@dataclass(frozen=True)
class Call:
    model: Any
    """Or only its encoder."""
    signature: Signature
    counts_real_tokens: bool = False
    """For a file that takes no positions: whether it counts as `generate` does, or as `forward`."""

    def __call__(self, sample: Sample, inputs: Named) -> Any:
        arguments = {
            name: self._value(port, sample, inputs[port.name])
            for port in self.signature.inputs
            if (name := self._parameter(port))
        }
        return self.model(**self._implied(sample, inputs) | arguments, return_dict=True)

    @cached_property
    def parameters(self) -> set[str]:
        return set(inspect.signature(self.model.forward).parameters)

    def unpaired_inputs(self) -> list[str]:
        ports = (port for port in self.signature.inputs if port.role not in _IN_THE_CACHE_OBJECT)
        return [port.name for port in ports if not self._parameter(port)]

    @cached_property
    def _has_two_sides(self) -> bool:
        return "encoder_outputs" in self.parameters and self.signature.has_memory

    def _parameter(self, port: Input) -> str | None:
        if port.role in _IN_THE_CACHE_OBJECT:
            return None
        # To a file of the decoder alone, `input_ids` are the decoder's.
        options = [port.name, self._by_role(port)]
        if self._has_two_sides and port.side == "main":
            options = [port.name if port.name.startswith("decoder_") else f"decoder_{port.name}"]
            options.append(f"decoder_{self._by_role(port)}")
        elif self._has_two_sides and port.role == "features" and port.token_axis is not None:
            options = [port.name, "encoder_outputs"]
        return next((name for name in options if name in self.parameters), None)

    def _by_role(self, port: Input) -> str:
        if port.role in (*MASKS, "lengths"):
            return "attention_mask"
        if port.role == "features":
            is_signal = port.token_axis is None
            return str(self.model.main_input_name) if is_signal else "inputs_embeds"
        return _BY_ROLE.get(port.role or "", "")

    def _value(self, port: Input, sample: Sample, tensor: torch.Tensor) -> Any:
        if self._parameter(port) == "encoder_outputs":
            return BaseModelOutput(last_hidden_state=tensor)
        if port.is_square:
            return _additive(port, tensor)
        if port in self.signature.padders(port.side) and port.role != "ids":
            return torch.tensor(sample.real[port.side]).long()
        return tensor if port.is_float or tensor.dtype == torch.bool else tensor.long()

    def _implied(self, sample: Sample, inputs: Named) -> dict[str, Any]:
        """What the file has built in."""
        signature, found = self.signature, dict[str, Any]()
        cache_parameter = next((name for name in _CACHE_NAMES if name in self.parameters), None)
        if cache_parameter and signature.has_caches:
            cache = filled_cache(self.model.config, signature, sample, inputs)
            found |= {cache_parameter: cache, "use_cache": True}
        elif "use_cache" in self.parameters:
            found["use_cache"] = False
        if self._has_two_sides and not signature.having("ids", "features", side="memory"):
            width = self.model.get_encoder().config.hidden_size  # The cache stands in for them.
            states: Any = torch.zeros(*sample.real["memory"].shape, width)
            found["encoder_outputs"] = BaseModelOutput(last_hidden_state=states)
        if self.counts_real_tokens:
            positions = (torch.tensor(sample.real["main"]).cumsum(1) - 1).clamp(min=0)
            found["position_ids"] = positions[:, sample.past :]
        for extra in ("hidden_states", "attentions"):
            if any(extra in port.name for port in signature.outputs):
                found[f"output_{extra}"] = True
        return found


def _additive(port: Input, mask: torch.Tensor) -> torch.Tensor:
    """Transformers adds a mask of four axes to the scores as it is."""
    if port.role != "additive-mask":
        hidden = mask.bool() if port.role == "hide-mask" else ~mask.bool()
        mask = torch.where(hidden, torch.finfo(torch.float32).min, 0.0)
    return mask.reshape(-1, mask.shape[1] if mask.ndim == 4 else 1, *mask.shape[-2:])
