"""Graphs written in ONNX's text format, for operators that PyTorch cannot export."""

from .route import Signature

_TYPES = {"float32": "float"}


def from_text(signature: Signature, opsets: str, nodes: list[str]) -> bytes:
    import onnx.parser

    form = signature.form

    def declare(name: str, axes: tuple[str, ...]) -> str:
        dtype = str(form.input_type(name, signature.dtype))
        shape = (f'"{a}"' if isinstance(a, str) else str(a) for a in signature.shape(axes))
        return f"{_TYPES.get(dtype, dtype)}[{', '.join(shape)}] {name}"

    takes = ", ".join(declare(name, axes) for name, axes in form.inputs.items())
    gives = ", ".join(declare(name, output.axes) for name, output in form.outputs.items())
    body = "\n".join(nodes)
    text = f"<ir_version: 10, opset_import: [{opsets}]> attention ({takes}) => ({gives}) {{{body}}}"
    return bytes(onnx.parser.parse_model(text).SerializeToString())


def node(
    outputs: list[str], operator: str, inputs: list[str], **attributes: float | str | None
) -> str:
    """A node. An empty name skips an optional input or output, and None an attribute."""

    def listed(names: list[str]) -> str:
        while not names[-1]:
            names = names[:-1]
        return ", ".join(name or '""' for name in names)

    given = ", ".join(f"{key} = {value}" for key, value in attributes.items() if value is not None)
    return f"{listed(outputs)} = {operator} {f'<{given}>' if given else ''} ({listed(inputs)})"


def around_packed(signature: Signature, nodes: list[str]) -> list[str]:
    """Give the nodes q3, k3 and v3 with the heads side by side, and split their out3."""
    swap = "Transpose <perm = [0, 2, 1, 3]>"
    before = ["joined = Constant <value_ints = [0, 0, -1]> ()"]
    for name in "qkv":
        before += [f"{name}t = {swap} ({name})", f"{name}3 = Reshape ({name}t, joined)"]
    split = f"split = Constant <value_ints = [0, 0, {signature.example.heads}, -1]> ()"
    return [*before, *nodes, split, "outt = Reshape (out3, split)", f"out = {swap} (outt)"]
