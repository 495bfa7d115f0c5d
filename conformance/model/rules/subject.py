"""A file that is to be repaired, and what its evaluation shows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ....spec.dtypes import Array
from ..evaluate.anatomy import Anatomies, Anatomy, anatomies
from ..evaluate.instructions import Half
from ..evaluate.oracle import Oracle
from ..graph.network import Network
from ..graph.site import Geometry, Site
from ..interface.claims import Claims
from ..interface.signature import Signature
from ..scenarios.feeds import feed
from ..scenarios.maker import TrialMaker
from ..scenarios.samples import PADDINGS, Padding, Sample, unpadded
from ..survey.contradictions import claims_about, layers


class Seen(NamedTuple):
    """One value in one evaluation."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    sample: Sample


@dataclass(frozen=True, eq=False)
class Subject:
    oracle: Oracle
    claims: Claims
    """Those of its config, whether or not they are about this file."""
    failing: tuple[Sample, ...]

    @property
    def network(self) -> Network:
        return self.oracle.network

    @property
    def signature(self) -> Signature:
        return self.oracle.signature

    @cached_property
    def samples(self) -> list[Sample]:
        """Unpadded, with a cache and without, which between them take both branches of an If."""
        signature, usual = self.signature, unpadded(self.signature)
        if not signature.varies("past"):
            return [usual]
        if usual.past:
            return [usual, unpadded(signature, {"past": 0})]
        length = usual.sizes["keys"]
        return [usual, usual.part(length - 1, length)] if signature.varies("query") else [usual]

    def padded(self, *preferred: Padding) -> list[Sample]:
        make = TrialMaker(self.signature, PADDINGS)
        return [make.pad_every_side(sample, *preferred) for sample in self.samples]

    def anatomies(self, samples: list[Sample]) -> dict[Site, tuple[Anatomy, Sample]]:
        """Each site, as the first of these samples that reaches it shows it."""
        found: dict[Site, tuple[Anatomy, Sample]] = {}
        for sample in samples:
            if len(found) < len(self.network.sites):
                reached = anatomies(self.oracle.stepper, self.signature, sample)
                found = {site: (anatomy, sample) for site, anatomy in reached.items()} | found
        return {site: found[site] for site in self.network.sites if site in found}

    @cached_property
    def own_claims(self) -> Claims:
        return claims_about(self.oracle.stepper, self.signature, self.claims, self._usual)

    @cached_property
    def layers(self) -> dict[Site, Geometry]:
        """The sites that the config describes."""
        sites = layers(self.oracle.stepper, self.signature, self._usual)
        return {site: self._usual[site].geometry for site in sites if self.own_claims.layers}

    @cached_property
    def _usual(self) -> Anatomies:
        return anatomies(self.oracle.stepper, self.signature, self.samples[0])

    @cached_property
    def seen(self) -> dict[ir.Value, Seen]:
        """Files often declare no shape or type for their inner values."""
        found: dict[ir.Value, Seen] = {}
        for sample in reversed(self.samples if self._has_branches else self.samples[:1]):
            found |= self._values_in(sample)
        return found

    @property
    def _has_branches(self) -> bool:
        return any(node.op_type == "If" for node in self.network.nodes)

    def _values_in(self, sample: Sample) -> dict[ir.Value, Seen]:
        halves: dict[ir.Node, Half] = {}
        found: dict[ir.Value, Seen] = {}

        def watching(node: ir.Node, array: Array, half: Half) -> Array:
            halves[node] = half
            return array

        for step in self.oracle.stepper.steps(feed(self.signature, sample), watching):
            values, arrays = (*step.node.inputs, *step.node.outputs), (*step.inputs, *step.outputs)
            for value, array in zip(values, arrays, strict=True):
                if value is None or value in found or not isinstance(array, np.ndarray):
                    continue
                dtype = array.dtype
                if (producer := value.producer()) is None:
                    stored = value.const_value.dtype if value.const_value else value.dtype
                    dtype = stored.numpy() if stored else dtype
                elif dtype == np.float32 and halves.get(producer) is not None:
                    dtype = np.dtype(halves[producer])
                found[value] = Seen(array.shape, dtype, sample)
        return found
