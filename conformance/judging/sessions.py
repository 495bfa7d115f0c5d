"""A loaded graph that checks share. All that decides when it is loaded again is here."""

from dataclasses import replace
from functools import lru_cache

from ...runners.base import Refused, RunnerError, Session
from ...spec.artefacts import Call, Layouts
from ...spec.dtypes import Tensors
from ...spec.problem import Form, Problem
from ..plan.inputs import feed_for
from ..processes.runtimes import Opener


class Raised(Exception):
    """The code under test raised this exception's cause, as opposed to a mistake of ours."""


class SharedSession:
    def __init__(self, opener: Opener, graph: bytes | Call, dtype: str, form: Form) -> None:
        self._opener, self._graph, self._dtype, self._form = opener, graph, dtype, form
        self._session: Session | None = None
        self._saw_one_key = False
        self.ran: dict[str, str] = {}
        """What the runs of the current check really used."""

    def load(self) -> Session:
        if self._session is None:
            try:
                self._session = self._opener.load(self._graph, self._dtype)
            except RunnerError:
                raise
            except Exception as error:
                raise Refused(f"{type(error).__name__}: {error}") from error
        return self._session

    def begin_check(self) -> None:
        """What a single key does to a session must not reach the checks that happen to follow."""
        self.ran = {}
        if self._saw_one_key:
            self.forget()

    def forget(self) -> None:
        """The next run is the first of a new session."""
        self._session, self._saw_one_key = None, False

    @property
    def is_a_call(self) -> bool:
        return isinstance(self._graph, Call)

    def run(self, problem: Problem, layouts: Layouts = ()) -> Tensors:
        session, feed = self.load(), feed_for(problem, self._form)
        if layouts and isinstance(self._graph, Call):
            present = tuple((name, kind) for name, kind in layouts if name in feed)
            session = self._opener.load(replace(self._graph, layouts=present), self._dtype)
        self._saw_one_key |= problem.sizes.total == 1
        try:
            given = session.run(feed)
        except RunnerError:
            raise
        except Exception as error:
            raise Raised from error
        finally:
            self.ran.update(session.ran())
        return {name: given[name] for name in self._form.outputs if name in given}


shared_session = lru_cache(maxsize=1)(SharedSession)
"""Keeps a graph loaded until another is needed."""
