"""Each shipped remedy is followed: a check that shows the fault, changed as it says, passes."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from needs import vulkan

from attncheck.conformance.baseline.loading import load_baseline
from attncheck.conformance.plan.checks import check_like, find
from attncheck.conformance.plan.inputs import fresh_golden, problem_for
from attncheck.conformance.plan.targets import runtime_target
from attncheck.conformance.processes.pool import Resources
from attncheck.conformance.reports.snippets import snippet_for
from attncheck.conformance.running.loop import Loop
from attncheck.spec.catalogue import case_named
from attncheck.spec.visibility import as_one_mask, restate

pytestmark = pytest.mark.xdist_group("every export")
SHIPPED = {entry.id: entry for entry in load_baseline().shipped}


def moved(route=None, runtime=None):
    """The same case by another route, or on another runtime."""

    def follow(check):
        place = check.place
        return find(f"{check.case}/{route or place.route}/{runtime or place.runtime}/{place.dtype}")

    return follow


def respelt(edit):
    """The same computation, asked for in another way."""

    def follow(check):
        old = problem_for(check)
        new = edit(old)
        before, after = (fresh_golden(each) for each in (old, new))
        assert (abs(after.expected["out"] - before.expected["out"]) <= before.bound["out"]).all()
        case = replace(case_named(check.case), form=new.form, sizes=new.sizes)
        return check_like(check, case)._replace(problem=new)

    return follow


def changed(problem, tensors=(), **form):
    return replace(
        problem, form=replace(problem.form, **form), tensors=problem.tensors | dict(tensors)
    )


def with_a_full_mask(problem):
    return restate(problem, as_one_mask(problem.form))


def with_q_scaled(problem):
    query, scale = problem.tensors["q"], problem.form.scale
    scale = problem.sizes.head_size**-0.5 if scale is None else scale
    return changed(problem, {"q": query * query.dtype.type(scale)}, scale=1.0)


def with_higher_biases(problem):
    mask = problem.tensors["mask"]
    return changed(problem, {"mask": np.where(mask == np.finfo(mask.dtype).min, mask / 2, mask)})


def with_an_empty_past(problem):
    past = {
        "past_key": problem.tensors["k"][:, :, :0],
        "past_value": problem.tensors["v"][:, :, :0],
    }
    return changed(problem, past, cache="past", present=False)


SAFE, DYNAMO, OPERATOR = moved("safe"), moved("dynamo"), moved("onnx-op+24")
FULL_MASK, SCALED = respelt(with_a_full_mask), respelt(with_q_scaled)
ON_CPUS = {
    "dynamo-finite-fill": ("all-masked.item-bool/dynamo/ort-cpu/float32", SAFE),
    "export-empty-rows-nan": ("all-masked.item-add/torchscript/ort-cpu/float32", SAFE),
    "export-scale-root": ("core.scale-negative/dynamo/ort-cpu/float32", SAFE),
    "dynamo-float32-mask": ("mask.bias-float32/dynamo/ort-cpu/float16", SAFE),
    "export-guard-hides-nan": ("property.nan-query-masked/dynamo/ort-cpu/float32", SAFE),
    "unguarded-softmax": ("all-masked.item-bool/manual/ort-cpu/float32", SAFE),
    "torchscript-returns-float32": ("causal.square/torchscript/ort-cpu/float16", DYNAMO),
    "torchscript-grouped-heads": ("heads.grouped/torchscript/ort-cpu/float32", DYNAMO),
    "torchscript-frozen-length": (
        "core.block/manual+mha-torchscript/ort-cpu/float32",
        moved("manual+mha"),
    ),
    "attention-op-packed-shape": (
        "core.packed-causal/onnx-op+23/ort-cpu/float32",
        moved("dynamo-attention"),
    ),
    "ort-mask-not-broadcast": ("cross.padding/onnx-op+24/ort-cpu/float32", FULL_MASK),
    "ort-short-mask": ("mask.short-add/onnx-op+24/ort-cpu/float32", FULL_MASK),
    "ort-mask-of-one-axis": ("mask.bool-S/onnx-op+24/ort-cpu/float32", FULL_MASK),
    "ort-scale-not-positive": ("core.scale-zero/onnx-op+24/ort-cpu/float32", SCALED),
    "ort-lowest-finite-hides": (
        "mask.lowest-finite-only-key/onnx-op+24/ort-cpu/float32",
        respelt(with_higher_biases),
    ),
    "ort-one-query-not-causal": ("cache.one-query-two-keys/onnx-op+24/ort-cpu/float32", FULL_MASK),
    "ort-mha-finite-fill": ("padding.hidden-wins-keys/ort-fused+mha/ort-cpu/float32", SAFE),
    "ort-mha-empty-rows-nan": ("all-masked.row-add/ort-fused+mha/ort-cpu/float32", OPERATOR),
    "ort-mha-past-value-size": ("cache.value-size/ort-fused+mha/ort-cpu/float32", OPERATOR),
    "openvino-first-call-one-key": ("property.after-one-token/dynamo/openvino/float32", SAFE),
    "openvino-window-ignored": ("window.causal-6/onnx-op+25/openvino/float32", FULL_MASK),
    "openvino-causal-offset": ("cache.keys-unlike-queries/onnx-op+24/openvino/float32", FULL_MASK),
    "openvino-scale-zero": ("core.scale-zero/onnx-op+24/openvino/float32", SCALED),
    "openvino-mask-refused": ("mask.bool-S/onnx-op+24/openvino/float32", FULL_MASK),
    "openvino-guard-hides-nan": ("property.nan-query-masked/onnx-op+24/openvino/float32", SAFE),
    "openvino-input-renamed": (
        "cache.present-without-past/onnx-op+24/openvino/float32",
        respelt(with_an_empty_past),
    ),
    "torchscript-bfloat16-scale": ("core.scale-one/torchscript/onnx-reference/bfloat16", DYNAMO),
    "einsum-bfloat16": ("cross.block-padding/manual/onnx-reference/bfloat16", DYNAMO),
    "scale-after-product": ("numerics.products-overflow/manual/onnx-reference/float16", SCALED),
    "reference-causal-with-padding": (
        "causal.with-padding/onnx-op+24/onnx-reference/float32",
        FULL_MASK,
    ),
    "reference-pads-at-23": (
        "mask.last-axis-L1/dynamo-attention/onnx-reference/float32",
        FULL_MASK,
    ),
    "reference-sum-in-half": (
        "cross.speech/dynamo/onnx-reference/bfloat16",
        moved(runtime="openvino"),
    ),
    "torch-cpu-flash-nan-query": (
        "property.nan-query-plain/direct/torch-cpu+flash/float32",
        moved(runtime="torch-cpu+math"),
    ),
}
ON_WEBGPU = {
    "webgpu-attention-on-cpu": ("core.plain/onnx-op+24/ort-webgpu/float32", moved("onnx-op+25")),
    "webgpu-float16-sums": ("core.head-size-512/dynamo/ort-webgpu/float16", SAFE),
    "webgpu-softcap-ignored": (
        "core.softcap-causal/ort-fused+gqa/ort-webgpu/float32",
        moved("manual"),
    ),
    "webgpu-softmax-hides-nan": (
        "property.nan-query-plain/safe/ort-webgpu/float32",
        moved(runtime="ort-cpu"),
    ),
    "webgpu-quantised-cache": (
        "quantised.int8-tensor-decode/ort-fused+gqa/ort-webgpu/float32",
        respelt(lambda problem: changed(problem, quantised="")),
    ),
}
NOT_ON_EVERY_MACHINE = {
    "ort-window-unknown": ("window.causal-6/onnx-op+25/ort-cpu/float32", FULL_MASK),
    "ort-float32-mask": ("mask.bias-float32/dynamo-attention/ort-cpu/float16", moved()),
    "openvino-bfloat16-clamp": ("all-masked.item-bool/onnx-op+24/openvino/bfloat16", SAFE),
}
NARROW_SUBGROUPS = ("length.square-32/ort-fused+mha/ort-webgpu/float32", DYNAMO)
NOT_FOLLOWED = {
    "ort-cuda-mha-unaligned-bias",
    "tensorrt-float32-mask",
    "tensorrt-no-linear-attention",
    "openvino-no-linear-attention",
}
"""The first three need a GPU. No route writes a recurrence in plain operators."""


@pytest.fixture(scope="module")
def loop():
    with Loop(load_baseline(), Resources(1)) as running:
        yield running


def result_of(loop, check):
    target = runtime_target(check.place.runtime.name)
    loop.start(target, required=True)
    return loop.baseline.apply(loop.try_one(target, check))


@pytest.mark.parametrize("fault", [*ON_CPUS, *(pytest.param(f, marks=vulkan) for f in ON_WEBGPU)])
def test_the_fault_shows_and_its_remedy_cures_it(loop, fault):
    failing, follow = (ON_CPUS | ON_WEBGPU)[fault]
    assert result_of(loop, find(failing)).known_as == fault
    cured = result_of(loop, follow(find(failing)))
    assert cured.status == "pass", cured


@pytest.mark.parametrize(
    ("failing", "follow"),
    [*NOT_ON_EVERY_MACHINE.values(), pytest.param(*NARROW_SUBGROUPS, marks=vulkan)],
)
def test_a_remedy_for_a_fault_of_some_versions_or_processors(loop, failing, follow):
    assert result_of(loop, follow(find(failing))).status == "pass"


def test_a_lower_level_of_optimisation_avoids_the_crash(loop, tmp_path):
    check = find("core.block-as-traced/manual+mha/ort-cpu/float16")
    assert result_of(loop, check).known_as == "ort-optimiser-crash"
    (tmp_path / "model.onnx").write_bytes(loop.graphs[check.signature])
    code = f"import onnxruntime\n{snippet_for(SHIPPED['ort-optimiser-crash'].remedy)}\nsession.run"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def test_no_remedy_is_left_out():
    others = {"ort-optimiser-crash", "webgpu-narrow-subgroups", *NOT_FOLLOWED}
    assert {*ON_CPUS, *ON_WEBGPU, *NOT_ON_EVERY_MACHINE, *others} == set(SHIPPED)
