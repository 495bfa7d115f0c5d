"""Functions on PyTorch's tensors: users' kernels, and its own scaled_dot_product_attention."""

import dis
import platform
import warnings
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..spec.artefacts import Call
from ..spec.dtypes import Tensors
from .base import Options, Refused, RunnerError, Session, Unavailable, Unsupported
from .conventions import BY_ROUTE
from .conventions.convention import Convention, Kernel, Operands
from .cuda import may_be_sticky
from .parameters import Parameters
from .tensors import laid_out, to_numpy, to_torch

_MOST_SCORES = 2**29
_CPU_FLASH = "aten::_scaled_dot_product_flash_attention_for_cpu"
_BACKENDS = {
    "math": SDPBackend.MATH,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
}


class KernelRunner:
    def __init__(self, kernel: Kernel, device: str, facts: dict[str, str]) -> None:
        self.kernel, self.facts = kernel, {"provider": f"torch {device}", **facts}
        self.device, self.parameters = torch.device(device), Parameters.of(kernel)
        try:
            torch.zeros(1, device=self.device).cpu()
        except (AssertionError, RuntimeError) as error:
            raise Unavailable(str(error).splitlines()[0]) from error

    def describe(self) -> dict[str, str]:
        names = {"cpu": f"{platform.machine()} CPU"}
        if self.device.type == "cuda":
            names["cuda"] = torch.cuda.get_device_name(self.device)
        return {
            "version": str(torch.__version__),
            "device": names.get(self.device.type, str(self.device)),
        }

    def load(self, call: Call, dtype: str) -> "KernelSession":
        return KernelSession(self, call, dtype == "tf32")


class TorchRunner(KernelRunner):
    """PyTorch with one backend forced, so that no other can answer in its place."""

    def __init__(self, device: str, options: Options) -> None:
        backend = options.variant or "math"

        def kernel(*tensors: Any, **keywords: Any) -> torch.Tensor:
            if backend == "math" and tensors[0].shape[2] * tensors[1].shape[2] > _MOST_SCORES:
                raise Unsupported("the math backend would hold over 10 GB of scores")
            with warnings.catch_warnings(record=True) as said, sdpa_kernel(_BACKENDS[backend]):
                warnings.simplefilter("always")
                try:
                    return torch.nn.functional.scaled_dot_product_attention(*tensors, **keywords)
                except (RuntimeError, IndexError) as error:
                    if "No available kernel" in str(error) or "No viable backend" in str(error):
                        reasons = (str(w.message).partition(" (Triggered")[0] for w in said)
                        limits = [r for r in reasons if "not used" not in r and "disabled" not in r]
                        raise Unsupported(
                            " ".join(limits) or f"past the limits of {backend}"
                        ) from error
                    raise Refused(str(error)) from error

        super().__init__(kernel, device, {"kernel": backend})


class KernelSession:
    def __init__(self, runner: KernelRunner, call: Call, tf32: bool) -> None:
        self.runner, self.call, self.tf32 = runner, call, tf32

    def run(self, feed: Tensors) -> Tensors:
        call, runner = self.call, self.runner
        convention = BY_ROUTE[call.convention](call, runner.parameters, feed)
        placed = convention.placed()
        dense = {name: to_torch(array).to(runner.device) for name, array in placed.items()}
        layouts = tuple((name, kind) for name, kind in convention.layouts() if name in placed)
        given = laid_out(dense, placed, layouts)
        if runner.device.type == "cuda":
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = self.tf32
        try:
            outputs = self._forward_and_backward(convention, given)
        except RunnerError:
            raise
        except Exception as error:
            if isinstance(error, NotImplementedError) and _is_declared(error):
                raise Unsupported(str(error) or "NotImplementedError") from error
            if (limit := convention.beyond_limits()) and not may_be_sticky(str(error)):
                raise Unsupported(f"it refuses {limit}, as flash-attn may") from error
            raise
        convention.require_unchanged(given, dense)
        return convention.gathered({name: to_numpy(x) for name, x in outputs.items()}, given)

    def _forward_and_backward(self, convention: Convention, given: Operands) -> Operands:
        leaves = {f"d{name}": given[name].requires_grad_() for name in self.call.gradients}
        with torch.set_grad_enabled(bool(leaves)):
            outputs = convention.invoke(self.runner.kernel, given)
        out = outputs["out"]
        if not leaves or out.shape != given["grad_out"].shape:
            return outputs
        if not out.requires_grad:
            raise Refused("the output has no gradient: it is detached from its inputs")
        gradients = torch.autograd.grad(
            out, list(leaves.values()), given["grad_out"], materialize_grads=True
        )
        return outputs | dict(zip(leaves, gradients, strict=True))

    def ran(self) -> dict[str, str]:
        on_gpu = self.runner.device.type == "cuda"
        return {**self.runner.facts, **({"tf32": "on" if self.tf32 else "off"} if on_gpu else {})}


def _is_declared(error: NotImplementedError) -> bool:
    """Whether a `raise` outside PyTorch raised it, and so meant to declare a limit.

    PyTorch raises the same type for a caller's slip, such as a softmax of a bool tensor.
    """
    trace = error.__traceback__
    assert trace
    while trace.tb_next:
        trace = trace.tb_next
    in_pytorch = trace.tb_frame.f_globals.get("__name__", "").partition(".")[0] == "torch"
    instruction = dis.opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]]
    return instruction == "RAISE_VARARGS" and not in_pytorch


def pytorch_loses_nan(session: Session, feed: Tensors) -> bool:
    """Whether this kernel calls PyTorch's flash attention for the CPU, which gives no NaN here."""
    if not isinstance(session, KernelSession):
        return False
    with torch.autograd.profiler.profile() as profile:
        session.run(feed)
    if _CPU_FLASH not in {event.name for event in profile.function_events}:
        return False
    pytorch = KernelRunner(torch.nn.functional.scaled_dot_product_attention, "cpu", {})
    is_causal = bool(dict(session.call.keywords).keys() & {"causal", "is_causal"})
    out = pytorch.load(Call((("is_causal", is_causal),), (), ()), "float32").run(feed)["out"]
    return not np.isnan(out).any()
