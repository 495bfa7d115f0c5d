"""What optimum's own validation says of each file that is in its layout.

python benchmarks/toolchains/ask_optimum.py FOLDER

Run it with requirements.txt. It compares one short input with a fixed tolerance.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path

import architectures as table
from make_files import build, recipes
from optimum.exporters.error_utils import AtolError, OutputMatchError, ShapeError
from optimum.exporters.onnx.convert import validate_model_outputs
from optimum.exporters.onnx.utils import _get_submodels_and_onnx_configs

OUTCOMES = {
    (True, True): "healthy, passed",
    (True, False): "healthy, FAILED",
    (False, False): "faulty, caught",
    (False, True): "faulty, MISSED",
}


def accepts(file, name):
    model = build(name)
    _, parts = _get_submodels_and_onnx_configs(
        model, table.MODELS[name][1], False, {}, False, "default", library_name="transformers"
    )
    part, config = parts[file.stem]
    try:
        validate_model_outputs(
            config,
            part,
            file,
            list(config.outputs),
            config.ATOL_FOR_VALIDATION,
            use_subprocess=False,
        )
    except (AtolError, OutputMatchError, ShapeError):
        return False
    return True


def main(root):
    counts = Counter()
    for label, (name, _, is_quantised) in recipes().items():
        truth = root / label / "truth.json"
        if re.search("genai|dynamo", label) or not truth.exists():
            continue
        for file, is_right in json.loads(truth.read_text()).items():
            if is_right is None or "merged" in file:
                continue
            try:
                outcome = OUTCOMES[is_right, accepts(root / label / file, name)]
            except Exception as error:
                outcome = "no verdict"
                print(f"{type(error).__name__}: {error}"[:200])
            counts["quantised" if is_quantised else "float", outcome] += 1
            print(f"{label}/{file} {outcome}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
