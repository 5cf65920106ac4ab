"""Makes a case of a subject, and hands it to the judge with the answer that ONNX Runtime gave."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from opcheck.backends.base import Outcome, Refusal
from opcheck.capture.recording.describing import argument
from opcheck.cases.expand.specs import expand
from opcheck.cases.operators.resolve import lending
from opcheck.core import dtypes
from opcheck.core.case import Case, Data, TensorSpec
from opcheck.core.settings import Settings
from opcheck.core.traits import Traits
from opcheck.errors import CannotJudge, describe
from opcheck.graphs.definitions import TorchCall, apply, definition_of, evaluate, is_exact
from opcheck.graphs.definitions.arithmetic import cast_dtype
from opcheck.graphs.model import ModelGraph, Node, free_names
from opcheck.graphs.subjects import Subject
from opcheck.graphs.values import ValueStore
from opcheck.judge.footprint import require_room
from opcheck.judge.recorded import Recorded, judge_recorded
from opcheck.judge.regions.inputs import note_inputs
from opcheck.judge.results import assemble, not_compared
from opcheck.oracle.arrays import flat
from opcheck.report.model import NOT_RUN, Result
from opcheck.spec.load import parse_spec

#: The name under which the oracle calls nodes that are no single torch call.
_FUNCTION = "onnx.nodes"
_WIDE = (torch.float32, torch.float64)


def judge_subject(graph: ModelGraph, subject: Subject, settings: Settings) -> Result:
    """Raises `CannotJudge`."""
    step, place = subject.step, subject.place
    nodes = [graph.nodes[index] for index in subject.nodes]
    if step.status in NOT_RUN:
        return place.unjudged(step.reason, step.status)
    given = inputs_of(graph, subject)
    if step.status in ("crash", "timeout") or (step.status and subject.ran_as):
        return _without_answer(subject, given)
    for node in nodes:
        definition_of(node)
    stored = ValueStore(graph, subject.answers)
    answers = [] if step.status else [stored[name] for name in subject.outputs]
    for value in (*given.values(), *answers):
        _check_dtype(value)
    notes = list(step.notes)
    # Where the nodes pass through 16 bits, a float32 result is no better than that.
    coarse = _coarsest(nodes, given) if len(nodes) > 1 else None
    if coarse and any(answer.dtype in _WIDE for answer in answers):
        answers = [answer.to(coarse) if answer.dtype in _WIDE else answer for answer in answers]
        notes.append(f"judged in {_name(coarse)}, which its nodes pass through")
    with _as_case(subject, nodes, given, coarse) as (case, tensors):
        require_room(case)
        answer = Refusal("error", step.reason) if step.status else Outcome(answers, notes=notes)
        result = judge_recorded(case, tensors, Recorded(place.backend, answer), settings)
    compared = sum(check.name.startswith("output") for check in result.checks)
    for at in range(compared, len(answers)) if result.status not in NOT_RUN else ():
        result.checks.append(not_compared(f"output[{at}]", "skipped", "opcheck has no definition of it"))
    # Its values are in a folder that is about to go. `keeping` gives some findings their call back.
    result.call = None
    return result


def inputs_of(graph: ModelGraph, subject: Subject) -> dict[str, Any]:
    values = ValueStore(graph, *subject.sources)
    return {name: values[name] for name in free_names([graph.nodes[index] for index in subject.nodes])}


def torch_case(
    subject: Subject, nodes: Sequence[Node], given: dict[str, Any]
) -> tuple[Case, list[Tensor]] | None:
    """None unless it is a single node, and that a single torch call."""
    if len(nodes) > 1 or subject.outputs != tuple(nodes[0].proto.output[: len(subject.outputs)]):
        return None
    try:
        call = apply(nodes[0], given)
    except CannotJudge:
        raise
    except Exception as error:
        raise CannotJudge(f"the reference raised {describe(error)}") from None
    if not isinstance(call, TorchCall):
        return None
    tensors: list[Tensor] = []

    def tensor(value: Tensor) -> dict[str, Any]:
        tensors.append(value.contiguous())
        return {"shape": list(value.shape), "dtype": _name(value.dtype)}

    kwargs = {key: argument(value, tensor) for key, value in call.kwargs.items()}
    entry = {"args": argument(call.args, tensor), "kwargs": kwargs}
    # With itself as its reference, a call may define only the first of the node's outputs.
    reference = {"reference": call.op} if len(subject.outputs) > 1 and call.op != "torch.topk" else {}
    (case,) = expand(
        parse_spec({"op": call.op, "dtypes": subject.place.dtype, "cases": [entry], **reference})
    )
    return case, tensors


@contextlib.contextmanager
def _as_case(
    subject: Subject, nodes: Sequence[Node], given: dict[str, Tensor], coarse: torch.dtype | None
) -> Iterator[tuple[Case, list[Tensor]]]:
    if single := torch_case(subject, nodes, given):
        yield single
        return
    # Sizes and indices are no operands: the oracle has nothing to learn by changing them.
    operands = {name: value for name, value in given.items() if value.is_floating_point()}

    def function(*tensors: Tensor) -> list[Tensor]:
        values = evaluate(nodes, given | dict(zip(operands, tensors, strict=True)))
        if undefined := [name for name in subject.outputs if name not in values]:
            raise CannotJudge(f"opcheck has no definition of the value {undefined[0]}")
        outputs = [values[name] for name in subject.outputs]
        return [out.to(coarse) if coarse and out.dtype in _WIDE else out for out in outputs]

    traits = Traits(exact=all(map(is_exact, nodes)))
    with lending(_FUNCTION, function):
        yield _function_case(subject, operands, traits), list(operands.values())


def _function_case(subject: Subject, operands: dict[str, Tensor], traits: Traits) -> Case:
    specs = tuple(TensorSpec(tuple(x.shape), _name(x.dtype), Data("given")) for x in operands.values())
    return Case(subject.place.id, _FUNCTION, _FUNCTION, subject.place.dtype, specs, traits=traits)


def _without_answer(subject: Subject, given: dict[str, Any]) -> Result:
    """A death needs no reference. Nor does an error in a model each of whose nodes runs."""
    step = subject.step
    assert step.status is not None
    known = {n: x for n, x in given.items() if isinstance(x, Tensor) and _name(x.dtype) in dtypes.ORDINARY}
    case = _function_case(subject, known, Traits())
    result = assemble(case, subject.place.backend, [not_compared("output", step.status, step.reason)])
    note_inputs(result, case, ([flat(tensor)] for tensor in known.values()))
    result.call, result.log = None, step.log
    return result


def _coarsest(nodes: Sequence[Node], given: dict[str, Tensor]) -> torch.dtype | None:
    casts = (cast_dtype(node.attributes["to"]) for node in nodes if node.op == "Cast")
    found = {*casts, *(tensor.dtype for tensor in given.values())}
    return next((dtype for dtype in (torch.bfloat16, torch.float16) if dtype in found), None)


def _check_dtype(value: Any) -> None:
    if not hasattr(value, "dtype"):
        raise CannotJudge("it takes or gives a value that is no tensor")
    if not isinstance(value, Tensor) or _name(value.dtype) not in dtypes.ORDINARY:
        raise CannotJudge(f"opcheck does not judge nodes on {_name(value.dtype).replace('object', 'text')}")


def _name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")
