"""Faults of ragged batches, and of paged and quantised caches."""

from collections.abc import Callable

import numpy as np

from ...spec.dtypes import Array
from ...spec.storing import RING_SLOTS, STALE_KEY, STALE_VALUE, pages_for
from ..forward import Attention
from .fault import Fault, assign, keys


def _is_paged(a: Attention) -> bool:
    return bool(a.form.page)


def _per_item(a: Attention, name: str) -> Array:
    return a.inputs[name].reshape(-1, 1, 1, 1)


def _into_the_next(a: Attention, tile: int) -> None:
    """The keys go on to the end of a tile, through those of the sequences that follow."""
    lengths = a.inputs["valid_lengths"].astype(int)
    packed_at = (np.cumsum(lengths) - lengths)[:, None] + keys(a)
    item, token = np.nonzero(keys(a) < lengths[:, None])
    at = np.minimum(packed_at, item.size - 1)
    moved = {name: a.inputs[name][item[at], :, token[at]].swapaxes(1, 2) for name in "kv"}
    a.inputs = a.inputs | moved
    end = -(-lengths // tile) * tile if tile > 1 else lengths + 1
    a.reach = ((keys(a) < end[:, None]) & (packed_at < item.size))[:, None, None]


def _with_table(wrong: Callable[[Array], Array]) -> Callable[[Attention, None], None]:
    def change(a: Attention, _: None) -> None:
        k, v = a.inputs["k"], a.inputs["v"]
        settled = a.inputs["valid_lengths"].astype(int) - a.sizes.queries
        right = pages_for(k, v, settled, a.form.page)
        used = right._replace(table=np.minimum(wrong(right.table), right.table.max() + 1))
        a.inputs = a.inputs | {
            "k": used.gathered(right.pool(k, STALE_KEY), a.sizes.keys),
            "v": used.gathered(right.pool(v, STALE_VALUE), a.sizes.keys),
        }

    return change


def _whole_pages(a: Attention, _: None) -> Array:
    end = np.ceil(_per_item(a, "valid_lengths") / a.form.page) * a.form.page
    return np.asarray(keys(a) < end)


def _ring_not_written(a: Attention, _: None) -> None:
    """Once it has wrapped, a new token's slot keeps what it held."""
    first_new = a.inputs["valid_lengths"][:, None] - a.sizes.queries
    source = keys(a) - RING_SLOTS * (keys(a) >= np.maximum(first_new, RING_SLOTS))
    at = source[:, None, :, None]
    a.inputs = a.inputs | {name: np.take_along_axis(a.inputs[name], at, 2) for name in "kv"}


def _read_with(scales: Callable[[Array, Array], Array]) -> Callable[[Attention, None], None]:
    """`scales` gives what the codes are multiplied by, from their own scale and the other's."""

    def change(a: Attention, _: None) -> None:
        of_k, of_v = a.inputs["k_scale"], a.inputs["v_scale"]
        a.k = a.shared(a.present_key / of_k * scales(of_k, of_v))
        a.v = a.shared(a.present_value / of_v * scales(of_v, of_k))

    return change


def _with_codes(read: Callable[[Array], Array]) -> Callable[[Attention, None], None]:
    def change(a: Attention, _: None) -> None:
        of_k, of_v = a.inputs["k_scale"], a.inputs["v_scale"]
        a.k = a.shared(read(a.present_key / of_k) * of_k)
        a.v = a.shared(read(a.present_value / of_v) * of_v)

    return change


# fmt: off
FAULTS = (
    Fault("ragged-leak", "7.4", "a sequence sees the first keys of the next one",
          "hide the keys from the sequence's own end on", _into_the_next,
          lambda a: a.form.ragged and not (a.form.causal or a.form.window or a.form.grad),
          (1, 16, 32, 64, 128)),
    Fault("ragged-longest-diagonal", "7.4",
          "every sequence has the diagonal or window of the longest",
          "offset each by its own number of keys less its own number of queries",
          assign(positions=lambda a, _: a.rows.reshape(1, 1, -1, 1)
                 + a.inputs["valid_lengths"].max() - a.inputs["query_lengths"].max()),
          lambda a: a.form.ragged and (a.form.causal or a.form.window)),

    Fault("block-table-ignored", "7.5", "pages are read in the order of the pool",
          "look each page up in the block table",
          _with_table(lambda table: np.arange(table.size).reshape(table.shape)), _is_paged),
    Fault("pages-taken-as-adjacent", "7.5", "only a sequence's first page is looked up",
          "look each page up in the block table, also within a tile",
          _with_table(lambda table: table[:, :1] + np.arange(table.shape[1])), _is_paged),
    Fault("block-table-of-first-item", "7.5", "every sequence uses the first one's pages",
          "index the block table by batch item",
          _with_table(lambda table: np.broadcast_to(table[:1], table.shape)), _is_paged),
    Fault("last-page-whole", "7.5", "the unused slots of the last page are attended to",
          "hide the slots from the sequence's length on", assign(reach=_whole_pages),
          lambda a: a.form.page and not a.form.window
          and (not a.form.causal or a.sizes.queries == 1)),
    Fault("ring-not-wrapped", "7.7", "past its capacity, a circular cache is not written",
          "take each write index modulo the capacity", _ring_not_written,
          lambda a: a.form.placing == "circular"),

    Fault("cache-scales-swapped", "7.6", "K's codes get V's scale, and V's get K's",
          "give each its own scale", _read_with(lambda own, other: other),
          lambda a: a.form.quantised),
    Fault("cache-scale-of-first-head", "7.6", "every head's codes get the first head's scales",
          "index the scales by KV head", _read_with(lambda own, other: own[:, :1]),
          lambda a: a.form.per_channel),
    Fault("cache-scale-of-first-channel", "7.6", "a head's codes all get its first scale",
          "index the scales by feature", _read_with(lambda own, other: own[..., :1]),
          lambda a: a.form.per_channel),
    Fault("cache-codes-unsigned", "7.6", "negative codes are read as large positive ones",
          "extend the sign", _with_codes(lambda codes: codes % 256),
          lambda a: a.form.quantised == "int8"),
    Fault("cache-nibbles-swapped", "7.6", "the two codes of each byte are swapped",
          "the even feature is in the low four bits",
          _with_codes(lambda codes: codes[..., np.arange(codes.shape[3]) ^ 1]),
          lambda a: a.form.quantised == "int4"),
)
