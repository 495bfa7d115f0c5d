"""One call of a kernel, as scaled_dot_product_attention is called. Subclasses change steps."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ...spec.artefacts import Call, Layouts
from ...spec.dtypes import Tensors
from ..base import InputsChanged, Unsupported, WrongShape
from ..parameters import Parameters
from ..tensors import has_same_bits

Kernel = Callable[..., Any]
Operands = dict[str, torch.Tensor]
"""Q, K and V have the axes batch, head, token and feature until the moment of the call."""


class Convention:
    def __init__(self, call: Call, parameters: Parameters, feed: Tensors) -> None:
        self.call, self.parameters, self.feed = call, parameters, feed

    def placed(self) -> Tensors:
        """The tensors as the kernel gets them: packed, or in a cache."""
        return self.feed

    def layouts(self) -> Layouts:
        return self.call.layouts

    def invoke(self, kernel: Kernel, given: Operands) -> Operands:
        keywords = self.keywords(given) | ({"attn_mask": given["mask"]} if "mask" in given else {})
        return self.results(kernel(given["q"], given["k"], given["v"], **keywords))

    def keywords(self, given: Operands) -> dict[str, Any]:
        keywords: dict[str, Any] = dict(self.call.keywords)
        if "softcap" in keywords:
            self.keyword_for("softcap")
        if "sinks" in given:
            keywords[self.keyword_for("sinks")] = given["sinks"]
        if self.call.wants_lse:
            keywords[self.keyword_for("lse")] = True
        return keywords

    def keyword_for(self, feature: str) -> str:
        if not (keyword := self.parameters.keyword_for(feature)):
            raise Unsupported(f"its signature has no keyword for {feature}")
        return keyword

    def results(self, returned: object) -> Operands:
        if not self.call.wants_lse:
            return {"out": _tensor(returned)}
        if not isinstance(returned, tuple | list) or len(returned) < 2:
            raise WrongShape("the log-sum-exp was asked for, and the kernel returned no pair")
        return {"out": _tensor(returned[0]), "lse": _tensor(returned[1])}

    def require_unchanged(self, given: Operands, before: Operands) -> None:
        for name, tensor in before.items():
            if not has_same_bits(given[name], tensor):
                raise InputsChanged(f"{name} differs after the call")

    def gathered(self, outputs: Tensors, given: Operands) -> Tensors:
        """The outputs as the spec has them."""
        if "lse" in outputs:
            outputs["lse"][outputs["lse"] == np.inf] = -np.inf
        return outputs

    def beyond_limits(self) -> str:
        """Why a function of this convention may refuse the call, if it may."""
        return ""


def _tensor(returned: object) -> torch.Tensor:
    if not isinstance(returned, torch.Tensor):
        raise TypeError(f"the kernel returned {type(returned).__name__}, not a tensor")
    return returned
