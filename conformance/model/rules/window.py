"""The window that the config states."""

from collections.abc import Callable
from functools import partial

import onnx_ir as ir

from ..findings import causes
from ..findings.changes import Change, Spared
from ..survey.contradictions import WrongWindow, wrong_windows
from .hiding import hider, key_offsets
from .rule import Edit, NoRepair, Rule
from .subject import Subject
from .writing import Writer, set_attribute


def _plan(subject: Subject) -> list[Edit]:
    wrong = wrong_windows(subject.oracle.stepper, subject.signature, subject.own_claims)
    by_site = {each.site: each for each in wrong}
    if not by_site:
        raise NoRepair("no config says what the window is")
    return [_for_site(subject, each) for each in by_site.values()]


def _for_site(subject: Subject, wrong: WrongWindow) -> Edit:
    site, window = wrong.site, wrong.layer.window
    if wrong.layer.may_be_full:
        raise NoRepair("the config does not say which layers have the window")
    step: Callable[[], None]
    if site.node.op_type == "GroupQueryAttention" and not site.sliding_caches:
        step = partial(set_attribute, site.node, "local_window_size", window or -1)
    elif not window or (wrong.window or window) < window:
        raise NoRepair(
            "the graph hides more keys than the config does, and a mask cannot be undone"
        )
    elif subject.signature.capacity:
        raise NoRepair("in a cache of fixed size, the queries' positions are not known")
    else:
        step = hider(subject, site, partial(_within, window))

    def edit() -> Change:
        step()
        now = f"a window of {window}" if window else "no window"
        shortest = min(filter(None, (window, wrong.window)))
        return Change(f"{subject.network.name(site)}: it has {now}", Spared(longest=shortest))

    return edit


def _within(window: int, write: Writer, queries: ir.Value, keys: ir.Value) -> ir.Value:
    """On both sides, as an encoder has it. A decoder's own mask hides the future anyway."""
    apart = key_offsets(write, queries, keys)
    return write.op("Less", write.op("Abs", apart), write.constant(window))


RULE = Rule((causes.CONFIG_WINDOW, causes.CACHE_WINDOW), _plan)
