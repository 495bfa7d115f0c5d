"""What a route is: which cases it can express, and how it builds a graph for them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from ..spec.artefacts import Artefact, Call
from ..spec.case import Case
from ..spec.dtypes import storage_name
from ..spec.problem import Form, Sizes
from ..spec.visibility import as_one_mask

_OWN_GRAPH = ("", "B11S", "B1LS", "B1LM")
_MOST_SCORES = 2**27
"""A graph holds several copies of all its scores: at 32k by 32k, over 10 GB."""

MASKS = frozenset({"mask:bool", "mask:add"})
ROPES = frozenset({"rope:half", "rope:interleaved"})
CACHES = frozenset({"cache:past", "cache:static"})
BLOCKS = frozenset({"block:self", "block:cross"})
SDPA_ALONE = MASKS | CACHES | {"mask:add32", "causal", "window", "scale", "packed"}
"""What the arguments of scaled_dot_product_attention can say, some of it through the mask."""
SDPA_MODULE = SDPA_ALONE | ROPES | BLOCKS


class NoExporter(Exception):
    """The installed libraries lack what a route needs."""


@dataclass(frozen=True)
class Signature:
    """All that a graph depends on. Cases with equal signatures share one export."""

    route: str
    form: Form
    dtype: str
    fixed: tuple[tuple[str, int], ...]
    """The sizes that are constants in the graph. The others are dynamic."""
    one_head_size: bool
    """V has the head size of Q and K, as in most models. Exporters trace that case differently."""

    @property
    def example(self) -> Sizes:
        """Sizes to trace with. They differ from each other, and from those of nearly every case."""
        sizes = Sizes(4, 5, 5, 6, 10, 14, 12, 12 if self.one_head_size else 18)
        form = self.form
        if form.block == "self" or form.rope or (form.performer and form.causal):
            sizes = replace(sizes, keys=sizes.queries)
        return replace(
            sizes, **{"past": sizes.past * (self.form.cache == "past"), **dict(self.fixed)}
        )

    @property
    def without_route(self) -> "Signature":
        """Where this is equal, routes that export the same module can share its trace."""
        return replace(self, route="")

    def shape(self, axes: tuple[str, ...]) -> list[int | str]:
        """The size of each constant axis and the name of each dynamic one."""
        fixed = dict(self.fixed)
        constant = {"width", "half_size", *fixed, *filter(str.isdigit, axes)}
        named = ["head_size" if a == "value_size" and self.one_head_size else a for a in axes]
        return [self.example.of(a) if a in constant or "batch" in fixed else a for a in named]


@dataclass(frozen=True)
class Route:
    label: str
    """The route's name, then `+variant` if it has several."""
    supports: frozenset[str]
    """The features, as `Form.features` names them. A case with any other is left out."""
    lower: Callable[[Form, Sizes], Form | None]
    """The form in which it expresses a case of such features, or None for a shape that it lacks."""
    build: Callable[[Signature], bytes | Call]
    """Imports what it needs when called, so that a warm run never imports torch."""
    fixes: tuple[str, ...] = ()
    """Sizes that its graphs always hold as constants."""
    static: bool = False
    """Export with constant shapes, and only the cases tagged `static`."""
    operator: str = ""
    """An operator that every graph must contain."""
    gives: Artefact = Artefact.ONNX
    runtimes: str = "*"
    """A pattern for the runtimes that its graphs are meant for."""
    is_swept: bool = False
    """Whether it takes the sweep: it reaches fused kernels, and its graphs cost little to make."""
    sweeps_instead: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    """For each of the sweep's ways to hide keys that it cannot say, some that it can."""

    @property
    def name(self) -> str:
        return self.label.partition("+")[0]

    def signatures(self, case: Case, dtypes: Iterable[str]) -> list[Signature]:
        """The case's graph in each dtype, or none if the route cannot express it."""
        if not case.form.features <= self.supports:
            return []
        if "sweep" in case.tags and not self.is_swept:
            return []
        if "views" in case.tags and self.gives is not Artefact.CALL:
            return []
        if self.static and "static" not in case.tags:
            return []
        if self.gives is Artefact.ONNX and case.sizes.queries * case.sizes.total > _MOST_SCORES:
            return []
        if (form := self.lower(case.form, case.sizes)) is None:
            return []
        fixes = set(vars(case.sizes)) if self.static else set(self.fixes)
        if case.sizes.heads != case.sizes.kv_heads or form.block or form.packed:
            fixes |= {"heads", "kv_heads"}
        if form.block or form.rope or form.quantised:
            fixes |= {"head_size", "value_size"}
        if "heads" not in fixes and form.mask_axes not in _OWN_GRAPH:
            # One graph for all the other masks of a rank, or there would be thirty more exports.
            form = replace(form, mask_axes="?" * len(form.mask_axes))
        fixed = tuple((name, getattr(case.sizes, name)) for name in sorted(fixes))
        same = case.sizes.head_size == case.sizes.value_size
        return [Signature(self.label, form, storage_name(dtype), fixed, same) for dtype in dtypes]


def needs_explicit_mask(form: Form) -> bool:
    """Whether scaled_dot_product_attention can be told this only through its mask."""
    causal_and_more = form.causal and (form.mask or form.cache)
    return bool(form.window or form.cache == "static" or "M" in form.mask_axes or causal_and_more)


def as_sdpa(form: Form, sizes: Sizes) -> Form | None:
    """A module that calls scaled_dot_product_attention, with projections, rotation and cache."""
    if len(form.mask_axes) == 1:  # PyTorch refuses a mask with one axis.
        return None
    form = replace(form, packed=False)
    return as_one_mask(form) if needs_explicit_mask(form) else form
