"""An axis that is declared dynamic must take another size."""

from collections.abc import Iterator

from ..interface.signature import NamedAxis, Signature, Sizes
from .maker import TrialMaker
from .samples import unpadded
from .trial import Trial

SCENARIO = "dynamic axes"
_LENGTHS: tuple[NamedAxis, ...] = ("query", "memory")


def trials(make: TrialMaker) -> Iterator[Trial]:
    signature = make.signature

    def run_at(name: str, sizes: Sizes, optional: bool = False) -> Trial:
        return Trial(SCENARIO, name, "run", unpadded(signature, sizes), optional=optional)

    if signature.varies("batch"):
        yield run_at("batch", {"batch": _other_batch(signature)})
    lengths = [axis for axis in _LENGTHS if signature.varies(axis)]
    if lengths:
        yield run_at("length", {axis: _other_size(signature.sizes[axis]) for axis in lengths})
    if signature.varies("past") and signature.sizes["past"]:
        yield run_at("cache length", {"past": signature.sizes["past"] - 1})
    if "query" in lengths:
        # A model of features may need a few frames; one of tokens should take a single one.
        takes_features = not signature.having("ids", side="main")
        yield run_at("one query", dict.fromkeys(lengths, 1), optional=takes_features)


def _other_size(usual: int) -> int:
    """Smaller where there is room, since a position table may rightly end at the usual length."""
    return usual - 1 if usual > 2 else usual + 2


def _other_batch(signature: Signature) -> int:
    usual = signature.sizes["batch"]
    if usual == 2:
        return 1 if signature.is_heavy else 3
    return _other_size(usual)
