"""PyTorch code as the original. It runs in float32, and its own sensitivity sets the tolerance."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial

from ....spec.dtypes import Array, Tensors
from ..evaluate.layers import Layer
from ..evaluate.observation import remembering
from ..evaluate.oracle import SAFETY, Oracle
from ..evaluate.sensitivity import Sensitivity
from ..evaluate.tolerance import Tolerance
from ..interface.signature import CONTENTS
from ..scenarios.samples import Sample
from .adapter import Adapter, Named, as_array, running, tensors_for
from .allowance import allowance_for
from .torch_layers import Watching
from .torch_noise import Disturbing, Precision


class TorchOriginal:
    def __init__(self, adapter: Adapter, file: Oracle) -> None:
        self._adapter, self._file, self.pairing = adapter, file, adapter.pairing
        paired = (port for port in file.signature.outputs if port.name in adapter.paired_outputs)
        self.signature = replace(file.signature, outputs=tuple(paired))
        self._precision = Precision.of(file.network)
        self._outputs = remembering(self._evaluate)
        self._sensitivity = cache(self._measure_sensitivity)

    def outputs(self, sample: Sample) -> Tensors:
        return self._outputs(sample)

    def tolerance(self, sample: Sample) -> Tolerance:
        file, sources = self._file, [self._sensitivity(sample)]
        if file.network.is_quantized:  # Only the file knows which activations it rounds.
            sources.append(file.sensitivity(sample, file.noise, SAFETY))
        is_lossy = file.network.is_quantized or bool(file.network.weight_errors)
        return Tolerance(*sources, allowance=allowance_for(file, sample) if is_lossy else None)

    def layers(self, sample: Sample, is_noisy: bool) -> list[Layer]:
        inputs = tensors_for(self.signature, sample)
        with running(), self._noise(inputs, 0 if is_noisy else None, 1), Watching() as watching:
            self._adapter(sample, inputs)
        layers: list[Layer] = watching.layers
        return layers

    def matrices(self) -> Iterable[Array]:
        parameters = self._adapter.module.parameters() if self._adapter.module else ()
        return (as_array(each) for each in parameters if each.ndim > 1)

    def _evaluate(self, sample: Sample, draw: int | None = None, gain: float = 1) -> Tensors:
        inputs = tensors_for(self.signature, sample)
        with running(), self._noise(inputs, draw, gain):
            results = self._adapter(sample, inputs)
        return {name: as_array(tensor) for name, tensor in results.items()}

    def _noise(
        self, inputs: Named, draw: int | None, gain: float
    ) -> AbstractContextManager[object]:
        if draw is None:
            return nullcontext()
        contents = [inputs[port.name] for port in self.signature.having(*CONTENTS)]
        return Disturbing(self._precision, contents, draw, gain)

    def _measure_sensitivity(self, sample: Sample) -> Sensitivity:
        exactly, noisily = partial(self.outputs, sample), partial(self._evaluate, sample)
        return Sensitivity(self.signature, sample, exactly, noisily, SAFETY)
