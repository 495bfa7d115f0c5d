"""`attncheck run` and `attncheck kernel`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ..errors import UsageError
from . import options as opt


def run(
    patterns: opt.Patterns = None,
    runtimes: opt.Runtimes = None,
    routes: opt.Routes = None,
    dtypes: opt.Dtypes = None,
    strict: opt.Strict = False,
    baseline: opt.Baseline = None,
    accept: opt.Accept = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Run part I of N.")] = None,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="Take the graphs that `export` wrote here."),
    ] = None,
    long: opt.Long = False,
    build_only: Annotated[
        bool,
        typer.Option(
            "--build-only", help="Build engines, or place graphs on CUDA, and judge no output."
        ),
    ] = False,
    all_engines: Annotated[
        bool, typer.Option("--all-engines", help="On TensorRT, run every check. It takes hours.")
    ] = False,
    jobs: opt.Jobs = None,
    timeout: opt.Timeout = None,
    json: opt.Json = None,
    junit: opt.Junit = None,
    html: opt.Html = None,
    markdown: opt.Markdown = None,
    verbose: opt.Verbose = False,
) -> None:
    """Export the cases, run them on each runtime, and judge them against the goldens."""
    from ..plan.plans import with_settings
    from ..plan.selection import Selection, listed, parse_shard
    from ..processes.pool import resources_for
    from ..running.gates import Gate
    from .ending import destinations, run_and_report

    settings = opt.settings()
    baseline = baseline or settings.baseline
    if accept is not None and shard:
        raise UsageError("--accept cannot go with --shard")
    names = (listed(patterns), listed(runtimes), listed(routes), listed(dtypes))
    typed = Selection(*names, long=long, shard=parse_shard(shard), all_engines=all_engines)
    selection = with_settings(typed, settings)
    gate = Gate(selection, strict or settings.strict, baseline, source, build_only, accept)
    work = partial(gate.run, resources_for(settings, jobs, timeout))
    run_and_report(work, destinations(json, junit, html, markdown), [baseline], verbose)


def kernel(
    kernels: Annotated[
        list[str], typer.Argument(metavar="FILE.py:FUNC...", help="Or module:func.")
    ],
    call: Annotated[
        str | None,
        typer.Option(
            metavar="HOW",
            help="sdpa, flash, flash-varlen or flash-kvcache. Default: what the signature shows.",
        ),
    ] = None,
    dtypes: opt.Dtypes = None,
    device: Annotated[str, typer.Option(metavar="DEV", help="A torch device.")] = "cpu",
    grad: Annotated[bool, typer.Option("--grad", help="Check the backward pass too.")] = False,
    patterns: opt.Patterns = None,
    long: opt.Long = False,
    baseline: opt.Baseline = None,
    accept: opt.Accept = None,
    strict: opt.Strict = False,
    jobs: opt.Jobs = None,
    timeout: opt.Timeout = None,
    json: opt.Json = None,
    junit: opt.Junit = None,
    html: opt.Html = None,
    markdown: opt.Markdown = None,
    verbose: opt.Verbose = False,
) -> None:
    """Check functions with the signature of torch's scaled_dot_product_attention."""
    from ..kernel import KERNEL_TIMEOUT, check_kernel
    from .ending import destinations, run_and_report

    check = partial(
        check_kernel,
        *kernels,
        dtypes=dtypes or (),
        device=device,
        call=call,
        grad=grad,
        pattern=patterns,
        long=long,
        baseline=baseline,
        accept=accept,
        strict=strict,
        jobs=jobs,
        timeout=timeout or KERNEL_TIMEOUT,
    )
    sources = [Path(kernel.rpartition(":")[0]) for kernel in kernels]
    files = destinations(json, junit, html, markdown)
    run_and_report(lambda progress: check(progress=progress), files, [*sources, baseline], verbose)
