"""All that is learnt about a model before it is judged."""

import re
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ..errors import UsageError, require_known
from .anatomy import Anatomy, dissect
from .causes import Finding
from .graph import label, weights
from .inspection import dropped_inputs, inspect
from .listing import inputs_line, limits, site_lines, site_record
from .messages import Request, Survey
from .ports import MASKS, Port, Signature
from .roles import declared, infer, is_float
from .samples import Sample, feed, padding, unpadded
from .sites import Site
from .sizing import first_sizes, settle
from .stepper import HALVES, NodeFailed
from .subject import Subject, subject

MAX_INPUT_ELEMENTS = 2**28
_SAMPLING = ("Random", "Bernoulli", "Multinomial")
_DECODER_CLASS = r"ForCausalLM|LMHeadModel"
_DECODER_INPUT = r"decoder_input|causal|subsequent|look_?ahead"


def survey(request: Request) -> Survey:
    model = subject(request.path, request.use_ort)
    both = [model, *(subject(path, request.use_ort) for path in [request.against] if path)]
    stored = (t for m in both for t in weights(m.model) if isinstance(t, ir.ExternalTensor))
    files, remarks = sorted({tensor.path for tensor in stored}), []
    if unknown := model.unrecognised:
        more = f" and {len(unknown) - 3} more" if len(unknown) > 3 else ""
        remarks.append(f"Not recognised as attention: {', '.join(unknown[:3])}{more}.")
    if not model.sites:
        return Survey(Signature(()), model.dtype, [], remarks, files, [Finding("no-attention")])
    signature, usual = _signature(request, model)
    if random := _random_outputs(model, signature):
        steady = tuple(port for port in signature.outputs if port.name not in random)
        signature = replace(signature, outputs=steady)
        remarks.append(f"Not judged, since random: {', '.join(random[:3])}.")
    signature = _with_polarity(request, model, signature)
    blank = unpadded(signature)
    if signature.padders("main") or signature.padders("memory"):
        usual = anatomies(model, signature, blank)
        blank = replace(blank, real={side: ~real for side, real in blank.real.items()})
    empty = anatomies(model, signature, blank) if not blank.real["main"].any() else {}
    if request.causal is None:
        signature = replace(signature, causal=_causal_evidence(request, model, signature, usual))
    elif request.causal:
        signature = replace(signature, causal="--causal says so")
    faults = [*inspect(model, signature, usual), *dropped_inputs(model, both[-1])]
    if not signature.outputs:
        faults.append(Finding("random-outputs", label(_samplers(model)[0])))
    if signature.varies("past") and len(usual) < len(model.sites):  # A merged decoder's branch.
        later = unpadded(signature, past=2, query=min(2, signature.sizes["query"]))
        usual = anatomies(model, signature, later) | usual
    records = [site_record(site, usual.get(site), empty.get(site)) for site in model.sites]
    remarks = [inputs_line(signature), *site_lines(records), *remarks, *limits(request, signature)]
    size = sum(
        tensor.nbytes * (2 if tensor.dtype.numpy() in HALVES else 1)
        for m in both
        for tensor in weights(m.model)
    )
    return Survey(signature, model.dtype, records, remarks, files, faults, size)


def anatomies(model: Subject, signature: Signature, sample: Sample) -> dict[Site, Anatomy]:
    try:
        steps = model.stepper.steps(feed(signature, sample))
        return dissect(model.sites, steps, sample.sizes["batch"])
    except NodeFailed:
        return {}  # The trial that runs such a sample reports the failure.


def _samplers(model: Subject) -> list[ir.Node]:
    return [node for node in model.model.graph.all_nodes() if node.op_type.startswith(_SAMPLING)]


def _random_outputs(model: Subject, signature: Signature) -> list[str]:
    """The outputs that differ between two evaluations of the same inputs."""
    if not _samplers(model):
        return []
    tensors = feed(signature, unpadded(signature))
    first, second = model.stepper.run(tensors), model.stepper.run(tensors)
    return [name for name in first if first[name].tobytes() != second[name].tobytes()]


def _signature(request: Request, model: Subject) -> tuple[Signature, dict[Site, Anatomy]]:
    def settled(tokens_first: bool) -> tuple[Signature, dict[Site, Anatomy]]:
        graph, shapes = model.model.graph, {n: a.shape for n, a in request.given.items()}
        signature = infer(graph, model.sites, request.roles, shapes, tokens_first)
        signature = replace(
            signature,
            outputs=tuple(map(declared, graph.outputs)),
            fixed=_pinned(signature, request.sizes) | signature.fixed,
            paddings=request.paddings,
            given=request.given,
        )
        signature = replace(signature, sizes=first_sizes(signature))
        for port in signature.inputs:
            _require_fit(port, signature)
        signature = settle(signature, model.stepper)
        simple = not signature.padders("main") and not signature.padders("memory")
        return signature, anatomies(model, signature, unpadded(signature)) if simple else {}

    signature, usual = settled(tokens_first=False)
    # nn.MultiheadAttention puts the tokens first. With no mask or name to say so, the scores do.
    named = any(re.search("batch", str(p.dims).lower()) for p in signature.inputs)
    keys, sizes = {anatomy.keys for anatomy in usual.values()}, signature.sizes
    if not named and keys == {sizes["batch"]} != {sizes["query"]} and signature.having("features"):
        return settled(tokens_first=True)
    return signature, usual


