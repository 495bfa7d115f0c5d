"""The cheapest sample that reaches a given length."""

from dataclasses import replace

from ..interface.signature import Signature, Sizes
from .samples import Sample, unpadded


def one_row(signature: Signature, sizes: Sizes) -> Sample:
    return unpadded(signature, sizes | ({"batch": 1} if signature.varies("batch") else {}))


def in_one_step(signature: Signature, length: int) -> Sample | None:
    """Whatever it costs. None if the file fixes the number of queries."""
    past = signature.sizes["past"]
    if not signature.varies("query") or length <= past:
        return None
    return one_row(signature, {"query": length - past})


def by_prefill(signature: Signature, length: int) -> Sample | None:
    return in_one_step(signature, length) if length <= signature.lengths.by_prefill else None


def after_a_cache(signature: Signature, length: int, queries: int = 2) -> Sample | None:
    queries = queries if signature.varies("query") else signature.sizes["query"]
    if not signature.varies("past") or not queries < length <= signature.lengths.by_cache:
        return None
    return one_row(signature, {"past": length - queries, "query": queries})


def with_every_key(signature: Signature, length: int) -> Sample | None:
    return after_a_cache(signature, length) or by_prefill(signature, length)


def at_position(signature: Signature, length: int, queries: int = 2) -> Sample | None:
    """Its last token has the last position of this length, though those before may be missing."""
    if cached := after_a_cache(signature, length, queries):
        return cached
    if not signature.having("positions", side="main"):
        return by_prefill(signature, length)
    return moved_to(signature, length)


def moved_to(signature: Signature, length: int) -> Sample:
    """The usual tokens, with positions that end at this length."""
    near = one_row(signature, {})
    return replace(near, first_position=max(length - near.sizes["keys"], 0))
