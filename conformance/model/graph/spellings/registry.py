"""Every spelling."""

from collections.abc import Callable

import onnx_ir as ir

from ..site import Site
from . import decomposed, fused

Spelling = Callable[[ir.Node], Site | None]
"""The site that is named after this node, if there is one."""
SPELLINGS: tuple[Spelling, ...] = (fused.site_at, decomposed.site_at)


def site_at(node: ir.Node) -> Site | None:
    return next((site for spelling in SPELLINGS if (site := spelling(node))), None)