def _pinned(signature: Signature, sizes: dict[str, int]) -> dict[str, int]:
    labels = {
        dim: axis
        for port in signature.inputs
        for dim, axis in zip(port.dims, port.axes, strict=True)
        if isinstance(dim, str) and isinstance(axis, str)
    }
    require_known("dynamic axis", sizes, labels)
    return {labels[dim].replace("keys", "query"): size for dim, size in sizes.items()}


def _require_fit(port: Port, signature: Signature) -> None:
    sizes = signature.sizes | {"keys": signature.sizes["past"] + signature.sizes["query"]}
    shape = [sizes[axis] if isinstance(axis, str) else axis for axis in port.axes]
    if np.prod(shape, dtype=float) > MAX_INPUT_ELEMENTS:
        raise UsageError(f"{port.name} of shape {shape} has over {MAX_INPUT_ELEMENTS:,} elements")
    if (given := signature.given.get(port.name)) is None:
        return
    if given.ndim != len(port.dims) or any(
        isinstance(dim, int) and dim != size
        for dim, size in zip(port.dims, given.shape, strict=True)
    ):
        raise UsageError(f"--inputs: {port.name} is {list(given.shape)}, not {list(port.dims)}")
    if port.vocabulary and not ((given >= 0) & (given < port.vocabulary)).all():
        raise UsageError(f"--inputs: {port.name} has values outside 0 to {port.vocabulary - 1}")


def _with_polarity(request: Request, model: Subject, signature: Signature) -> Signature:
    """Each mask in the convention under which the most sites hide the keys that it should hide.

    `attention_mask` means 1 for a real token wherever it is met, so an inverted one is a fault.
    """

    def score(candidate: Signature, port: Port) -> int:
        sample = unpadded(candidate)
        batch, length = sample.real[port.side].shape
        if port not in candidate.padders(port.side):
            found = anatomies(model, candidate, replace(sample, triangular=True)).values()
            corners = (a.hidden[..., [0, -1], [-1, 0]] for a in found if a.hidden.ndim > 1)
            return sum(bool(c[..., 0].all() and not c[..., 1].any()) for c in corners)
        real = padding("holes" if length > 2 else "right", 1, length)
        found = anatomies(model, candidate, sample.padded(port.side, real[[0] * batch])).values()
        columns = (np.atleast_2d(a.hidden) for a in found)
        return sum(
            np.array_equal(c.reshape(-1, c.shape[-1])[:, :length].all(0), ~real[0]) for c in columns
        )

    # Twice if there are several, since one mask in the wrong convention can hide every key.
    masks = [i for i, port in enumerate(signature.inputs) if port.role in MASKS]
    for index in masks * min(len(masks), 2):
        port = signature.inputs[index]
        roles = [role for role in MASKS if is_float(port) or role != "additive-mask"]
        if port.name.endswith("attention_mask"):
            roles.remove("hide-mask")
        elif re.search("key_padding|is_pad|ignore", port.name):
            roles.reverse()
        if port.name in request.roles or len(roles) == 1:
            continue
        before, after = signature.inputs[:index], signature.inputs[index + 1 :]
        options = [
            replace(signature, inputs=(*before, replace(port, role=r), *after)) for r in roles
        ]
        signature = max(options, key=lambda option: score(option, option.inputs[index]))
    return signature


def _causal_evidence(
    request: Request, model: Subject, signature: Signature, usual: dict[Site, Anatomy]
) -> str:
    tokens = [p for p in signature.having("ids", "features", side="main") if "query" in p.axes]
    if not tokens:
        return ""
    if any("past" in port.axes for port in signature.inputs):
        return "it has a cache"
    for site, anatomy in usual.items():
        if anatomy.causal:
            return f"{model.name(site)}, has a causal mask"
    for port in signature.inputs:
        if re.search(_DECODER_INPUT, port.name):
            return f"it has an input named {port.name}"
    if not signature.having("ids", side="main"):
        return ""
    graph = model.model.graph
    if any(re.match("present|past", str(output.name)) for output in graph.outputs):
        return "it returns a cache"
    predicts = any(p.axes[-1:] == (t.vocabulary,) for p in signature.outputs for t in tokens)
    if predicts and signature.having("ids", "features", side="memory"):
        return "it attends to an encoder and predicts tokens"
    if found := re.search(_DECODER_CLASS, " ".join(map(_classes, graph.all_nodes()))):
        return f"it was exported from a class named *{found[0]}"
    names = " ".join([*(str(node.name) for node in graph.all_nodes()), *graph.initializers])
    if re.search(r"\bwte\b", names) or ("embed_tokens" in names and "lm_head" in names):
        return "its modules are named as a language model's"
    if predicts and re.search(r"decoder|gpt", request.path.stem.lower()):
        return f"it predicts tokens and is named {request.path.name}"
    return ""


def _classes(node: ir.Node) -> str:
    return node.metadata_props.get("pkg.torch.onnx.class_hierarchy", "")
