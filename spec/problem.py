"""One attention computation: what is asked for (Form), how big (Sizes), and on what (Problem)."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Literal

import numpy as np

from .dtypes import PRECISIONS, Precision, Tensors
from .outputs import Output

_STATE = ("batch", "kv_heads", "head_size", "value_size")


@dataclass(frozen=True)
class Form:
    """Everything about a computation but its sizes and values. SPEC.md defines each field."""

    mask: Literal["", "bool", "add", "add32"] = ""
    """`add32` is additive and stays float32 whatever the dtype."""
    mask_axes: str = ""
    """A letter per axis: Batch, Heads, L queries, S keys, M for fewer than S, 1, or ? for any."""
    causal: bool = False
    window: tuple[int | None, int | None] | None = None
    scale: float | None = None
    softcap: float | None = None
    rope: Literal["", "half", "interleaved"] = ""
    cache: Literal["", "past", "static"] = ""
    block: Literal["", "self", "cross"] = ""
    packed: bool = False
    """Q, K and V lie in memory token by token, with the heads side by side."""
    weights: bool = False
    grad: bool = False
    bias_grad: bool = False
    """With `grad`: the gradient is taken for the additive mask alone."""
    ends_aligned: bool = False
    """With no cache: the last query stands at the last key."""
    alibi: bool = False
    """The bias comes from an input of slopes, and not from a mask."""
    rotated: int = 0
    """With `rope`: the features that it turns, if not all."""
    position_ids: bool = False
    sinks: bool = False
    lse: bool = False
    present: bool = False
    """With no cache: K and V are outputs all the same."""
    ragged: bool = False
    """With a static cache: each batch item has its own number of queries too."""
    page: int = 0
    """With a static cache: it lies in pages of this many tokens."""
    placing: Literal["", "shuffled", "left-padded", "circular"] = ""
    """With a static cache: its rows lie in another order, start late, or wrap around."""
    quantised: Literal["", "int8", "int4", "float8"] = ""
    per_channel: bool = False
    """With `quantised`: each feature of each head has its own scale."""
    rule: Literal["", "linear", "gated", "delta", "gated_delta"] = ""
    """Linear attention, which has a state with this update in place of a softmax."""
    decay_by_feature: bool = False
    performer: bool = False

    @property
    def features(self) -> frozenset[str]:
        """All that sets this apart from plain attention, such as `causal` or `cache:static`.

        It is read from the fields, so a new one is a feature that no route supports yet.
        """
        return _features(self)

    @property
    def outputs(self) -> Mapping[str, Output]:
        return _outputs(self)

    @property
    def all_keys(self) -> str:
        """The name of the axis that holds every key, the past included."""
        if self.cache == "past":
            return "past + keys"
        return "queries" if self.block == "self" else "keys"

    @property
    def inputs(self) -> dict[str, tuple[str, ...]]:
        """The axes of each input, a block's parameters aside."""
        total = self.all_keys
        axes: dict[str, tuple[str, ...]] = {
            "q": ("batch", "heads", "queries", "head_size"),
            "k": ("batch", "kv_heads", "keys", "head_size"),
            "v": ("batch", "kv_heads", "keys", "value_size"),
        }
        if self.block:
            axes = {"x": ("batch", "queries", "width")}
        if self.block == "cross":
            axes["memory"] = ("batch", "keys", "width")
        if self.mask:
            names = {"B": "batch", "H": "heads", "L": "queries", "S": total, "M": "short", "1": "1"}
            full = ("batch", "heads", "queries", "keys")[-len(self.mask_axes) :]
            pairs = zip(self.mask_axes, full, strict=True)
            axes["mask"] = tuple(names.get(letter, f"mask_{axis}") for letter, axis in pairs)
        if self.cache == "past":
            axes["past_key"] = ("batch", "kv_heads", "past", "head_size")
            axes["past_value"] = ("batch", "kv_heads", "past", "value_size")
        if self.cache == "static":
            axes["valid_lengths"] = ("batch",)
        if self.rope:
            pairs_turned = str(self.rotated // 2) if self.rotated else "half_size"
            axes["cos"] = axes["sin"] = ("positions", pairs_turned)
        if self.position_ids:
            axes["position_ids"] = ("batch", "queries")
        if self.ragged:
            axes["query_lengths"] = ("batch",)
        if self.alibi:
            axes["slopes"] = ("batch", "heads")
        if self.sinks:
            axes["sinks"] = ("heads",)
        if self.quantised:
            by_channel = ("1", "kv_heads", "1", "head_size")
            axes["k_scale"] = axes["v_scale"] = by_channel if self.per_channel else ("1",)
        if self.rule:
            axes["past_state"] = _STATE
        if "gated" in self.rule:
            axes["decay"] = (*axes["k"][:3], "head_size" if self.decay_by_feature else "1")
        if "delta" in self.rule:
            axes["beta"] = (*axes["k"][:3], "1")
        if self.performer:
            axes["features"] = ("24", "head_size")
        if self.grad:
            axes["grad_out"] = ("batch", "heads", "queries", "value_size")
        return axes

    def input_type(self, name: str, dtype: str) -> np.dtype[np.generic]:
        if name in ("valid_lengths", "query_lengths", "position_ids"):
            return np.dtype(np.int64)
        if name in ("slopes", "k_scale", "v_scale"):
            return np.dtype(np.float32)
        if name == "mask" and self.mask != "add":
            return np.dtype(np.bool_ if self.mask == "bool" else np.float32)
        return PRECISIONS[dtype].storage


@cache
def _features(form: Form) -> frozenset[str]:
    features = set()
    for field in fields(form):
        value = getattr(form, field.name)
        if value != field.default and field.name != "mask_axes":
            features.add(f"{field.name}:{value}" if isinstance(value, str) else field.name)
    return frozenset(features)


@cache
def _outputs(form: Form) -> Mapping[str, Output]:
    by_head = ("batch", "heads", "queries")
    out = ("batch", "queries", "width") if form.block else (*by_head, "value_size")
    outputs = [Output("out", out, "rows", dtype=None, finite=True)]
    if form.cache == "past" or form.present:
        for name, size in (("present_key", "head_size"), ("present_value", "value_size")):
            axes = ("batch", "kv_heads", form.all_keys, size)
            outputs.append(Output(name, axes, "cache", dtype=None, finite=True))
    if form.weights:
        axes = (*by_head, form.all_keys)
        outputs.append(Output("weights", axes, "rows", dtype=None, finite=True))
    if form.rule:
        outputs.append(Output("present_state", _STATE, "cache", dtype=None, finite=True))
    if form.lse:
        outputs.append(Output("lse", by_head, "rows", dtype="float32", finite=False))
    if form.grad:
        for name in ["mask"] if form.bias_grad else "qkv":
            operand = form.inputs[name]
            outputs.append(Output(f"d{name}", operand, "backward", dtype=None, finite=True))
    return {output.name: output for output in outputs}


@dataclass(frozen=True)
class Sizes:
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    """Not counting the past."""
    past: int
    head_size: int
    value_size: int

    @property
    def total(self) -> int:
        return self.past + self.keys

    def __str__(self) -> str:
        return ", ".join(f"{name} {size}" for name, size in vars(self).items())

    def shape(self, axes: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(map(self.of, axes))

    def of(self, axis: str) -> int:
        """The size of an axis that `Form.inputs` names."""
        if axis in vars(self):
            return int(getattr(self, axis))
        if axis.isdigit():
            return int(axis)
        derived = {
            "past + keys": self.total,
            "mask_keys": self.total,
            "short": self.total - 2,
            "width": self.heads * self.head_size,
            "half_size": self.head_size // 2,
            "positions": max(64, self.total),
        }
        return derived[axis] if axis in derived else getattr(self, axis.removeprefix("mask_"))


@dataclass(frozen=True, eq=False)
class Problem:
    form: Form
    sizes: Sizes
    dtype: str
    tensors: Tensors
    """Already rounded to the dtype."""

    @property
    def precision(self) -> Precision:
        return PRECISIONS[self.dtype]
