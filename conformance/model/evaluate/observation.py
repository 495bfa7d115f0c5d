"""Running a trial and measuring what came out. Nothing here decides a status."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ....runners.base import RunnerError
from ....spec.dtypes import Tensors
from ..interface.signature import Output, Signature
from ..scenarios.feeds import feed
from ..scenarios.samples import Sample
from ..scenarios.trial import Trial, steady_outputs
from .flaws import Flaw, first_flaw, refusal
from .gaps import Answer, Gap, gaps, live_outputs

Run = Callable[[Tensors], Tensors]
_BYTES_KEPT = 2**27


@dataclass(frozen=True)
class Observation:
    gaps: list[Gap] = field(default_factory=list)
    flaw: Flaw | None = None
    outputs: Tensors = field(default_factory=dict)
    """Kept in a trial of agreement, which is compared later."""
    ran: dict[str, str] = field(default_factory=dict)

    @property
    def moved(self) -> bool:
        return any(gap.size for gap in self.gaps)


def remembering(outputs_of: Callable[[Sample], Tensors]) -> Callable[[Sample], Tensors]:
    """Trials share samples. The outputs of the latest are kept, as far as they are small."""
    kept: dict[Sample, Tensors] = {}

    def remembered(sample: Sample) -> Tensors:
        outputs = kept[sample] = kept.pop(sample) if sample in kept else outputs_of(sample)
        while (
            len(kept) > 1
            and sum(x.nbytes for each in kept.values() for x in each.values()) > _BYTES_KEPT
        ):
            del kept[next(iter(kept))]
        return outputs

    return remembered


def observe(
    signature: Signature, trial: Trial, run: Run, outputs_of: Callable[[Sample], Tensors]
) -> Observation:
    """`outputs_of` gives what `run` gives, and may remember it."""
    found: list[Gap] = []
    sample = trial.first
    try:
        first = Answer(sample, outputs_of(sample))
        if flaw := first_flaw(signature, first):
            return Observation(flaw=flaw)
        relay = Relay(signature, trial)
        for sample, tensors in relay:
            other = Answer(sample, run(tensors))
            if flaw := first_flaw(signature, other):
                return Observation(flaw=flaw)
            found += gaps(steady_in(signature, trial, sample), first, other)
            relay.take(other)
    except RunnerError as error:
        return Observation(flaw=refusal(sample, error))
    return Observation(found, outputs=first.outputs if trial.kind == "agreement" else {})


def steady_in(signature: Signature, trial: Trial, sample: Sample) -> list[Output]:
    """The outputs in which one of a trial's other samples must be like its first."""
    ports = live_outputs(signature, sample, steady_outputs(signature, trial.kind))
    is_early_step = trial.passes_caches_on and sample is not trial.others[-1]
    return [port for port in ports if port.layout == "tokens" or not is_early_step]


def agreement_gaps(
    signature: Signature,
    sample: Sample,
    expected: Tensors,
    actual: Tensors,
    on_padding: bool = False,
) -> list[Gap]:
    """Between two evaluations of one sample."""
    ports = live_outputs(signature, sample, steady_outputs(signature, "agreement"))
    return gaps(ports, Answer(sample, expected), Answer(sample, actual), on_padding)


class Relay:
    """The feeds of a trial's other samples. In a cache trial, each has the last one's cache."""

    def __init__(self, signature: Signature, trial: Trial) -> None:
        self._signature, self._trial = signature, trial
        self._caches: Tensors = {}

    def __iter__(self) -> Iterator[tuple[Sample, Tensors]]:
        for sample in self._trial.others:
            yield sample, feed(self._signature, sample) | self._caches

    def take(self, answer: Answer) -> None:
        for name, output in self.passed_on(answer.sample).items():
            self._caches[name] = answer.outputs[output]

    def passed_on(self, sample: Sample) -> dict[str, str]:
        """For each input of the later steps, the output of this one that it takes."""
        if not self._trial.passes_caches_on:
            return {}
        caches = self._signature.having("cache", side="main" if sample.past else None)
        return {port.name: port.present for port in caches if port.present}
