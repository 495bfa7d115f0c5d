"""How long a sequence the file takes, where its ways change, and how far it can be followed."""

import math
from bisect import bisect_left
from dataclasses import replace

from ...errors import UsageError
from ..against import OnnxFile
from ..evaluate.anatomy import Anatomies, anatomies
from ..evaluate.failures import NodeFailed, TooLarge
from ..evaluate.stepper import Stepper, stepper_for
from ..graph.site import Site
from ..graph.thresholds import thresholds
from ..interface.claims import Claims
from ..interface.signature import CONTENTS, Lengths, Signature, Sizes
from ..original.protocol import Original, can_run
from ..request import Request
from ..scenarios import far
from ..scenarios.feeds import feed
from ..scenarios.lengths import PAST_A_THRESHOLD
from ..scenarios.long_sequence import LONG
from .fit import require_room

_MOST_OPERATIONS = 2e11
"""For one prefill: a few seconds on two cores."""
_OPERATIONS_A_SCORE = 100
"""Its share of the softmax and the masks, besides its two products."""
_MOST_SCORES, _MOST_OUTPUTS, _MOST_CACHED = 2**27, 2**26, 2**26
"""Elements of one site's scores, of the outputs, and of the caches."""
_LONGEST = 2**20
_SEARCHED_BY_PREFILL, _SEARCHED_BY_CACHE = 2100, 4200
"""With no claim, a limit is looked for this far: just past the commonest ends of tables."""
_MOST_THRESHOLDS = 3
_SITES_ENOUGH = 2
"""A table that ends does so by then, even where layers of two kinds take turns."""


def with_lengths(
    request: Request,
    stepper: Stepper,
    signature: Signature,
    claims: Claims,
    usual: Anatomies,
    original: Original | None,
) -> tuple[Signature, dict[Site, int]]:
    """Also the window of each site that was seen to have one."""
    can_grow = signature.varies("query") or signature.varies("past")
    if not can_grow or not signature.has_tokens("main"):
        return replace(signature, lengths=Lengths(asked=request.lengths)), {}
    affordable = Lengths(
        by_prefill=_longest_prefill(stepper, signature, usual),
        by_cache=max([_longest_cache(signature), *request.lengths]),
        asked=request.lengths,
    )
    signature = replace(signature, lengths=affordable)
    for length in request.lengths:
        _require_length_fits(signature, length)
    # Whoever fixes a cache's size or the number of queries has chosen the length.
    claimed = None if signature.capacity else claims.max_length
    limit = signature.capacity or _limit(stepper, signature, claimed)
    if limit and original and not signature.capacity:
        claimed = _claimed(signature, claimed, limit, original)
    signature = replace(signature, lengths=replace(affordable, limit=limit, claimed=claimed))

    contents = [port.name for port in signature.having(*CONTENTS)]
    networks = [stepper.network]
    if isinstance(request.against, OnnxFile):
        networks.append(stepper_for(request.against.path).network)
    constants = set[int]().union(*(thresholds(network, contents) for network in networks))
    in_graph = sorted(constants - claims.thresholds)
    known = claims.thresholds | set(in_graph[:_MOST_THRESHOLDS])
    by_site = _windows(stepper, signature, known)
    windows = set(by_site.values())
    # A graph's constant is often one less or one more than the window that it makes.
    others = {n for n in known if all(abs(n - window) > 1 for window in windows)}
    lengths = replace(
        signature.lengths,
        thresholds=tuple(sorted(others | windows)),
        windows=tuple(sorted(windows)),
    )
    return replace(signature, lengths=lengths), by_site


def _require_length_fits(signature: Signature, length: int) -> None:
    if signature.capacity and length > signature.capacity:
        raise UsageError(f"--length {length} is past this file's cache of {signature.capacity}")
    rows = 1 if signature.varies("batch") else signature.sizes["batch"]
    if signature.varies("query"):
        require_room(signature, signature.sizes | {"batch": rows, "query": length})
    else:
        require_room(signature, signature.sizes | {"batch": rows, "past": length})


