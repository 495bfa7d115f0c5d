"""Code for the options of other tools that remedies name. The tests run each one.

`model`, `inputs` and `calibration_reader` are those of the reader's own call.
"""

SNIPPETS = {
    "safe_translations()": """\
from attncheck.exporters.safe import safe_translations
torch.onnx.export(model, inputs, "new.onnx", custom_translation_table=safe_translations())""",
    "dynamic_shapes": """\
axes = [{0: torch.export.Dim.AUTO, 1: torch.export.Dim.AUTO} for _ in inputs]
torch.onnx.export(model, inputs, "new.onnx", dynamo=True, dynamic_shapes=axes)""",
    "dynamo=True": """\
torch.onnx.export(model, inputs, "new.onnx", dynamo=True)""",
    "dynamo=False": """\
torch.onnx.export(model, inputs, "new.onnx", dynamo=False, opset_version=17)""",
    "opset_version=23": """\
torch.onnx.export(model, inputs, "new.onnx", opset_version=23)""",
    "model.eval()": """\
torch.onnx.export(model.eval(), inputs, "new.onnx")""",
    "model.half()": """\
torch.onnx.export(model.half(), inputs, "new.onnx")""",
    "attn_implementation='eager'": """\
model.set_attn_implementation("eager")  # Then export it as before.""",
    "use_raw_attention_mask": """\
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model
options = FusionOptions("bert")
options.use_raw_attention_mask(True)
optimized = optimize_model("original.onnx", "bert", optimization_options=options)
optimized.save_model_to_file("new.onnx")""",
    "num_heads": """\
from onnxruntime.transformers.optimizer import optimize_model
sizes = {"num_heads": model.config.num_attention_heads, "hidden_size": model.config.hidden_size}
optimize_model("original.onnx", "bert", **sizes).save_model_to_file("new.onnx")""",
    "op_types_to_quantize": """\
from onnxruntime.quantization import quantize_static
only = ["MatMul"]
quantize_static("original.onnx", "new.onnx", calibration_reader, op_types_to_quantize=only)""",
    "QuantType.QUInt8": """\
from onnxruntime.quantization import QuantType, quantize_dynamic
quantize_dynamic("original.onnx", "new.onnx", weight_type=QuantType.QUInt8)""",
    **{
        level: f"""\
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.{level}
session = onnxruntime.InferenceSession("model.onnx", options)"""
        for level in ("ORT_ENABLE_EXTENDED", "ORT_DISABLE_ALL")
    },
}
"""By the option's name. Where a remedy names several, the first here is shown."""


def snippet_for(remedy: str | None) -> str:
    return next((code for option, code in SNIPPETS.items() if option in (remedy or "")), "")
