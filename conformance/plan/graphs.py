"""Exported graphs: from the cache, or from workers that export what it lacks."""

import gc
import hashlib
import logging
import warnings
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal, NamedTuple

from ...exporters import registry
from ...exporters.route import NoExporter, Signature
from ...spec.artefacts import Artefact, Call
from ..cache import default_cache
from ..errors import UsageError
from ..processes.child import WorkerDied
from ..processes.pool import Pool, Resources
from ..processes.worker import Worker
from ..results.progress import Progress, no_progress

ExportCause = Literal["export-failed", "no-exporter", "crash"]
_LASTING_CAUSES: dict[bytes, ExportCause] = {
    b"export-failed": "export-failed",
    b"no-exporter": "no-exporter",
}
"""These are cached, as a graph is. A crash may be the machine's doing."""


class NoGraph(NamedTuple):
    cause: ExportCause
    message: str


Export = bytes | Call | NoGraph


@cache
def library_versions() -> dict[str, str]:
    try:
        return {name: version(name) for name in ("torch", "onnx", "onnxscript", "onnx-ir")}
    except PackageNotFoundError as error:
        raise UsageError(
            f"{error.name} is not installed. Install it, or `run --from` an exported folder"
        ) from None


@cache
def _toolchain() -> str:
    exporters = Path(registry.__file__).parent
    digest = hashlib.sha256(repr(library_versions()).encode())
    for path in sorted([*exporters.rglob("*.py"), *(exporters.parent / "spec").rglob("*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class Graphs:
    def __init__(self, jobs: int | None = None, progress: Progress = no_progress) -> None:
        self.jobs, self.progress, self.store = jobs, progress, default_cache()
        self.found: dict[Signature, Export] = {}
        self._exporters: Pool | None = None

    def __getitem__(self, signature: Signature) -> Export:
        if signature not in self.found:
            self.prepare([signature])
        return self.found[signature]

    def prepare(self, signatures: Iterable[Signature]) -> None:
        """Export, in parallel, those that the cache lacks."""
        missing = []
        for signature in dict.fromkeys(signatures):
            if signature in self.found:
                continue
            if registry.ROUTES[signature.route].gives is Artefact.CALL:
                self.found[signature] = registry.build(signature)
            elif stored := self.store.get(_key(signature)):
                self.found[signature] = _from_cache(stored)
            else:
                missing.append(signature)
        if missing:
            self._export(missing)

    def close(self) -> None:
        """End the exporters, which hold a lot of memory. They start again if needed."""
        if self._exporters:
            self._exporters.close()
            self._exporters = None

    def _export(self, missing: list[Signature]) -> None:
        before = len(self.found)

        alike: dict[Signature, list[Signature]] = defaultdict(list)
        for signature in missing:
            alike[signature.without_route].append(signature)

        def one_after_another(worker: Worker, signatures: list[Signature]) -> None:
            """In one worker, so that they can share a trace."""
            for signature in signatures:
                work(worker, signature)

        def work(worker: Worker, signature: Signature) -> None:
            try:
                found = worker.call(export, signature)
                self.store.put(_key(signature), _for_cache(found))
            except WorkerDied as death:
                if worker.closed:
                    return
                found = NoGraph("crash", f"while exporting: {death}")
            self.found[signature] = found
            self.progress("exporting", len(self.found) - before, len(missing))

        self._exporters = self._exporters or Resources(self.jobs).exporters(len(missing))
        self._exporters.each(one_after_another, list(alike.values()))


def _for_cache(found: bytes | NoGraph) -> bytes:
    if isinstance(found, NoGraph):
        return f"{found.cause} {found.message}".encode()
    return b"graph " + found


def _from_cache(stored: bytes) -> bytes | NoGraph:
    kind, _, data = stored.partition(b" ")
    return data if kind == b"graph" else NoGraph(_LASTING_CAUSES[kind], data.decode())


def _key(signature: Signature) -> str:
    return f"graph {_toolchain()} {signature}"


def export(signature: Signature) -> bytes | NoGraph:
    """Runs in a worker."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    try:
        graph = registry.build(signature)
        assert isinstance(graph, bytes)
        return graph
    except NoExporter as error:
        return NoGraph("no-exporter", str(error))
    except Exception as error:
        root: BaseException = error
        while root.__cause__:
            root = root.__cause__
        if isinstance(root, OSError | MemoryError | ImportError):
            # The machine's trouble, not the exporter's answer: it must not be cached.
            raise WorkerDied(f"{type(root).__name__}: {root}") from None
        message = " ".join(str(root).split())[:400]
        return NoGraph("export-failed", f"{type(root).__name__}: {message}")
    finally:
        # torch's millions of long-lived objects would otherwise be scanned over and over.
        gc.collect()
        gc.freeze()
