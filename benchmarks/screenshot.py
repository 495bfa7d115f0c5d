"""`screenshot.py REPORT.html` takes the README's picture of the report."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from browser import opened

with opened(Path(sys.argv[1]).resolve(), viewport={"width": 1200, "height": 1080}) as (page, _):
    page.fill("[name=search]", "all-masked.row-bool/dynamo/ort-cpu/float32")
    page.screenshot(path=Path(__file__).parents[1] / "docs" / "report.png", full_page=True)
