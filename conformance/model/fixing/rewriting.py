"""One rule applied to a file, and the result saved."""

from collections.abc import Collection
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass, RemoveUnusedNodesPass

from ..evaluate.oracle import Oracle
from ..evaluate.stepper import stepper_for
from ..findings.causes import Cause
from ..findings.changes import Change
from ..graph.loading import MAX_FILE_BYTES, load
from ..graph.walking import weights
from ..interface.configs import read_claims
from ..interface.signature import Signature
from ..original.opening import claims_of
from ..request import Request
from ..rules.registry import plans_for
from ..rules.rule import NoRepair
from ..rules.subject import Subject
from ..scenarios.samples import Sample

_ROOM_FOR_NODES = 2**27


def _subject(request: Request, signature: Signature, failing: tuple[Sample, ...]) -> Subject:
    claims = claims_of(request.against) or read_claims(request.stands_for or request.path)
    return Subject(Oracle(stepper_for(request.path), signature), claims, failing)


def curable(request: Request, signature: Signature, causes: Collection[Cause]) -> list[Cause]:
    return list(plans_for(_subject(request, signature, ()), causes).edits)


def rewrite(
    request: Request,
    signature: Signature,
    causes: Collection[Cause],
    failing: tuple[Sample, ...],
    draft: Path,
    data_name: str,
) -> tuple[list[Change], dict[Cause, str]]:
    """By the first rule that applies. With no changes, the obstacle for each cause."""
    subject = _subject(request, signature, failing)
    plans = plans_for(subject, causes)
    for cause, edits in plans.edits.items():
        subject.seen  # noqa: B018, as it must be read before the graph changes.
        try:
            changes = [edit() for edit in edits]
        except NoRepair as why:
            plans.obstacles[cause] = str(why)
            continue
        stepper_for.cache_clear()
        model = subject.network.model
        RemoveUnusedNodesPass()(model)
        NameFixPass()(model)
        _save(model, draft, data_name)
        return changes, {}
    return [], plans.obstacles


def copy(source: Path, draft: Path, data_name: str) -> None:
    """For a file with external data, whose name it must be told anew."""
    load(source)  # It refuses what is unsafe to read.
    _save(ir.load(source, format="protobuf"), draft, data_name)


def _save(model: ir.Model, path: Path, data_name: str) -> None:
    tensors = weights(model)
    is_large = sum(tensor.nbytes for tensor in tensors) > MAX_FILE_BYTES - _ROOM_FOR_NODES
    is_apart = is_large or any(isinstance(tensor, ir.ExternalTensor) for tensor in tensors)
    ir.save(model, path, format="protobuf", external_data=data_name if is_apart else None)
