"""The class, the part and the way of calling it that fit a file."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ....errors import UsageError
from ...evaluate.failures import NodeFailed
from ...evaluate.gaps import Answer, gaps, live_outputs
from ...evaluate.oracle import Oracle
from ...findings import causes
from ...findings.finding import Finding, few_names
from ...interface.names import cache_slot
from ...interface.signature import Output, Signature
from ...scenarios.maker import TrialMaker
from ...scenarios.samples import PADDINGS, Sample, unpadded
from ..adapter import Named, as_array, running, tensors_for
from ..protocol import CannotBeFed, OriginalFailed, Pairing
from ..weights import has_other_weights
from .calling import Call
from .results import results_of

_OTHER_FORM = 0.5
"""A cache that is off by this share of its norm, under results that agree, has another form."""
_AGREE = 0.05


def adapter_for(models: Iterable[Any], file: Oracle, name: str) -> "TransformersAdapter":
    """The first model that has a partner for everything, or else the one that comes nearest."""
    probe, fitting, reasons = _probe(file), list[TransformersAdapter](), list[str]()
    for model in models:
        for call in _calls(model, file.signature):
            try:
                fitting.append(TransformersAdapter(call, file, probe, name))
            except OriginalFailed as error:
                reasons.append(f"{type(call.model).__name__}: {error}")
        if any(not each.pairing.faults for each in fitting):
            break
        matrices = (as_array(each) for each in model.parameters() if each.ndim > 1)
        if not fitting and has_other_weights(file.network.matrices(), matrices):
            raise UsageError(f"{name} is another model: the file has none of its weights")
    if not fitting:
        raise UsageError(f"{name} cannot be compared with this file, as {reasons[0]}")
    return min(fitting, key=lambda each: (len(each.pairing.faults), each.distance))


def _probe(file: Oracle) -> Answer:
    """Padding tells the ways of counting positions apart, and the kinds of pooling."""
    signature, usual = file.signature, unpadded(file.signature)
    make = TrialMaker(signature, ("right",) if signature.takes_last_keys else PADDINGS)
    padded = make.pad_every_side(usual, "holes" if signature.causal else "right", "right")
    try:
        return Answer(padded, file.outputs(padded))
    except NodeFailed:
        return Answer(usual, file.outputs(usual))


def _calls(model: Any, signature: Signature) -> Iterator[Call]:
    if model.config.is_encoder_decoder and not signature.has_memory:
        yield Call(model.get_encoder(), signature)
    yield (whole := Call(model, signature))
    makes_positions = not signature.having("positions") and not signature.has_memory
    if signature.causal and makes_positions and "position_ids" in whole.parameters:
        yield replace(whole, counts_real_tokens=True)


class TransformersAdapter:
    def __init__(self, call: Call, file: Oracle, probe: Answer, name: str) -> None:
        self._call, self._probe, self.module = call, probe, call.model
        signature = call.signature
        with running():
            output = call(probe.sample, tensors_for(signature, probe.sample))
            self._offered = results_of(output, probe.sample)
        live = live_outputs(signature, probe.sample, signature.outputs)
        ports = [port for port in live if port.layout != "state"]
        self._partners = {p.name: partner for p in ports if (partner := self._partner_of(p))}
        caches = [port for port in ports if port.name in signature.cache_outputs]
        results = [port for port in ports if port not in caches]
        if not any(port.name in self._partners for port in results):
            shapes = {name: list(tensor.shape) for name, tensor in self._offered.items()}
            raise OriginalFailed(f"it gives no such output, only {few_names(shapes.items())}")
        self.distance = self._worst_loss(port for port in results if port.name in self._partners)
        can_do_without = signature.varies("past") and signature.varies("query")
        has_other_caches = can_do_without and self._keeps_otherwise(caches)
        if has_other_caches:
            ports = results
        self.paired_outputs = {port.name for port in ports} & self._partners.keys()
        lonely = {
            causes.INPUT_UNPAIRED: [n for n in call.unpaired_inputs() if file.network.reads(n)],
            causes.OUTPUT_UNPAIRED: [p.name for p in ports if p.name not in self._partners],
        }
        faults = tuple(Finding(cause, few_names(each)) for cause, each in lonely.items() if each)
        self.pairing = Pairing(self._summary(name, results), faults, has_other_caches)

    def __call__(self, sample: Sample, inputs: Named) -> Named:
        if sample.past and self.pairing.has_other_caches:
            raise CannotBeFed("its caches have another form")
        results = results_of(self._call(sample, inputs), sample)
        return {name: results[self._partners[name]] for name in self.paired_outputs}

    def _partner_of(self, port: Output) -> str | None:
        """The result of its name and shape. One of another name is the nearest of its shape."""
        shape = self._probe.outputs[port.name].shape
        fitting = [name for name, tensor in self._offered.items() if tensor.shape == shape]
        if port.name in self._call.signature.cache_outputs:
            slot = str(cache_slot(port.name))
            return slot if slot in fitting else None
        if port.name in fitting or port.holds_labels:
            return port.name if port.name in fitting else None
        return min(fitting, key=lambda name: self._loss(port, name), default=None)

    def _loss(self, port: Output, partner: str) -> float:
        expected = Answer(self._probe.sample, {port.name: as_array(self._offered[partner])})
        return max((gap.loss for gap in gaps([port], expected, self._probe)), default=math.inf)

    def _worst_loss(self, ports: Iterable[Output]) -> float:
        return max((self._loss(port, self._partners[port.name]) for port in ports), default=0)

    def _keeps_otherwise(self, caches: list[Output]) -> bool:
        if any(port.name not in self._partners for port in caches):
            return True
        return self.distance < _AGREE and self._worst_loss(caches) > _OTHER_FORM

    def _summary(self, name: str, results: list[Output]) -> str:
        partners = ((port.name, self._partners.get(port.name, port.name)) for port in results)
        renamed = "".join(f"; {ours} is {theirs}" for ours, theirs in partners if ours != theirs)
        return f"{name}, as {type(self.module).__name__} with eager attention{renamed}"
