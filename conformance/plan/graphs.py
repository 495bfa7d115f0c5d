"""Exported graphs: from the cache, or from workers that export what it lacks."""

import gc
import hashlib
import logging
import warnings
from collections.abc import Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple

from ...exporters import registry
from ...exporters.route import NoExporter, Signature
from ...spec.artefacts import Artefact
from ..cache import Cache
from ..errors import UsageError
from ..processes.pool import Pool
from ..processes.worker import DEFAULT_TIMEOUT, Worker, WorkerDied
from ..results.report import Progress


class Export(NamedTuple):
    outcome: str
    """`graph`, or why there is none: `export-failed`, `no-exporter` or `crash`."""
    data: Any
    """The graph, or the message."""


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
    def __init__(self, store: Cache, jobs: int, progress: Progress) -> None:
        self.store, self.jobs, self.progress = store, jobs, progress
        self.found: dict[Signature, Export] = {}
        self.pool: Pool | None = None

    def __getitem__(self, signature: Signature) -> Export:
        if signature not in self.found:
            self.prepare([signature])
        return self.found[signature]

    def prepare(self, signatures: Iterable[Signature]) -> None:
        missing = []
        for signature in dict.fromkeys(signatures):
            if signature in self.found:
                continue
            if registry.ROUTES[signature.route].gives is Artefact.CALL:
                self.found[signature] = Export("graph", registry.build(signature))
            elif stored := self.store.get(_key(signature)):
                outcome, _, data = stored.partition(b" ")
                self.found[signature] = Export(outcome.decode(), data)
            else:
                missing.append(signature)
        if missing:
            self._export(missing)

    def close(self) -> None:
        """End the exporters, which hold a lot of memory. They start again if needed."""
        if self.pool:
            self.pool.__exit__()
            self.pool = None
            self.store.trim()

    def _export(self, missing: list[Signature]) -> None:
        before = len(self.found)

        def work(worker: Worker, signature: Signature) -> None:
            try:
                found = worker.call(export, signature)
                self.store.put(_key(signature), found.outcome.encode() + b" " + found.data)
            except WorkerDied as death:
                found = Export("crash", f"while exporting: {death}".encode())
            self.found[signature] = found
            self.progress("exporting", len(self.found) - before, len(missing))

        self.pool = self.pool or Pool(self.jobs, DEFAULT_TIMEOUT)
        self.pool.each(work, missing)


def _key(signature: Signature) -> str:
    return f"graph {_toolchain()} {signature}"


def export(signature: Signature) -> Export:
    """Runs in a worker."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    try:
        return Export("graph", registry.build(signature))
    except NoExporter as error:
        return Export("no-exporter", str(error).encode())
    except Exception as error:
        root: BaseException = error
        while root.__cause__:
            root = root.__cause__
        if isinstance(root, OSError | MemoryError | ImportError):
            # The machine's trouble, not the exporter's answer: it must not be cached.
            raise WorkerDied(f"{type(root).__name__}: {root}") from None
        return Export(
            "export-failed", f"{type(root).__name__}: {' '.join(str(root).split())[:400]}".encode()
        )
    finally:
        # torch's millions of long-lived objects would otherwise be scanned over and over.
        gc.collect()
        gc.freeze()
