"""The routes, runtimes and tags, as `--help` lists them."""

from collections.abc import Collection, Iterator

from ...exporters.registry import HOW_TO_TAKE, ROUTES
from ...runners.registry import runtimes
from ...spec.artefacts import Artefact
from ...spec.cases import CASES

Rows = list[tuple[str, str]]


def choices(options: Collection[str]) -> Iterator[tuple[str, Rows]]:
    """A title and rows for each of these options that takes such names."""
    if "--route" in options:
        yield "Routes", [(name, how + _variants(name)) for name, how in HOW_TO_TAKE.items()]
    if "--runtime" in options:
        usable = [
            each
            for each in runtimes().values()
            if each.takes is Artefact.ONNX or "--against" not in options
        ]
        on_gpus = [each.name for each in usable if each.needs_gpu]
        others = [each.name for each in usable if not each.needs_gpu]
        rows = [("Any machine", ", ".join(others)), ("NVIDIA GPU", ", ".join(on_gpus))]
        yield "Runtimes (`attncheck doctor` says which work here)", rows
    if "-k" in options:
        families = dict.fromkeys([*(case.tags[0] for case in CASES.values()), "sweep"])
        tags = sorted({tag for case in CASES.values() for tag in case.tags} - set(families))
        yield "Tags for -k", [("Families", ", ".join(families)), ("Others", ", ".join(tags))]


def _variants(route: str) -> str:
    labels = [label for label, each in ROUTES.items() if each.name == route and label != route]
    return f" (variants: {', '.join(labels)})" if labels else ""
