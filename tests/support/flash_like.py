"""Correct functions with flash-attn's signatures, and mistakes in them. They share no code with the
reference, nor with the conventions."""

import math
from itertools import pairwise

import torch

STYLES = ("wide", "narrow", "split")


class Flash:
    def __init__(self, style="wide", fault=""):
        self.style, self.fault = style, fault

    def one(self, q, k, v, scale, causal, window, softcap, slopes, sinks, shift=None):
        """One sequence, with the axes token, head and feature."""
        dtype, (queries, heads, size), keys = q.dtype, q.shape, len(k)
        scale = size**-0.5 if scale is None else scale
        k, v = (x.repeat_interleave(heads // x.shape[1], 1).transpose(0, 1) for x in (k, v))
        work = dtype if self.style == "narrow" else torch.float32
        logits = (q.transpose(0, 1).to(work) * scale) @ k.to(work).mT
        if softcap:
            logits = softcap * (logits / softcap).tanh()
        shift = 0 if self.fault == "top-left" else keys - queries if shift is None else shift
        ahead = torch.arange(keys) - torch.arange(queries)[:, None] - shift
        if slopes is not None:
            logits = logits - (slopes[:, None, None] * ahead.abs()).to(work)
        left, right = window[0], 0 if causal else window[1]
        left -= self.fault == "window-exclusive" and left > 0
        hidden = (left >= 0) & (ahead < -left) | (right >= 0) & (ahead > right)
        logits = logits.float().masked_fill(hidden, -math.inf)
        splits = 3 if self.style == "split" else 1
        parts = [
            _attended(x, values, dtype if self.style != "wide" else work)
            for x, values in zip(
                logits.tensor_split(splits, 2), v.tensor_split(splits, 1), strict=True
            )
        ]
        if sinks is not None:
            sink = sinks.float()[:, None] * (scale if self.fault == "sinks-scaled" else 1)
            parts.append((torch.zeros_like(parts[0][0]), sink.expand(heads, queries)))
        outs, lses = (torch.stack(each, 2) for each in zip(*parts, strict=True))
        out, lse = _attended(lses[:, :, None], outs, torch.float32)
        lse = lse[..., 0] / (math.log(2) if self.fault == "lse-base-2" else 1)
        return out[:, :, 0].transpose(0, 1).to(dtype), lse.masked_fill(lse == -math.inf, math.inf)

    def func(
        self,
        q,
        k,
        v,
        dropout_p=0.0,
        softmax_scale=None,
        causal=False,
        window_size=(-1, -1),
        softcap=0.0,
        alibi_slopes=None,
        sinks=None,
        return_attn_probs=False,
    ):
        options = softmax_scale, causal, window_size, softcap
        each = [
            self.one(q[b], k[b], v[b], *options, _row(alibi_slopes, b), sinks)
            for b in range(len(q))
        ]
        out, lse = map(torch.stack, zip(*each, strict=True))
        return (out, lse, None) if return_attn_probs else out

    def varlen(
        self,
        q,
        k,
        v,
        cu_seqlens_q,
        cu_seqlens_k,
        max_seqlen_q,
        max_seqlen_k,
        softmax_scale=None,
        causal=False,
        window_size=(-1, -1),
        softcap=0.0,
        alibi_slopes=None,
        sinks=None,
        return_attn_probs=False,
        block_table=None,
    ):
        options, each = (softmax_scale, causal, window_size, softcap), []
        shift = max_seqlen_k - max_seqlen_q if self.fault == "longest-diagonal" else None
        spans = zip(pairwise(cu_seqlens_q.tolist()), pairwise(cu_seqlens_k.tolist()), strict=True)
        for b, ((first, last), (start, end)) in enumerate(spans):
            if block_table is None:
                kv = (x[start : end + (self.fault == "leak" and not causal)] for x in (k, v))
            else:
                kv = (x[block_table[b].long()].flatten(0, 1)[: end - start] for x in (k, v))
            each.append(self.one(q[first:last], *kv, *options, _row(alibi_slopes, b), sinks, shift))
        outs, lses = zip(*each, strict=True)
        return (torch.cat(outs), torch.cat(lses, 1), None) if return_attn_probs else torch.cat(outs)

    def kvcache(
        self,
        q,
        k_cache,
        v_cache,
        k=None,
        v=None,
        rotary_cos=None,
        rotary_sin=None,
        cache_seqlens=None,
        cache_batch_idx=None,
        cache_leftpad=None,
        block_table=None,
        softmax_scale=None,
        causal=False,
        window_size=(-1, -1),
        softcap=0.0,
        rotary_interleaved=True,
        alibi_slopes=None,
        sinks=None,
        return_softmax_lse=False,
    ):
        assert k_cache.stride(-1) == v_cache.stride(-1) == 1
        if self.fault == "not-written":
            k_cache, v_cache = k_cache.clone(), v_cache.clone()
        options, each = (softmax_scale, causal, window_size, softcap), []
        for b, old in enumerate(cache_seqlens.tolist()):
            query, new = q[b], 0 if k is None else k.shape[1]
            slot = torch.arange(0 if cache_leftpad is None else int(cache_leftpad[b]), old + new)
            row = torch.full_like(slot, b if cache_batch_idx is None else int(cache_batch_idx[b]))
            if block_table is not None:
                row, slot = block_table[b].long()[slot // k_cache.shape[1]], slot % k_cache.shape[1]
            if new:
                key = k[b]
                if rotary_cos is not None:
                    tables = rotary_cos[old : old + new], rotary_sin[old : old + new]
                    query, key = (_turned(x, *tables, rotary_interleaved) for x in (query, key))
                k_cache[row[-new:], slot[-new:]], v_cache[row[-new:], slot[-new:]] = key, v[b]
            if self.fault == "adjacent-pages" and block_table is not None and len(row):
                row = (row[0] + torch.arange(len(row)) // k_cache.shape[1]).clamp(
                    max=len(k_cache) - 1
                )
            kv = k_cache[row, slot], v_cache[row, slot]
            each.append(self.one(query, *kv, *options, _row(alibi_slopes, b), sinks))
        out, lse = map(torch.stack, zip(*each, strict=True))
        return (out, lse) if return_softmax_lse else out


def _row(slopes, item):
    return None if slopes is None else slopes[item]


def _attended(logits, v, dtype):
    """The output and the log-sum-exp. The weights are rounded to `dtype`."""
    is_empty = (logits == -math.inf).all(-1, keepdim=True)
    logits = logits.masked_fill(is_empty, 0)
    weights = logits.softmax(-1).masked_fill(is_empty, 0).to(dtype).float()
    return weights @ v.float(), logits.logsumexp(-1).masked_fill(is_empty[..., 0], -math.inf)


def _turned(x, cos, sin, interleaved):
    count, out = cos.shape[1], x.clone()
    a, b = (slice(0, 2 * count, 2), slice(1, 2 * count, 2))
    if not interleaved:
        a, b = slice(0, count), slice(count, 2 * count)
    out[..., a] = x[..., a] * cos[:, None] - x[..., b] * sin[:, None]
    out[..., b] = x[..., a] * sin[:, None] + x[..., b] * cos[:, None]
    return out


func, varlen, kvcache = Flash().func, Flash().varlen, Flash().kvcache
