"""flash_attn_func(q, k, v, ...), with the axes batch, token, head and feature."""

from typing import Any

import torch

from ...spec.artefacts import Layouts
from ..base import Unsupported, WrongShape
from .convention import Convention, Kernel, Operands

_WIDEST_HEAD, _PAGE = 256, 256


class Flash(Convention):
    def layouts(self) -> Layouts:
        dense = dict.fromkeys(("q", "k", "v", "new_k", "new_v", "grad_out"), "packed")
        return tuple((dense | dict(self.call.layouts)).items())

    def invoke(self, kernel: Kernel, given: Operands) -> Operands:
        returned = kernel(*(by_token(given[name]) for name in "qkv"), **self.keywords(given))
        return self.by_head(self.results(returned), given)

    def keywords(self, given: Operands) -> dict[str, Any]:
        keywords = super().keywords(given)
        if "slopes" in given:
            keywords[self.keyword_for("alibi")] = given["slopes"]
        if "window_size" in keywords:
            self.keyword_for("window")
        for name in keywords:
            if not self.parameters.takes(name):
                raise Unsupported(f"its signature has no keyword {name}")
        return keywords

    def results(self, returned: object) -> Operands:
        """Some releases of flash-attn 3 and 4 give the log-sum-exp unasked."""
        is_more_than_asked = isinstance(returned, tuple) and returned and not self.call.wants_lse
        return super().results(returned[0] if is_more_than_asked else returned)  # type: ignore[index]

    def by_head(self, outputs: Operands, given: Operands) -> Operands:
        require_shape("out", outputs["out"], (*by_token(given["q"]).shape[:3], given["v"].shape[3]))
        return outputs | {"out": by_token(outputs["out"])}

    def beyond_limits(self) -> str:
        q, v = self.feed["q"], self.feed["v"]
        limits = {
            "float32": q.dtype.name == "float32",
            f"a head size over {_WIDEST_HEAD}": q.shape[3] > _WIDEST_HEAD,
            "a head size that is no multiple of 8": q.shape[3] % 8,
            "V of another head size": q.shape[3] != v.shape[3],
            f"pages that are no multiple of {_PAGE}": self.call.page % _PAGE,
        }
        return next((limit for limit, applies in limits.items() if applies), "")


def by_token(x: torch.Tensor) -> torch.Tensor:
    return x.transpose(1, 2)


def require_shape(name: str, tensor: torch.Tensor, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape:
        raise WrongShape(f"{name} has shape {tuple(tensor.shape)}, expected {shape}")
