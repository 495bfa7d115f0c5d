"""Ragged batches, and caches as servers keep them: paged, scattered or quantised."""

from ..case import case
from ..designs import tally, valid
from ..serving_designs import on_the_codes, ragged, shared_prefix

_RAGGED = {"ragged": True, "cache": "static", "batch": 4, "heads": 2, "head_size": 8, "since": 2}
_STATIC = {"cache": "static", "heads": 2, "causal": True, "queries": 1, "head_size": 8, "since": 2}
_QUANTISED = {"cache": "past", "causal": True, "heads": 4, "kv_heads": 2, "since": 2}
_PROMPTS = ragged((3, 3), (9, 9), (1, 1), (6, 6))
_MIXED = ragged((1, 12), (9, 9), (4, 11), (1, 2))

# fmt: off
CASES = (
    case("ragged.prompts", "7.4", "a sequence that sees its neighbour", _PROMPTS, queries=9,
         keys=16, **_RAGGED),
    case("ragged.causal", "7.4", "one diagonal over the whole packed row", _PROMPTS, queries=9,
         causal=True, **_RAGGED),
    case("ragged.cross", "7.4", "the queries' boundaries used for the keys", _MIXED, queries=9,
         keys=16, **_RAGGED),
    case("ragged.prefill-and-decode", "7.4", "the longest sequence's diagonal used for all",
         _MIXED, queries=9, keys=12, causal=True, **_RAGGED),
    case("ragged.window", "7.4", "a window that reaches into the sequence before", _MIXED,
         queries=9, keys=12, causal=True, window=(3, None), tags="window", **_RAGGED),
    case("ragged.grouped", "7.4", "a token's stride taken from the wrong number of heads", _MIXED,
         queries=9, keys=12, causal=True, **_RAGGED | {"heads": 8, "kv_heads": 2}),
    *(case(f"ragged.empty-{name}", "7.4", "an empty sequence that shifts or spoils the others",
           ragged(*lengths), queries=5, keys=8, causal=True, **_RAGGED)
      for name, lengths in (("sequences", ((0, 0), (5, 8), (0, 0), (2, 3))),
                            ("last", ((2, 2), (5, 8), (1, 3), (0, 0))),
                            ("queries", ((3, 4), (0, 6), (5, 8), (1, 1))),
                            ("keys", ((3, 4), (2, 0), (5, 8), (4, 2))))),
    *(case(f"ragged.tile-edges{name}", "7.4", "a last tile that runs into the next sequence",
           tally, ragged((65, 129), (1, 63), (64, 64), (17, 128)), queries=65, keys=192,
           causal=causal, **_RAGGED | {"heads": 1})
      for name, causal in (("", False), ("-causal", True))),
    case("ragged.lse", "7.4", "a log-sum-exp that is padded where it should be packed", _MIXED,
         queries=9, keys=12, causal=True, lse=True, **_RAGGED),
    case("ragged.gradients", "7.4", "gradients that flow into a neighbour", _MIXED, queries=9,
         keys=12, causal=True, grad=True, **_RAGGED),

    *(each for page in (16, 256) for each in (
        case(f"paged.decode-{page}", "7.5", "pages read in the pool's order", tally,
             valid(2 * page + 5, page - 1), keys=3 * page, page=page, **_STATIC),
        case(f"paged.page-edges-{page}", "7.5", "a new token that starts a page, or ends one",
             tally, valid(page, page + 1, 1, 2 * page), batch=4, keys=2 * page, page=page,
             **_STATIC),
        case(f"paged.chunk-{page}", "7.5", "new tokens written past the end of their page", tally,
             valid(page + 3, 2 * page + 1), keys=3 * page, page=page, **_STATIC | {"queries": 6}),
        case(f"paged.shared-{page}", "7.5", "a page taken to belong to one sequence", tally,
             shared_prefix(2 * page), valid(2 * page + 9, 2 * page + 1, page + 4), batch=3,
             keys=3 * page, page=page, **_STATIC),
        case(f"paged.read-only-{page}", "7.5", "the unused slots of the last page attended to",
             tally, valid(page + 7, 3, 0), batch=3, keys=2 * page, page=page,
             **_STATIC | {"causal": False, "queries": 2}),
        case(f"paged.window-{page}", "7.5", "a window rounded to whole pages", tally,
             valid(2 * page + 5, page + 2), keys=3 * page, window=(page // 2, None), page=page,
             tags="window", **_STATIC),
        case(f"paged.grouped-{page}", "7.5", "a page's stride taken from the query heads", tally,
             valid(page + 5, 2 * page), keys=2 * page, page=page,
             **_STATIC | {"heads": 8, "kv_heads": 2, "head_size": 64}),
        case(f"paged.ragged-{page}", "7.5", "a paged prefill that ignores the sequences' lengths",
             tally, ragged((1, page + 3), (9, 9), (4, 2 * page), (1, 2)), queries=9,
             keys=2 * page, page=page, causal=True, **_RAGGED),
    )),
    *(case(f"cache.{placing}-{name}", "7.2", "a cache that is read or written at the wrong place",
           valid(9, 4, 12), batch=3, keys=12, placing=placing, **_STATIC | {"queries": queries})
      for placing in ("shuffled", "left-padded")
      for name, queries in (("decode", 1), ("chunk", 3))),
    *(case(f"cache.circular-{name}", "7.7", "a write that does not wrap around", valid(*lengths),
           batch=3, keys=24, window=(4, None), placing="circular", **_STATIC | {"queries": queries})
      for name, queries, lengths in (("decode", 1, (3, 8, 9)), ("decode-late", 1, (16, 17, 22)),
                                     ("chunk", 4, (4, 10, 19)))),
    case("cache.present-without-past", "7.1", "present outputs that are left unwritten",
         present=True, causal=True, since=2),

    *(case(f"quantised.{kind}-{scales}-{name}", "7.6", "codes read with the wrong scale or sign",
           on_the_codes, quantised=kind, per_channel=scales == "channel", **_QUANTISED | sizes)
      for kind in ("int8", "int4", "float8")
      for scales in ("tensor", "channel")
      for name, sizes in (("decode", {"past": 4, "queries": 1, "head_size": 32}),
                          ("chunk", {"past": 5, "queries": 4, "batch": 1, "head_size": 32}))),
)
