from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from attncheck.conformance.plan.checks import checks_for, find
from attncheck.conformance.plan.selection import Selection
from attncheck.conformance.plan.targets import runtime_target
from attncheck.exporters.registry import ROUTES, build
from attncheck.exporters.safe import safe_translations
from attncheck.spec.cases import CASES
from attncheck.spec.problem import Form


def graph_of(check_id):
    return onnx.load_from_string(build(find(f"{check_id}/ort-cpu/float32").signature)).graph


def test_cases_share_exports_and_run_at_other_sizes_than_were_traced():
    checks = checks_for(
        Selection(routes=("dynamo",), dtypes=("float32",)), runtime_target("openvino")
    )
    assert len({check.signature for check in checks}) < len(checks) / 5
    axes = graph_of("core.plain/dynamo").input[0].type.tensor_type.shape.dim
    assert [axis.dim_param for axis in axes] == ["batch", "heads", "queries", "head_size"]


def test_a_static_route_has_no_dynamic_axis():
    inputs = graph_of("causal.square/dynamo+static").input
    assert all(axis.dim_value for x in inputs for axis in x.type.tensor_type.shape.dim)


def test_a_graph_without_the_operator_of_its_route_is_refused(monkeypatch):
    monkeypatch.setitem(ROUTES, "onnx-op+24", replace(ROUTES["onnx-op+24"], operator="Softmax"))
    with pytest.raises(ValueError, match="no Softmax node"):
        graph_of("core.plain/onnx-op+24")


@dataclass(frozen=True)
class WithDropout(Form):
    dropout: bool = False


@pytest.mark.parametrize("form", [WithDropout(causal=True, dropout=True), Form(cache="ring")])
def test_no_route_takes_up_a_feature_that_it_does_not_declare(form):
    case = replace(CASES["causal.square"], form=form)
    assert [route.label for route in ROUTES.values() if route.signatures(case, ["float32"])] == []


class Attend(torch.nn.Module):
    def forward(self, q, k, v, mask):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask)


@pytest.mark.parametrize("opset", [18, 23])
@pytest.mark.parametrize("outer", [(3,), (2, 2, 3)])
def test_safe_translations_take_any_rank_and_use_standard_operators(outer, opset):
    torch.manual_seed(0)
    inputs = (*torch.randn(3, *outer, 5, 8), torch.ones(5, 5, dtype=torch.bool).tril(-1))
    table = safe_translations()
    program = torch.onnx.export(
        Attend().eval(), inputs, custom_translation_table=table, opset_version=opset
    )
    model = program.model_proto
    assert {node.domain for node in model.graph.node} == {""}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (got,) = session.run(
        None, dict(zip(("q", "k", "v", "mask"), map(torch.Tensor.numpy, inputs), strict=True))
    )
    np.testing.assert_allclose(got, Attend()(*inputs), atol=1e-5)
    assert not got[..., 0, :].any()
