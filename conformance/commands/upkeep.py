"""`attncheck golden`, `attncheck doctor` and `attncheck cache`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import UsageError
from . import options as opt

golden = typer.Typer(help="Verify or regenerate the golden files.", no_args_is_help=True)
Folder = Annotated[
    Path | None,
    typer.Option("--dir", metavar="DIR", help="Default: the goldens that the gate uses."),
]


@golden.command(cls=opt.NoRepeats)
def verify(folder: Folder = None) -> None:
    """Find missing, corrupt, edited, stale and orphaned files."""
    from ...spec.cases import CASES
    from ...spec.store import SHIPPED
    from ..plan import goldens

    if folder and not folder.is_dir():
        raise UsageError(f"{folder}: no such folder")
    problems = goldens.verify(folder or SHIPPED)
    print(*problems, f"{len(problems)} problems in the goldens of {len(CASES)} cases", sep="\n")
    raise typer.Exit(1 if problems else 0)


@golden.command(cls=opt.NoRepeats)
def regen(folder: Folder = None) -> None:
    """Compute the goldens again, and write those that really changed."""
    from ...spec.store import MANIFEST, SHIPPED
    from ..plan import goldens
    from ..storage.files import require_writable

    if not folder and not (SHIPPED.parents[1] / "pyproject.toml").exists():
        raise UsageError("these goldens belong to the installed package; name a folder with --dir")
    folder = folder or SHIPPED
    require_writable(folder / MANIFEST)
    print(*goldens.regenerate(folder) or ["nothing changed"], sep="\n")


def doctor(runtimes: opt.Runtimes = None) -> None:
    """Say which runtimes really work here, and what the others need."""
    from ..plan.graphs import library_versions
    from ..plan.selection import Selection, listed
    from ..plan.targets import Target, runtime_targets
    from ..processes.pool import Resources
    from ..processes.runtimes import probe
    from ..processes.worker import Worker
    from ..results.environment import RuntimeInfo
    from ..results.outcome import PASSED, UNAVAILABLE

    named = Selection(runtimes=listed(runtimes)).runtimes
    targets = runtime_targets(named)
    found: dict[str, RuntimeInfo] = {}

    def examine(worker: Worker, target: Target) -> None:
        found[target.name] = probe(worker, target.opener, target.install, bool(named))
        worker.restart()

    with Resources().pool() as pool:
        pool.each(examine, targets)
    print(", ".join(f"{name} {version}" for name, version in library_versions().items()))
    for name in (target.name for target in targets):
        runtime = found[name]
        if runtime.started:
            print(f"{name:15} works: {runtime.version_and_device}")
        else:
            print(f"{name:15} unavailable: {runtime.unavailable}\n{'':15} {runtime.install}")
    missing = any(runtime.required and not runtime.started for runtime in found.values())
    raise typer.Exit(UNAVAILABLE if missing else PASSED)


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete every entry.")] = False,
) -> None:
    """Show or clear the cache of exported graphs and engines."""
    from ..cache import LIMIT_BYTES, default_cache

    store = default_cache()
    if clear:
        store.trim(0)
    sizes = [status.st_size for _, status in store.entries()]
    print(
        f"{store.folder}: {len(sizes)} entries, "
        f"{sum(sizes) / 2**20:.1f} of {LIMIT_BYTES // 2**20} MiB"
    )
