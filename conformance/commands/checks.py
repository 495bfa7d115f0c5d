"""`attncheck run` and `attncheck kernel`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import UsageError
from ..storage.files import require_writable
from . import options as opt


def run(
    pattern: opt.Pattern = None,
    runtimes: opt.Runtimes = None,
    routes: opt.Routes = None,
    dtypes: opt.Dtypes = None,
    strict: opt.Strict = False,
    baseline: opt.Baseline = None,
    accept: Annotated[
        str | None,
        typer.Option(
            metavar="REASON", help="Write this run's failures to the baseline, with this reason."
        ),
    ] = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Run part I of N.")] = None,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="Take the graphs that `export` wrote here."),
    ] = None,
    long: opt.Long = False,
    build_only: Annotated[
        bool, typer.Option("--build-only", help="Build TensorRT engines without executing them.")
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
    from .. import gate
    from ..plan.checks import parse_shard
    from ..reports.terminal import progress_bar

    settings = opt.settings()
    baseline = baseline or settings.baseline
    outputs = opt.Outputs(json, junit, html, markdown, verbose)
    outputs.spare(baseline)
    if accept is not None:
        if not baseline or shard or not accept.strip() or accept.startswith("-"):
            raise UsageError(
                "--accept takes a reason, needs --baseline FILE, and cannot go with --shard"
            )
        require_writable(baseline)
    with progress_bar() as progress:
        report = gate.run(
            pattern,
            runtimes=runtimes or settings.runtimes,
            routes=routes or settings.routes,
            dtypes=dtypes or settings.dtypes,
            strict=strict or settings.strict,
            baseline=None if accept and baseline and not baseline.exists() else baseline,
            long=long,
            shard=parse_shard(shard),
            jobs=jobs or settings.jobs,
            timeout=timeout or settings.timeout,
            build_only=build_only,
            source=source,
            progress=progress,
        )
    if accept and baseline:
        from ..baseline.accept import accept_into

        report = accept_into(baseline, report, accept)
    outputs.finish(report)


def kernel(
    kernels: Annotated[
        list[str], typer.Argument(metavar="FILE.py:FUNC...", help="Or module:func.")
    ],
    dtypes: opt.Dtypes = None,
    device: Annotated[str, typer.Option(metavar="DEV", help="A torch device.")] = "cpu",
    grad: Annotated[bool, typer.Option("--grad", help="Check the backward pass too.")] = False,
    pattern: opt.Pattern = None,
    long: opt.Long = False,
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
    from ..reports.terminal import progress_bar

    outputs = opt.Outputs(json, junit, html, markdown, verbose)
    outputs.spare(*(Path(spec.rpartition(":")[0]) for spec in kernels))
    with progress_bar() as progress:
        report = check_kernel(
            *kernels,
            dtypes=dtypes or (),
            device=device,
            grad=grad,
            pattern=pattern,
            long=long,
            jobs=jobs,
            timeout=timeout or KERNEL_TIMEOUT,
            progress=progress,
        )
    outputs.finish(report)
