"""PyTorch code, called as the ONNX file is called."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ....spec.dtypes import Array
from ..interface.signature import Signature
from ..scenarios.feeds import feed
from ..scenarios.samples import Sample
from .protocol import OriginalFailed, Pairing, one_line

Named = dict[str, torch.Tensor]


class Adapter(Protocol):
    pairing: Pairing
    paired_outputs: set[str]

    @property
    def module(self) -> torch.nn.Module | None:
        """None for a plain function."""

    def __call__(self, sample: Sample, inputs: Named) -> Named:
        """Both are under the file's names."""


def tensors_for(signature: Signature, sample: Sample) -> Named:
    """What the file is fed, in float32. They are copies, since a module may write to them."""
    arrays = feed(signature, sample)
    return {
        port.name: torch.tensor(
            arrays[port.name].astype("float32" if port.is_float else port.dtype)
        )
        for port in signature.inputs
    }


def as_array(tensor: torch.Tensor) -> Array:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()


@contextmanager
def running() -> Iterator[None]:
    """With attention in plain operators, which can be watched and disturbed."""
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH):
            yield
    except OriginalFailed:
        raise
    except (Exception, SystemExit) as error:
        raise OriginalFailed(one_line(error)) from None
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
