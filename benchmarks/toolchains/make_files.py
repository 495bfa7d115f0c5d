"""Write the files that judge_files.py judges, each with its truth and its source.

python benchmarks/toolchains/make_files.py FOLDER [PATTERN]

Run it twice: with requirements.txt, whose optimum needs an older Transformers, and with the pattern
'genai|dynamo' in the usual environment plus onnxruntime-genai. A toolchain that fails on a model is
reported and passed over.
"""

import json
import os
import re
import shutil
import sys
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import architectures as table
import onnx
import torch
import transformers
import truth
from genai_builder import write_by_genai
from onnxruntime import quantization

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))


def build(name, attention=None, **changes):
    kind, task, settings = table.MODELS[name]
    config = transformers.AutoConfig.for_model(kind, **table.COMMON | settings | changes)
    torch.manual_seed(0)
    model = (
        getattr(transformers, table.LOADERS[task])
        .from_config(config, attn_implementation=attention)
        .eval()
    )
    model.config.architectures = [type(model).__name__]
    return model


def by_optimum(folder, name, **changes):
    from optimum.exporters.onnx import onnx_export_from_model

    model, source = build(name, **changes), build(name)
    model.load_state_dict(source.state_dict())
    onnx_export_from_model(model, folder, task=table.MODELS[name][1], do_validation=False)
    source.config.save_pretrained(folder)


def by_torch(folder, name, opset):
    import model_exports

    folder.mkdir(parents=True)
    model = build(name)
    model.config.save_pretrained(folder)
    write = (
        model_exports.decoder if table.MODELS[name][1] == table.DECODER else model_exports.encoder
    )
    write(model, folder / "model.onnx", opset=opset)


def by_genai(folder, name, precision):
    write_by_genai(build(name), folder, precision)


def derived(folder, name, change):
    """A copy of optimum's folder, whose file `change` writes from the original."""
    original = folder.with_name(name)
    shutil.copytree(original, folder, ignore=shutil.ignore_patterns("source"))
    change(original / "model.onnx", folder / "model.onnx", name)


def unmask(source, target, name):
    model = onnx.load(source)
    made_by = {output: node for node in model.graph.node for output in node.output}
    softmax = [node for node in model.graph.node if node.op_type == "Softmax"][-1]
    masking = made_by[softmax.input[0]]
    while masking.op_type != "Add":
        masking = made_by[masking.input[0]]
    softmax.input[0] = masking.input[0]
    onnx.save(model, target)


def dynamic(source, target, name):
    quantization.quantize_dynamic(source, target, op_types_to_quantize=["MatMul", "Gather"])


def static(source, target, name, form, operators):
    class Reader(quantization.CalibrationDataReader):
        feeds = (truth.feed_for(source, build(name), length) for length in (12, 20, 30))

        def get_next(self):
            return next(self.feeds, None)

    form = quantization.QuantFormat[form]
    quantization.quantize_static(source, target, Reader(), form, operators, reduce_range=True)


def four_bits(source, target, name):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def optimised(source, target, name):
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    kind = name if name in ("gpt2", "vit") else "bert"
    options = FusionOptions(kind)
    options.use_raw_attention_mask(True)
    optimize_model(str(source), kind, 4, 64, options, opt_level=0).save_model_to_file(str(target))


def recipes():
    """By folder: the model, how to write it, and whether it is quantised."""
    found = {name: (name, by_optimum, False) for name in table.MODELS}
    for label, (name, changes) in table.PLANTED.items():
        found[label] = name, partial(by_optimum, **changes), False
    for name in table.UNMASKED:
        found[f"{name}-unmasked"] = name, partial(derived, change=unmask), False
    for name, opset in table.DYNAMO.items():
        found[f"{name}-dynamo"] = name, partial(by_torch, opset=opset), False
    for name in table.GENAI:
        found[f"{name}-genai"] = name, partial(by_genai, precision="fp32"), False
    for name in table.GENAI[:3]:
        found[f"{name}-genai-int4"] = name, partial(by_genai, precision="int4"), True
    for name in ("bert", "roberta", "vit", "gpt2"):
        found[f"{name}-optimised"] = name, partial(derived, change=optimised), False
    quantisers = {"int8": dynamic, "q4": four_bits}
    for form in ("QDQ", "QOperator"):
        quantisers[f"{form}-all"] = partial(static, form=form, operators=None)
        quantisers[f"{form}-products"] = partial(static, form=form, operators=["MatMul"])
    for name in table.QUANTISED:
        for label, change in quantisers.items():
            found[f"{name}-{label}"] = name, partial(derived, change=change), True
    return found


def main(root, pattern=""):
    for label, (name, write, is_quantised) in recipes().items():
        folder = root / label
        if not re.search(pattern, label) or (folder / "source").exists():
            continue
        shutil.rmtree(folder, ignore_errors=True)
        try:
            write(folder, name)
            found = truth.of_folder(folder, build(name, "eager"), is_quantised)
        except Exception as error:
            print(f"PASSED OVER {label}: {type(error).__name__}: {error}"[:300], flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            continue
        (folder / "truth.json").write_text(json.dumps(found))
        build(name).save_pretrained(folder / "source")
        print(f"WROTE {label}: {found}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
