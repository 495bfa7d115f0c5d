"""The other commands and runtimes, with a warm cache, on small and on larger inputs.

python benchmarks/commands.py [PATTERN]
"""

import json
import os
import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from huggingface_hub import hf_hub_download
from measure import ATTNCHECK, middle, once, table, watched
from onnxruntime.transformers.optimizer import optimize_model

SDPA = "torch.nn.functional:scaled_dot_product_attention"
CALLS = {
    "check_kernel(SDPA)": "from torch.nn.functional import scaled_dot_product_attention as f;"
    "from attncheck.conformance.kernel import check_kernel; print(check_kernel(f))",
    "run(runtimes='ort-cpu')": "from attncheck.conformance.gate import run;"
    "run(runtimes='ort-cpu').assert_passed()",
    "check_model(MiniLM)": "from attncheck.conformance.model import check_model;"
    "check_model('minilm.onnx', 'ort-cpu').assert_passed()",
}
NO_SCALE = """
from torch.nn.functional import scaled_dot_product_attention as sdpa
def no_scale(q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    return sdpa(q, k, v, attn_mask, is_causal=is_causal, scale=1.0, enable_gqa=enable_gqa)
"""
PAGES = "--html out/a.html --junit out/a.xml --markdown out/a.md"
COMMANDS = (
    *(f"run --runtime {name}" for name in ("onnx-reference", "openvino", "torch-cpu")),
    "run --runtime ort-cpu --long",
    "golden verify",
    "golden regen --dir out",
    f"kernel {SDPA} -k cross",
    f"kernel {SDPA}",
    f"kernel {SDPA} --grad --dtype float32",
    "kernel wrong.py:no_scale --dtype float32",
    "run --runtime ort-cpu -k causal.square/dynamo/",
    "run --runtime ort-cpu -k causal.square/dynamo/ --baseline 1000.toml",
    "run --runtime ort-cpu -k causal.square/dynamo/ --baseline 10000.toml",
    "model minilm.onnx --runtime ort-cpu",
    "model minilm.onnx",
    "model minilm.onnx --runtime ort-cpu --length 500",
    "fix fused.onnx --runtime ort-cpu -o out/fixed.onnx",
    "repro left-padding-self/fused/ort-cpu/float32 --model fused.onnx -o out",
    f"report 17k.json {PAGES}",
    f"report 170k.json {PAGES}",
    "report --compare 17k.json 17k.json --html out/a.html",
    "report --compare 170k.json 170k.json --html out/a.html",
    "repro all-masked.item-add/dynamo/ort-cpu/float32 -o out",
    "repro all-masked.tiled/dynamo/ort-cpu/float32 -o out",
    "export --route dynamo -o out",
    "export -o out",
    "doctor",
)


def write_inputs():
    once(ATTNCHECK, "export", "-o", "out")
    once(ATTNCHECK, "run", "--runtime", "ort-cpu", "--json", "17k.json")
    document = json.loads(Path("17k.json").read_bytes())
    many = [r | {"id": f"{n}{r['id']}"} for n in range(10) for r in document["results"]]
    Path("170k.json").write_text(json.dumps(document | {"results": many}))
    for count in (1000, 10_000):
        cases = (result["case"] for result in document["results"][:count])
        entries = (f'[[known]]\ncause = "crash"\nreason = "any"\ncases = ["{c}*"]\n' for c in cases)
        Path(f"{count}.toml").write_text("format = 1\n" + "".join(entries))
    Path("wrong.py").write_text(NO_SCALE)
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), "minilm.onnx")
    optimize_model("minilm.onnx", "bert").save_model_to_file("fused.onnx")


def afresh(command):
    shutil.rmtree("out", ignore_errors=True)
    return watched(*command)


def rows(pattern=""):
    write_inputs()
    work = {f"`{line.replace(SDPA, 'SDPA')}`": (ATTNCHECK, *line.split()) for line in COMMANDS}
    work |= {f"`{name}`": (sys.executable, "-c", code) for name, code in CALLS.items()}
    for name, command in work.items():
        if not re.search(pattern, name):
            continue
        usage = middle(partial(afresh, command))
        yield (
            name.replace(PAGES, "(all formats)"),
            f"{usage.seconds:.1f}",
            f"{usage.megabytes:.0f}",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        table(("Command", "Seconds", "MB"), rows(*sys.argv[1:]))
