"""Another ONNX file as the original. Inputs and outputs are paired by name."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ....spec.dtypes import Array, Tensors
from ...errors import UsageError
from ..evaluate.failures import NodeFailed
from ..evaluate.layers import Layer, layers_of
from ..evaluate.noise import Noise, with_rounded_weights
from ..evaluate.oracle import SAFETY, Oracle
from ..evaluate.stepper import exact, stepper_for
from ..evaluate.tolerance import Tolerance
from ..findings import causes
from ..findings.finding import Finding, few_names
from ..graph.network import Network
from ..graph.output_origins import has_mask_fill
from ..interface.signature import Signature
from ..scenarios.feeds import feed
from ..scenarios.samples import Sample
from .allowance import allowance_for
from .protocol import CannotBeFed, OriginalFailed, Pairing


class OnnxOriginal:
    def __init__(self, path: Path, file: Oracle) -> None:
        stepper = stepper_for(path)
        self._file, self._network = file, stepper.network
        self.pairing = Pairing(str(path), tuple(_unpaired(file.network, stepper.network)))
        self.signature = _in_its_own_types(file.signature, stepper.network)
        self._oracle = Oracle(stepper, self.signature)

    def outputs(self, sample: Sample) -> Tensors:
        with self._running():
            return self._oracle.outputs(sample)

    def tolerance(self, sample: Sample) -> Tolerance:
        """The noise of both files counts."""
        file, ours, theirs = self._file, self._file.network, self._network
        is_lossy = (
            ours.weight_errors != theirs.weight_errors or ours.is_quantized or theirs.is_quantized
        )
        return Tolerance(
            self._oracle.sensitivity(sample, self._noise),
            file.sensitivity(sample, file.noise, SAFETY),
            allowance=allowance_for(file, sample) if is_lossy else None,
        )

    def layers(self, sample: Sample, is_noisy: bool) -> list[Layer]:
        with self._running():
            tensors = feed(self.signature, sample)
            return layers_of(self._oracle.stepper, tensors, self._noise if is_noisy else exact)

    def matrices(self) -> Iterable[Array]:
        return self._network.matrices()

    @property
    def _noise(self) -> Noise:
        """What quantized weights may cost is asked of the original, so that a fault that makes the
        file sensitive does not excuse itself."""
        ours, theirs = self._file.network.weight_errors, self._network.weight_errors
        if ours == theirs:
            return self._oracle.noise
        error = float(np.mean(ours or [0]) + np.mean(theirs or [0]))
        return with_rounded_weights(self._oracle.noise, error)

    @contextmanager
    def _running(self) -> Iterator[None]:
        if len(self.signature.inputs) < len(self._network.inputs):
            raise CannotBeFed("it takes an input that this file lacks")
        try:
            yield
        except NodeFailed as error:
            raise OriginalFailed(str(error)) from None


def _unpaired(network: Network, original: Network) -> Iterator[Finding]:
    if network.outputs.keys().isdisjoint(original.outputs):
        raise UsageError(f"{original.path} and {network.path} have no output of the same name")
    if dropped := original.inputs.keys() - network.inputs.keys():
        yield Finding(causes.INPUT_DROPPED, few_names(dropped))
    if lonely := original.outputs.keys() ^ network.outputs.keys():
        yield Finding(causes.OUTPUT_UNPAIRED, few_names(lonely))


def _in_its_own_types(signature: Signature, network: Network) -> Signature:
    ours = {port.name: port for port in signature.inputs}
    inputs = tuple(
        replace(ours[name], dtype=value.dtype.numpy())
        for name, value in network.inputs.items()
        if value.dtype and name in ours
    )
    outputs = tuple(
        replace(port, is_masked=port.is_masked or has_mask_fill(network.outputs[port.name]))
        for port in signature.outputs
        if port.name in network.outputs
    )
    return replace(signature, inputs=inputs, outputs=outputs)
