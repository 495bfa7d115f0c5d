"""What a quantized file may lose against its original."""

from ..evaluate.oracle import Oracle
from ..evaluate.tolerance import Allowance
from ..scenarios.samples import Sample

LARGEST_LOSS = 0.8
"""Whatever the file's own noise. That is a cosine of about 0.7."""
_CLIPPING_MARGIN = 5
"""A static quantizer also clips what calibration did not see, which is not known exactly."""


def allowance_for(file: Oracle, sample: Sample) -> Allowance:
    clips = any(node.op_type == "QuantizeLinear" for node in file.network.nodes)
    # A made-up cache is nothing that the model was trained on, and a cache is no result.
    results = file.network.outputs.keys() - file.signature.cache_outputs
    ceilings = dict.fromkeys(() if sample.past else results, LARGEST_LOSS)
    return Allowance(_CLIPPING_MARGIN if clips else Allowance().margin, ceilings)
