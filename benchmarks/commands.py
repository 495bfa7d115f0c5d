"""The other commands and runtimes, with a warm cache, on small and on larger inputs."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from measure import ATTNCHECK, once, table, watched

SDPA = "torch.nn.functional:scaled_dot_product_attention"
CALL = (
    "from torch.nn.functional import scaled_dot_product_attention as f;"
    "from attncheck.conformance.kernel import check_kernel; check_kernel(f)"
)
PAGES = "--html out/a.html --junit out/a.xml --markdown out/a.md"
COMMANDS = (
    *(f"run --runtime {name}" for name in ("onnx-reference", "openvino", "torch-cpu")),
    "run --runtime ort-cpu --long",
    "golden verify",
    "golden regen --dir out",
    f"kernel {SDPA} -k cross",
    f"kernel {SDPA}",
    f"kernel {SDPA} --grad --long",
    f"report 15k.json {PAGES}",
    f"report 150k.json {PAGES}",
    "repro all-masked.item-add/dynamo/ort-cpu/float32 -o out",
    "repro all-masked.tiled/dynamo/ort-cpu/float32 -o out",
    "export --route dynamo -o out",
    "export -o out",
    "doctor",
)


def rows():
    once(ATTNCHECK, "export", "-o", "out")
    once(ATTNCHECK, "run", "--runtime", "ort-cpu", "--json", "15k.json")
    document = json.loads(Path("15k.json").read_bytes())
    many = [r | {"id": f"{n}{r['id']}"} for n in range(10) for r in document["results"]]
    Path("150k.json").write_text(json.dumps(document | {"results": many}))
    work = {f"`{line.replace(SDPA, 'SDPA')}`": (ATTNCHECK, *line.split()) for line in COMMANDS}
    for name, command in {**work, "`check_kernel(SDPA)`": (sys.executable, "-c", CALL)}.items():
        runs = []
        for _ in range(3):
            shutil.rmtree("out", ignore_errors=True)
            runs.append(watched(*command))
        middle = sorted(runs)[1]
        yield (
            name.replace(PAGES, "(all formats)"),
            f"{middle.seconds:.1f}",
            f"{middle.megabytes:.0f}",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        table(("Command", "Seconds", "MB"), rows())