def _one_token(signature: Signature) -> Sizes:
    return {**signature.sizes, **far.one_row(signature, {}).sizes, "query": 1, "past": 1, "keys": 1}


def _longest_prefill(stepper: Stepper, signature: Signature, usual: Anatomies) -> int:
    one = _one_token(signature)
    rows, sites = one["batch"], [anatomy.geometry for anatomy in usual.values()]
    heads = max((site.heads for site in sites), default=8)
    for_a_pair = sum(s.heads * (4 * s.head_size + _OPERATIONS_A_SCORE) for s in sites) or 10**4
    for_a_token = 2 * stepper.network.weight_count()
    by_token = (port for port in signature.outputs if port.layout == "tokens")
    outputs = sum(math.prod(port.shape(one)) for port in by_token)

    def is_too_long(length: int) -> bool:
        return (
            rows * length * (for_a_token + length * for_a_pair) > _MOST_OPERATIONS
            or rows * heads * length**2 > _MOST_SCORES
            or length * outputs > _MOST_OUTPUTS
        )

    longest = bisect_left(range(_LONGEST), True, key=is_too_long) - 1
    return min(max(longest, LONG), signature.capacity or _LONGEST)


def _longest_cache(signature: Signature) -> int:
    if signature.capacity:
        return signature.capacity
    one = _one_token(signature)
    growing = (port for port in signature.having("cache") if "past" in port.axes)
    for_a_token = sum(math.prod(port.shape(one)) for port in growing)
    return min(_MOST_CACHED // max(for_a_token, 1), _LONGEST)


def _limit(stepper: Stepper, signature: Signature, claimed: int | None) -> int | None:
    """The longest sequence that runs, if one was found that does not."""
    lengths, shortest = signature.lengths, signature.sizes["past"] + signature.sizes["query"]
    if signature.varies("past"):
        top = min(claimed or _SEARCHED_BY_CACHE, lengths.by_cache)
    else:
        top = min(claimed or _SEARCHED_BY_PREFILL, lengths.by_prefill)
    if top <= shortest or not _stops(stepper, signature, top):
        return None
    longer = range(shortest + 1, top)
    return shortest + bisect_left(longer, True, key=lambda n: _stops(stepper, signature, n))


def _stops(stepper: Stepper, signature: Signature, length: int) -> bool:
    if (sample := far.with_every_key(signature, length)) is None:
        return False
    sites = 0
    try:
        for step in stepper.steps(feed(signature, replace(sample, is_uniform=True))):
            sites += step.node in stepper.network.site_ending_in
            if sites == _SITES_ENOUGH:
                break
    except NodeFailed as error:
        return error.failure.limit is None
    except TooLarge:
        pass
    return False


def _claimed(
    signature: Signature, claimed: int | None, limit: int, original: Original
) -> int | None:
    """The file owes what the original runs at. What both refuse is a limit, whatever is claimed."""
    sample = far.with_every_key(signature, limit + 1)
    if sample is None:
        return claimed
    if can_run(original, sample):
        return max(claimed or 0, limit + 1)
    was_asked = not (sample.past and original.pairing.has_other_caches)
    return min(claimed, limit) if claimed and was_asked else claimed


def _windows(stepper: Stepper, signature: Signature, known: set[int]) -> dict[Site, int]:
    """As the sites show them past the furthest threshold that can be reached."""
    lengths = signature.lengths
    candidates = [LONG, *(threshold + PAST_A_THRESHOLD for threshold in known)]
    # A table of masks can hold a window too, but a long prefill is not worth that chance.
    if lengths.limit and signature.varies("past"):
        candidates.append(lengths.limit)
    longest_first = sorted((min(length, lengths.reachable) for length in candidates), reverse=True)
    samples = (far.with_every_key(signature, length) for length in longest_first)
    if (sample := next(filter(None, samples), None)) is None:
        return {}
    found = anatomies(stepper, signature, sample)
    sites = (site for site in stepper.network.sites_within(signature.token_inputs) if site in found)
    return {site: window for site in sites if (window := found[site].window(sample))}
