"""What a survey finds. The parent reads it, so nothing here needs an ONNX library."""

from dataclasses import dataclass, field

from ..findings.finding import Finding, NodeName
from ..interface.signature import Signature


@dataclass(frozen=True)
class SiteFacts:
    heads: int
    head_size: int
    scale: float
    is_causal: bool
    is_masked: bool
    by_length: bool
    fill: float | None
    is_guarded: bool
    empty_row: str | None
    """What a query with no visible key gets, if there can be such a query."""
    window: int | None
    softcap: float | None
    has_sinks: bool
    is_delegated: bool


@dataclass(frozen=True)
class SiteRecord:
    node: str | None
    spelling: str
    facts: SiteFacts | None
    """None if no evaluation reached it, or it is inside a loop."""


@dataclass(frozen=True)
class Survey:
    dtype: str
    files: list[str]
    """The external data of this file and of the one that it is compared with."""
    unrecognised: list[NodeName]
    faults: list[Finding]
    """What is wrong with the graph on the face of it."""
    signature: Signature = field(default_factory=Signature)
    sites: list[SiteRecord] = field(default_factory=list)
    config: str = ""
    """The config that was found."""
    config_applies: bool = False
    original: str = ""
    """What it is compared with, and how the two were paired."""
    has_other_caches: bool = False
    first_step: str = ""
    """The file whose cache this one was seen to continue."""
    causal_because: str = ""
    random_outputs: list[str] = field(default_factory=list)
    has_external_data: bool = False
