"""Everything that a Transformers model gives, under names that a file's outputs can pair with."""

from collections.abc import Iterator
from typing import Any

import torch

from ...scenarios.samples import Sample
from ..adapter import Named
from .caches import cached_tensors


def results_of(output: Any, sample: Sample) -> Named:
    found: Named = {}
    for name, value in output.items():
        if isinstance(value, torch.Tensor):
            found[name] = value
        elif isinstance(value, tuple):
            tensors = (each for each in value if isinstance(each, torch.Tensor))
            found |= {f"{name}.{index}": each for index, each in enumerate(tensors)}
        else:
            found |= {str(slot): tensor for slot, tensor in cached_tensors(value)}
    for name in ("last_hidden_state", "logits"):
        if name in found and found[name].ndim == 3:
            found |= dict(_pooled(name, found[name], sample))
    return found


def _pooled(name: str, tokens: torch.Tensor, sample: Sample) -> Iterator[tuple[str, torch.Tensor]]:
    """What exporters add after a model: a sentence's embedding, or only the next token's logits."""
    yield f"{name}[:, -1:]", tokens[:, -1:]
    vectors = {f"{name}[:, -1]": tokens[:, -1]}
    if name == "last_hidden_state":
        real = torch.tensor(sample.real["main"][:, sample.past :, None])
        if real.shape[:2] != tokens.shape[:2]:
            real = torch.ones_like(tokens[..., :1], dtype=torch.bool)
        vectors[f"{name}[:, 0]"] = tokens[:, 0]
        vectors[f"the mean of {name}"] = (tokens * real).sum(1) / real.sum(1).clamp(min=1)
    for label, vector in vectors.items():
        yield label, vector
        yield f"{label}, normalised", torch.nn.functional.normalize(vector, dim=-1)
