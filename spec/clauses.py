"""The clauses of SPEC.md, by number."""

import re
from functools import cache
from pathlib import Path


@cache
def clauses() -> dict[str, str]:
    """Each clause's title and first paragraph, on one line."""
    text = Path(__file__).with_name("SPEC.md").read_text(encoding="utf-8")
    found = re.findall(r"^\*\*(\d+\.\d+) (.*?)(?:\n\n|\Z)", text, re.MULTILINE | re.DOTALL)
    return {number: " ".join(body.replace("**", "").split()) for number, body in found}
