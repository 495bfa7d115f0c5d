"""A check on inputs of our choosing, judged against the reference on the spot."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import safetensors
import safetensors.numpy

from ...exporters.registry import ROUTES
from ...runners.base import Runner, RunnerError
from ...runners.registry import runtimes
from ...spec.cases import CASES
from ...spec.problem import Problem, Sizes
from ...spec.store import read_tensors
from ..errors import UsageError
from ..gate import Gate
from ..judging.judge import judge, sessions
from ..judging.properties import WARM_UP
from ..plan.checks import Check, find
from ..plan.goldens import fresh_golden
from ..processes.worker import WorkerDied
from ..results.report import Result
from ..running.jobs import died, not_exported, spoils_the_process
from ..storage.documents import require_format, validated
from ..storage.files import write_atomically

FORMAT = 1


@dataclass(frozen=True)
class Trial:
    check: Check
    """Gives the form, the route, the runtime and the dtype."""
    problem: Problem = field(repr=False)

    @property
    def warms_up(self) -> bool:
        """The one property that no single run can show."""
        return CASES[self.check.case].relation == WARM_UP

    def with_problem(self, problem: Problem) -> "Trial | None":
        """The same check on other inputs, or None if the route cannot take their sizes."""
        case = replace(CASES[self.check.case], sizes=problem.sizes)
        found = ROUTES[self.check.route].signatures(case, [self.check.dtype])
        return Trial(self.check._replace(signature=found[0]), problem) if found else None

    def run(self, gate: Gate, suspects: tuple[str, ...] = ()) -> Result:
        check, export = self.check, gate.graphs[self.check.signature]
        if export.outcome != "graph":
            return not_exported(check, export)
        worker = gate.engine(runtimes()[check.runtime.partition("+")[0]]).pool.workers[0]
        opener, replies = gate.opener(check.runtime), []
        try:
            for reply in worker.stream(_judge, self, export.data, opener, suspects):
                replies.append(reply)
        except WorkerDied as death:
            return died(check, str(death), loaded=bool(replies))
        assert replies[-1]
        if spoils_the_process(replies[-1]):
            worker.restart()
        return replies[-1]

    def save(self, path: Path) -> None:
        about = {"format": FORMAT, "check": self.check.id, "sizes": asdict(self.problem.sizes)}
        metadata = {"attncheck": json.dumps(about)}
        tensors = {name: x.copy() for name, x in self.problem.tensors.items()}
        write_atomically(path, safetensors.numpy.save(tensors, metadata))


def load_trial(path: Path) -> Trial:
    """A case that the fuzzer saved."""
    data = path.read_bytes()
    try:
        tensors = read_tensors(data)
        with safetensors.safe_open(path, "numpy") as file:
            about = dict(json.loads(file.metadata()["attncheck"]))
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError):
        raise UsageError(f"{path}: not a case that `attncheck fuzz` saved") from None
    require_format(path, about, FORMAT)
    check, sizes = find(str(about.get("check"))), validated(Sizes, about.get("sizes"), str(path))
    problem = Problem(CASES[check.case].form, sizes, check.dtype, tensors)
    shapes = {name: tuple(map(sizes.of, axes)) for name, axes in problem.form.inputs.items()}
    trial = Trial(check, problem).with_problem(problem)
    if not trial or any(n not in tensors or tensors[n].shape != s for n, s in shapes.items()):
        raise UsageError(f"{path}: its tensors do not fit {check.id}")
    return trial


def _judge(
    trial: Trial, graph: bytes, runner: Callable[[], Runner], suspects: tuple[str, ...]
) -> Iterator[Result | None]:
    session = sessions(runner(), graph, trial.check.dtype)
    with suppress(RunnerError):
        session()
    yield None
    relation = WARM_UP if trial.warms_up else ""
    yield judge(trial.check, fresh_golden(trial.problem), session, suspects, relation)
