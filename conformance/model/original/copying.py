"""The user's module as it is to be evaluated. Theirs is left as it is."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from ...errors import UsageError
from .protocol import one_line


def for_evaluation(function: Callable[..., Any]) -> Callable[..., Any]:
    """In float32 on the CPU, with no dropout and with eager attention.

    The copy shares the parameters that are already so.
    """
    if not isinstance(function, torch.nn.Module):
        return function
    shared: dict[int, Any] = {
        id(parameter): torch.nn.Parameter(parameter.detach(), requires_grad=False)
        for parameter in function.parameters()
    }
    # A weight that a hook computes, as weight_norm's, cannot be copied while it has a gradient.
    computed = (value for part in function.modules() for value in vars(part).values())
    shared |= {id(value): value.detach() for value in computed if isinstance(value, torch.Tensor)}
    try:
        module = copy.deepcopy(function, shared).cpu().float().eval()
    except Exception as error:
        name = type(function).__name__
        raise UsageError(f"{name} cannot be copied to the CPU: {one_line(error)}") from None
    for part in module.modules():
        if callable(choose := getattr(part, "set_attn_implementation", None)):
            choose("eager")  # Transformers' fused attention drops the softcap.
    return module
