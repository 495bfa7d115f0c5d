"""Reading a file's fields gives the model that protobuf gives."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from google.protobuf.message import DecodeError
from ml_dtypes import bfloat16, int4
from onnx import helper, numpy_helper

from attncheck.conformance.model.graph.mapped_weights import read_model

VALUES = np.arange(300 * 500).reshape(300, 500) % 7


@pytest.fixture
def file(path):
    kinds = (np.float32, np.float16, bfloat16, np.int8, np.int64, np.bool_, int4)
    weights = [
        numpy_helper.from_array(VALUES.astype(kind), f"w{n}") for n, kind in enumerate(kinds)
    ]
    weights.append(
        helper.make_tensor("listed", onnx.TensorProto.FLOAT, VALUES.shape, VALUES.ravel())
    )
    weights.append(numpy_helper.from_array(np.ones(3, np.float32), "small"))
    output = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, VALUES.shape)
    graph = helper.make_graph([helper.make_node("Neg", ["w0"], ["y"])], "g", [], [output], weights)
    onnx.save(helper.make_model(graph, doc_string="é" * 200), path)
    return path


def test_every_kind_of_weight_is_read_and_saved_as_it_was(file):
    ours, theirs = read_model(file), ir.load(file)
    mapped = [
        v for v in ours.graph.initializers.values() if isinstance(v.const_value, ir.LazyTensor)
    ]
    assert len(mapped) == 5
    for name, value in theirs.graph.initializers.items():
        got = ours.graph.initializers[name].const_value.numpy()
        np.testing.assert_array_equal(got, value.const_value.numpy(), strict=True)
    assert ir.to_proto(ours) == ir.to_proto(theirs)


@pytest.mark.parametrize("end", [1, 500, 100_000, -30, -1])
def test_a_file_that_is_cut_anywhere_is_refused(file, end):
    file.write_bytes(file.read_bytes()[:end])
    with pytest.raises(DecodeError):
        read_model(file)
