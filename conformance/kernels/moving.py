"""The hard inputs that a kernel declines, moved to the shapes that it accepts."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...runners.base import RunnerError, Unsupported
from ...spec.artefacts import Call
from ...spec.case import Case
from ...spec.catalogue import case_named, moved
from ...spec.problem import Form, Problem, Sizes
from ...spec.shapes import Shape
from ...spec.sweep.levels import is_affordable
from ...spec.sweep.points import Point
from ..judging.sessions import Raised, SharedSession
from ..plan.checks import Check, check_like
from ..plan.targets import Target
from ..processes.child import WorkerDied
from ..processes.runtimes import Opener
from ..running.loop import Loop
from .limits import Limits, learn_limits

_SLACK = 16
"""A moved case may cost this many times what one of the sweep may."""


def run_moved(loop: Loop, target: Target, checks: list[Check]) -> tuple[list[Check], list[str]]:
    """The moved checks, whose results are then in the loop's, and what the kernel takes."""
    further: list[Check] = []
    declined = defaultdict(list)
    for check in checks:
        if loop.results[check.check_id].status == "unsupported":
            declined[check.place.dtype].append(check)
    lines: dict[str, list[str]] = defaultdict(list)
    for dtype, members in declined.items():
        try:
            limits = loop.worker_of(target).call(ask_kernel, target.opener, members[0])
        except WorkerDied:
            continue  # The checks themselves report a kernel that crashes.
        if limits and str(limits):
            fresh = {
                c.check_id: c for c in _moved(members, limits) if c.check_id not in loop.results
            }
            results = loop.try_all(target, list(fresh.values()))
            # What it declines there too, it declines for another reason than the shape.
            kept = {r.check_id: r for r in results if r.status != "unsupported"}
            loop.results |= kept
            further += [fresh[check_id] for check_id in kept]
            lines[str(limits)].append(f"{len(kept)} in {dtype}")
    return further, [
        f"{target.name} takes only {text}. Checks moved to such shapes: {', '.join(counts)}."
        for text, counts in lines.items()
    ]


def _moved(checks: list[Check], limits: Limits) -> Iterator[Check]:
    for check in checks:
        case = case_named(check.case)
        shape = limits.nearest(Shape.of(case.sizes), case.name)
        is_long = "long" in case.tags or case.sizes.total > 2**16
        is_cheap = is_affordable(Point(shape, "open", False), _SLACK * (16 if is_long else 1))
        other = moved(case, shape) if is_cheap and shape != Shape.of(case.sizes) else None
        if other and (found := check_like(check, other)):
            yield found


def ask_kernel(opener: Opener, like: Check) -> Limits | None:
    """Runs in a worker. A kernel may take only causal attention."""
    plain, causal = Form(), Form(causal=True)
    return learn_limits(lambda shape: _takes(opener, like, plain, shape)) or learn_limits(
        lambda shape: _takes(opener, like, causal, shape)
    )


def _takes(opener: Opener, like: Check, form: Form, shape: Shape) -> bool:
    from ...exporters.registry import build

    sizes, dtype = Sizes(past=0, **vars(shape)), like.place.dtype
    if (check := check_like(like, Case("probe", "1.1", "", (), form, sizes))) is None:
        return False
    call = build(check.signature)
    assert isinstance(call, Call)
    zeros = {
        name: np.zeros(sizes.shape(axes), form.input_type(name, dtype))
        for name, axes in form.inputs.items()
    }
    try:
        SharedSession(opener, call, dtype, check.signature.form).run(
            Problem(form, sizes, dtype, zeros)
        )
    except (Unsupported, Raised):
        return False
    except RunnerError:
        pass  # It is at fault, and has not declined.
    return True
