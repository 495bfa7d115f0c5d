"""How much was lost when weights were rounded to integers."""

import math

import numpy as np
import onnx_ir as ir

from .walking import operand, operands

_LARGEST_ERROR = 0.15
"""Four bits lose about 0.1 of a weight. A file that has lost more gets no more allowance."""
_CACHE_ERRORS = {8: 0.025, 4: _LARGEST_ERROR}
"""By bits. float8 loses that much, and int8 less where its range is four deviations."""
_SAMPLE = 2**16
_TAKE_WEIGHTS = {"MatMulNBits": 1, "MatMulIntegerToFloat": 1, "DynamicQuantizeMatMul": 1}
_TAKE_WEIGHTS |= {"QAttention": 1, "GatherBlockQuantized": 0, "DequantizeLinear": 0}
"""With the index of the input."""


def weight_error(node: ir.Node) -> float:
    """The relative error of this node's quantized weights or cache, or 0."""
    if node.attributes.get_string("k_quant_type", "NONE") != "NONE":
        return _CACHE_ERRORS.get(node.attributes.get_int("kv_cache_bit_width", 8), _LARGEST_ERROR)
    stored = _integer_weights(node)
    if stored is None or stored.size < 2:
        return 0.0
    codes = stored.numpy().reshape(-1)[:: max(stored.size // _SAMPLE, 1)]
    if node.attributes.get_int("bits") == 4 and stored.dtype == ir.DataType.UINT8:
        codes = codes & 0xF  # Two to a byte.
    # Rounding to whole numbers has a variance of a twelfth.
    return min(1 / math.sqrt(12 * codes.astype(np.float32).var() + 1), _LARGEST_ERROR)


def _integer_weights(node: ir.Node) -> ir.TensorProtocol | None:
    value = operand(node, _TAKE_WEIGHTS[node.op_type]) if node.op_type in _TAKE_WEIGHTS else None
    source = next(iter(node.predecessors()), None)
    if node.op_type == "Cast" and source and source.op_type in ("MatMulInteger", "ConvInteger"):
        value = operands(source)[1]
    elif node.op_type == "DequantizeLinear" and source and source.op_type == "Gather":
        value = operands(source)[0]
    return None if value is None else ir.convenience.get_const_tensor(value)
