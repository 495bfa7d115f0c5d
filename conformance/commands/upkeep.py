"""`attncheck golden`, `attncheck doctor` and `attncheck cache`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import UsageError
from ..storage.files import require_writable
from . import options as opt

golden = typer.Typer(help="Verify or regenerate the golden files.", no_args_is_help=True)
Folder = Annotated[
    Path | None,
    typer.Option("--dir", metavar="DIR", help="Default: the goldens that the gate uses."),
]


@golden.command()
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


@golden.command()
def regen(folder: Folder = None) -> None:
    """Compute the goldens again, and write those that really changed."""
    from ...spec.store import MANIFEST, SHIPPED
    from ..plan import goldens

    if not folder and not (SHIPPED.parents[1] / "pyproject.toml").exists():
        raise UsageError("these goldens belong to the installed package; name a folder with --dir")
    folder = folder or SHIPPED
    require_writable(folder / MANIFEST)
    print(*goldens.regenerate(folder) or ["nothing changed"], sep="\n")


def doctor(runtimes: opt.Runtimes = None) -> None:
    """Say which runtimes really work here, and what the others need."""
    from ...runners.base import Options
    from ..cache import default_cache
    from ..plan.checks import Selection
    from ..plan.graphs import library_versions
    from ..processes.pool import Pool, default_jobs
    from ..processes.runtimes import probe
    from ..processes.worker import DEFAULT_TIMEOUT, Worker

    names = [runtime.name for runtime in Selection(runtimes=runtimes or ()).candidates()]
    found: dict[str, dict[str, str]] = {}

    def examine(worker: Worker, name: str) -> None:
        found[name] = probe(worker, name, Options(default_cache()))
        worker.restart()

    with Pool(default_jobs(), DEFAULT_TIMEOUT) as pool:
        pool.each(examine, names)
    print(", ".join(f"{name} {version}" for name, version in library_versions().items()))
    for name in names:
        if reason := found[name].get("unavailable"):
            print(f"{name:15} unavailable: {reason}\n{'':15} {found[name]['install']}")
        else:
            print(f"{name:15} works: {found[name].get('version')} on {found[name].get('device')}")
    raise typer.Exit(3 if runtimes and any("unavailable" in f for f in found.values()) else 0)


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
