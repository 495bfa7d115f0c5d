"""Every route by label, and the checks that every graph must pass."""

from ..spec.artefacts import Call
from . import direct, flash, manual, onnx_op, ort_fused, safe, sdpa, serving_ops
from .route import Route, Signature

ROUTES: dict[str, Route] = {
    route.label: route
    for file in (sdpa, manual, onnx_op, serving_ops, ort_fused, safe, direct, flash)
    for route in file.ROUTES
}
ROUTE_CHOICES = tuple(dict.fromkeys([*(route.name for route in ROUTES.values()), *ROUTES]))
"""What `--route` takes: a name, or one variant."""
HOW_TO_TAKE = {
    "dynamo": "call scaled_dot_product_attention, and export with dynamo=True, the default",
    "dynamo-attention": "call scaled_dot_product_attention, and export with opset_version=23",
    "torchscript": "call scaled_dot_product_attention, and export with dynamo=False",
    "manual": "write out the products, the mask and the softmax, or use nn.MultiheadAttention",
    "onnx-op": "use ONNX's Attention operator, as through torch.onnx.ops.attention",
    "onnx-linear": "use ONNX's LinearAttention operator",
    "ort-fused": "use ONNX Runtime's MultiHeadAttention or GroupQueryAttention",
    "safe": "call scaled_dot_product_attention, and export with safe_translations()",
    "direct": "call scaled_dot_product_attention in PyTorch, with no export",
}
"""For each route that `attncheck run` has."""


def build(signature: Signature) -> bytes | Call:
    route = ROUTES[signature.route]
    graph = route.build(signature)
    if isinstance(graph, bytes):
        import onnx

        onnx.checker.check_model(graph, full_check=True)
        operators = {node.op_type for node in onnx.load_from_string(graph).graph.node}
        if route.operator and route.operator not in operators:
            raise ValueError(f"the exported graph has no {route.operator} node")
    return graph
