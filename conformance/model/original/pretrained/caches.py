"""The flat caches of a file, as the Cache objects of Transformers and back."""

from collections.abc import Iterator
from typing import Any

import torch
from transformers import DynamicCache, EncoderDecoderCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from ...interface.names import CacheSlot, cache_slot
from ...interface.signature import Input, Signature
from ...scenarios.samples import Sample
from ..adapter import Named
from ..protocol import CannotBeFed


def filled_cache(config: Any, signature: Signature, sample: Sample, inputs: Named) -> Any:
    own, cross = DynamicCache(config=config), DynamicCache()
    # A file returns every token, so none may be dropped. The mask still has the window.
    own.layers[:] = [
        DynamicLayer() if type(layer) is DynamicSlidingWindowLayer else layer
        for layer in own.layers
    ]
    for layer in own.layers:
        # A recurrent layer counts the tokens too, and positions may be read from the first layer.
        if hasattr(layer, "cumulative_length_linear"):
            layer.cumulative_length_linear += sample.past
    slots: dict[CacheSlot, torch.Tensor] = {}
    for port in _filled_ports(signature, sample):
        if port.token_axis is None and not port.is_ring and not inputs[port.name].any():
            continue  # A recurrent state of zeros is a fresh one.
        if (slot := cache_slot(port.name)) is None:
            raise CannotBeFed(f"it has no counterpart of {port.name}")
        slots[slot] = (
            inputs[port.name] if slot.is_cross else _tokens(inputs[port.name], sample.past)
        )
    for slot in sorted(slot for slot in slots if not slot.is_value):
        values = slots[slot._replace(is_value=True)]
        (cross if slot.is_cross else own).update(slots[slot], values, slot.layer)
    return EncoderDecoderCache(own, cross) if config.is_encoder_decoder else own


def _filled_ports(signature: Signature, sample: Sample) -> list[Input]:
    if sample.past:
        return signature.having("cache")
    # A first step computes the cache of cross-attention, if it has the means.
    has_memory = signature.having("ids", "features", side="memory")
    return [] if has_memory else signature.having("cache", side="memory")


def _tokens(cache: torch.Tensor, count: int) -> torch.Tensor:
    """A static cache has slots to spare. A sliding one has lost tokens that no query sees."""
    held = cache[:, :, :count]
    return torch.nn.functional.pad(held, (0, 0, count - held.shape[2], 0))


def cached_tensors(cache: Any) -> Iterator[tuple[CacheSlot, torch.Tensor]]:
    parts = {False: cache}
    if isinstance(cache, EncoderDecoderCache):
        parts = {False: cache.self_attention_cache, True: cache.cross_attention_cache}
    for is_cross, part in parts.items():
        for index, layer in enumerate(getattr(part, "layers", ())):
            if getattr(layer, "keys", None) is not None:
                yield CacheSlot(index, is_cross, is_value=False), layer.keys
                yield CacheSlot(index, is_cross, is_value=True), layer.values
