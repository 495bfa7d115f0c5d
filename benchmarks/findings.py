"""`findings.py RESULTS.json...` prints docs/findings.md from the results of whole runs."""

import sys
from collections import defaultdict
from pathlib import Path

from measure import table

from attncheck.conformance.baseline.loading import load_baseline
from attncheck.conformance.reports.groups import matrix
from attncheck.conformance.reports.merge import merge
from attncheck.conformance.reports.overview import versions
from attncheck.conformance.reports.wording import tally

report = merge(sys.argv[1:])
print(f"""\
# Findings

`make findings` writes this page from a run of everything that needs no GPU. TensorRT-RTX's default
engines were built and not executed, so they count as `unavailable`.

Versions: {"; ".join(line for line in versions(report.context) if "attncheck" not in line)}.

## Routes by runtimes
""")
columns, rows = matrix(report.results, lambda r: f"`{r.route}`", lambda r: r.runtime)
cells = ((route, *(tally(row[c]) or "-" for c in columns)) for route, row in rows.items())
table(("Route", *columns), cells)

print("""\
## Faults

These are the entries of the [shipped baseline](../conformance/baseline/known.toml).
`attncheck repro ID -o DIR` turns an example into a bug report.
""")
seen = defaultdict(list)
for result in report.results:
    if result.status == "known":
        seen[result.known_as].append(result)
faults = []
for name, entry in {entry.id: entry for entry in load_baseline().shipped}.items():
    example = f"`{seen[name][0].id}`" if seen[name] else "Not in this run"
    texts = (text[0].upper() + text[1:] for text in (entry.reason, entry.remedy))
    faults.append((f"`{name}`", *texts, len(seen[name]), example))
table(("Fault", "What happens", "Remedy", "Checks", "Example"), faults)

print(Path(__file__).with_name("other_findings.md").read_text(encoding="utf-8"), end="")
