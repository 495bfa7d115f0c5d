"""The samples and trials that several scenarios are made of."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..interface.signature import Side, Signature
from .samples import Padding, Sample, real_tokens, unpadded
from .trial import Trial


class TrialMaker:
    def __init__(self, signature: Signature, paddings: tuple[Padding, ...]) -> None:
        self.signature, self.paddings = signature, paddings
        self.usual = unpadded(signature)

    @property
    def name_of_padding(self) -> str:
        """For a trial that has holes if it may. A baseline must not take one kind for the other."""
        return "padding" if "holes" in self.paddings else "right padding"

    def styles(self, side: Side, length: int) -> list[Padding]:
        """Those that are wanted, and that the inputs can express at this length."""
        padders = self.signature.padders(side)
        if not padders or length < 2:
            return []
        possible: list[Padding] = ["right"]
        if all(port.role not in ("lengths", "ids") for port in padders):
            possible += ["left", "holes"] if length > 2 else ["left"]
        return [style for style in possible if style in self.paddings]

    def pads_each_row(self, side: Side) -> bool:
        """Whether the rows can have different padding."""
        return all("batch" in port.axes for port in self.signature.padders(side))

    def pad(self, sample: Sample, side: Side, style: Padding) -> Sample:
        batch, length = sample.real[side].shape
        real = real_tokens(style, batch, length)
        return sample.padded(side, real if self.pads_each_row(side) else real[[0] * batch])

    def pad_every_side(self, sample: Sample, *preferred: Padding) -> Sample:
        """Each side in the first of these styles that it can take."""
        for side, real in sample.real.items():
            possible = self.styles(side, real.shape[1])
            if style := next((style for style in preferred if style in possible), None):
                sample = self.pad(sample, side, style)
        return sample

    def other_padding(self, scenario: str, name: str, sample: Sample) -> Trial:
        """Other contents in the padding. Where the pad id is the mask, there can be no other."""
        hidden = {
            side: ~real
            for side, real in sample.real.items()
            if not real.all() and all(port.role != "ids" for port in self.signature.padders(side))
        }
        if not hidden:
            return Trial(scenario, name, "run", sample)
        return Trial(scenario, name, "padding", sample, (replace(sample, changed=hidden),))

    def other_future(self, scenario: str, name: str, sample: Sample) -> Iterator[Trial]:
        """Other contents in the later tokens, if the model is or can be told to be causal."""
        batch, length = sample.real["main"].shape
        queries = length - sample.past
        can_be_told = not sample.own and any(port.is_square for port in self.signature.inputs)
        if queries < 2 or not (self.signature.causal or can_be_told):
            return
        first = sample if sample.triangular else replace(sample, triangular=True)
        place = np.broadcast_to(np.arange(length) - sample.past, (batch, length))
        cuts = sorted({1, queries // 2, queries - 1})
        others = tuple(replace(first, changed={"main": place >= cut}) for cut in cuts)
        yield Trial(scenario, name, "future", first, others)

    def in_steps(self, scenario: str, name: str, whole: Sample, *cuts: int) -> Trial:
        edges = (whole.past, *cuts, whole.sizes["keys"])
        parts = tuple(map(whole.part, edges[:-1], edges[1:]))
        return Trial(scenario, name, "cache", whole, parts)


def with_agreement(trial: Trial) -> Trial:
    """Where the trial changes the padding, runtimes must also agree on its padded sample."""
    if trial.kind != "padding":
        return trial
    return replace(trial, agreement=f"{trial.scenario} {trial.name}")
