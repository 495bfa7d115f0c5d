"""flash_attn_varlen_func: the sequences lie end to end, with the axes token, head and feature."""

from functools import cached_property

import numpy as np

from ...spec.dtypes import Array, Tensors
from ...spec.storing import STALE_KEY, STALE_VALUE, pages_for
from ..base import Unsupported
from .convention import Kernel, Operands
from .flash import Flash, by_token, require_shape


class FlashVarlen(Flash):
    @cached_property
    def real_queries(self) -> Array:
        return self._real("q", "query_lengths")

    @cached_property
    def real_keys(self) -> Array:
        return self._real("k", "valid_lengths")

    def _real(self, operand: str, lengths: str) -> Array:
        """A table of batch by tokens."""
        batch, _, tokens, _ = self.feed[operand].shape
        return np.arange(tokens) < self.feed.get(lengths, np.full(batch, tokens))[:, None]

    def placed(self) -> Tensors:
        if not (self.real_queries.any() and self.real_keys.any()):
            raise Unsupported("a batch with no tokens at all")
        placed = {name: x for name, x in self.feed.items() if name in ("slopes", "sinks")}
        for name in self.feed.keys() & {"q", "grad_out"}:
            placed[name] = _packed(self.feed[name], self.real_queries)
        for name, real in (("cu_seqlens_q", self.real_queries), ("cu_seqlens_k", self.real_keys)):
            placed[name] = np.r_[0, real.sum(axis=1).cumsum()].astype(np.int32)
        k, v = self.feed["k"], self.feed["v"]
        if not self.call.page:
            return placed | {"k": _packed(k, self.real_keys), "v": _packed(v, self.real_keys)}
        pages = pages_for(
            k, v, self.real_keys.sum(axis=1) - self.feed["q"].shape[2], self.call.page
        )
        pools = {"k": pages.pool(k, STALE_KEY), "v": pages.pool(v, STALE_VALUE)}
        return placed | pools | {"block_table": pages.table.astype(np.int32)}

    def invoke(self, kernel: Kernel, given: Operands) -> Operands:
        q, k, v = (by_token(given[name]) for name in "qkv")
        keywords = self.keywords(given)
        if self.call.page:
            keywords[self.keyword_for("page")] = given["block_table"]
        operands = (q[0], k, v) if self.call.page else (q[0], k[0], v[0])
        lengths = {
            "cu_seqlens_q": given["cu_seqlens_q"],
            "cu_seqlens_k": given["cu_seqlens_k"],
            "max_seqlen_q": int(self.real_queries.sum(axis=1).max()),
            "max_seqlen_k": int(self.real_keys.sum(axis=1).max()),
        }
        if lengths.keys() <= self.parameters.names:  # vLLM's fork has them in another order.
            outputs = self.results(kernel(*operands, **lengths, **keywords))
        else:
            outputs = self.results(kernel(*operands, *lengths.values(), **keywords))
        _, tokens, heads, _ = q.shape
        require_shape("out", outputs["out"], (tokens, heads, v.shape[3]))
        if "lse" in outputs:
            require_shape("lse", outputs["lse"], (heads, tokens))
        return outputs | {"out": by_token(outputs["out"][None])}

    def gathered(self, outputs: Tensors, given: Operands) -> Tensors:
        padded = {}
        for name, x in super().gathered(outputs, given).items():
            if name == "lse":
                padded[name] = _padded(x[None], self.real_queries, -np.inf)
            else:
                real = self.real_keys if name in ("dk", "dv") else self.real_queries
                padded[name] = _padded(x, real, 0)
        return padded


def _packed(x: Array, real: Array) -> Array:
    """As one batch item."""
    return np.ascontiguousarray(x.swapaxes(1, 2)[real][None].swapaxes(1, 2))


def _padded(packed: Array, real: Array, fill: float) -> Array:
    tokens = packed[0].swapaxes(0, 1)
    whole = np.full((*real.shape, *tokens.shape[1:]), fill, packed.dtype)
    whole[real] = tokens
    return whole.swapaxes(1, 2)
