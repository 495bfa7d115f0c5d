"""torch.onnx.export, called as a user would call it, for a module and its signature."""

import inspect
import io
from typing import Any

import onnx
import torch

from . import shortcuts
from .modules import torch_type
from .route import NoExporter, Signature

shortcuts.install()


def with_dynamo(module: torch.nn.Module, signature: Signature, **options: Any) -> bytes:
    dynamic = tuple(
        dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in _dynamic_axes(signature).values()
    )
    key = (type(module).__name__, getattr(module, "core", None), signature.without_route)
    with shortcuts.traced_once(module.eval(), key) as model:
        program = torch.onnx.export(
            model,
            _examples(signature),
            input_names=list(signature.form.inputs),
            output_names=list(signature.form.outputs),
            dynamic_shapes=(dynamic,) if any(dynamic) else None,
            dynamo=True,
            verbose=False,
            **options,
        )
    assert program
    return _with_named_axes(program.model_proto, signature)


def with_torchscript(module: torch.nn.Module, signature: Signature) -> bytes:
    if "dynamic_axes" not in inspect.signature(torch.onnx.export).parameters:
        raise NoExporter(f"torch {torch.__version__} has no TorchScript exporter")
    file: Any = io.BytesIO()
    torch.onnx.export(
        module.eval(),
        _examples(signature),
        file,
        input_names=list(signature.form.inputs),
        output_names=list(signature.form.outputs),
        dynamic_axes=_dynamic_axes(signature),
        opset_version=17,
        dynamo=False,
    )
    return bytes(file.getvalue())


def _examples(signature: Signature) -> tuple[torch.Tensor, ...]:
    return tuple(
        torch.ones(
            [signature.example.of(axis) for axis in axes],
            dtype=torch_type(signature.form.input_type(name, signature.dtype)),
        )
        for name, axes in signature.form.inputs.items()
    )


def _dynamic_axes(signature: Signature) -> dict[str, dict[int, str]]:
    return {
        name: {at: axis for at, axis in enumerate(signature.shape(axes)) if isinstance(axis, str)}
        for name, axes in signature.form.inputs.items()
    }


def _with_named_axes(model: onnx.ModelProto, signature: Signature) -> bytes:
    """Give the tracer's symbols our names, which TensorRT's profiles go by. No node changes."""
    names: dict[str, str] = {}
    wanted = _dynamic_axes(signature)
    for value in model.graph.input:
        for at, name in wanted[value.name].items():
            axis = value.type.tensor_type.shape.dim[at]
            names.setdefault(axis.dim_param, name)
            axis.dim_param = name
    if "?" in signature.form.mask_axes:
        # The tracer took the mask's axes to be full, and its inferred shapes would insist on it.
        del model.graph.value_info[:]
    for value in (*model.graph.output, *model.graph.value_info):
        for axis in value.type.tensor_type.shape.dim:
            if axis.dim_param and axis.dim_param in names:
                axis.dim_param = names[axis.dim_param]
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with this machine's paths.
    return bytes(model.SerializeToString())
