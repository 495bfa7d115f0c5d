"""One check of a model: a few samples, and which of their outputs must be the same."""

from dataclasses import dataclass
from typing import Literal

from ..interface.signature import Layout, Output, Signature
from .samples import Sample

Kind = Literal[
    "run",
    "padding",
    "future",
    "batch",
    "packed",
    "slots",
    "shorter",
    "shifted",
    "alone",
    "cache",
    "resumed",
    "agreement",
]
"""How the other samples differ from the first.

run        there are none, and the outputs need only be sound
padding    in what the padding holds
future     in what the later tokens hold
batch      in what the other rows hold
packed     in what the neighbouring sequences of a row hold
slots      in what the unused slots of the cache hold
shorter    they lack the padding
shifted    they have padding before the same tokens
alone      they lack the other rows
cache      they are its parts, and each passes its cache to the next
resumed    the same, with padding after the first part
agreement  there are none, and the first is compared with another evaluation of it
"""
CROSS = "cross"
"""The tag of a trial that pads the memory."""
LENGTH = "length"
"""The tag of a trial at a length that was chosen for this model."""


@dataclass(frozen=True, eq=False)
class Trial:
    scenario: str
    name: str
    kind: Kind
    first: Sample
    others: tuple[Sample, ...] = ()
    """Each is compared with the first."""
    optional: bool = False
    """Whether a graph may rightly be unable to run it."""
    tags: tuple[str, ...] = ()
    """Besides its scenario."""
    agreement: str = ""
    """If set, its first sample also gets a trial of agreement, of this name."""

    @property
    def passes_caches_on(self) -> bool:
        return self.kind in ("cache", "resumed")


def steady_outputs(signature: Signature, kind: Kind) -> list[Output]:
    """The outputs that must stay put in a trial of this kind."""
    layouts: set[Layout] = {"tokens", "pooled", "unaligned"}
    if kind in ("future", "packed"):
        layouts = {"tokens"}
    elif kind == "shorter":  # A decoder may rightly pool its last position, padded or not.
        layouts = {"tokens"} if signature.causal else {"tokens", "pooled"}
    ports = [port for port in signature.outputs if port.layout in layouts]
    if kind in ("shifted", "resumed", "slots"):
        # A cache may hold the same tokens in other slots. A decoder with one pools its last token.
        caches = {port.present for port in signature.having("cache")}
        ports = [p for p in ports if p.name not in caches and (p.layout == "tokens" or caches)]
    if kind == "agreement" or all(port.holds_labels for port in signature.outputs):
        return ports
    # A whole number for each row may be a length or a place, which padding rightly moves.
    return [port for port in ports if port.layout == "tokens" or not port.holds_labels]
