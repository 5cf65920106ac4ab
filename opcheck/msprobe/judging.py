"""Judges one dumped call against the answer that the dump holds for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torch import Tensor

from opcheck.backends.base import Outcome
from opcheck.capture.calls import RecordedCall, tensors_of
from opcheck.capture.dry_run import reference_of
from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.expand.specs import expand
from opcheck.core import dtypes
from opcheck.core.case import Case
from opcheck.core.settings import IN_DUMP, Settings
from opcheck.errors import CannotJudge, FileError
from opcheck.judge.footprint import require_room
from opcheck.judge.recorded import Recorded, judge_recorded
from opcheck.judge.results import assemble
from opcheck.msprobe import calls
from opcheck.msprobe.dump import ApiCall, dtype_of, tensors_in
from opcheck.msprobe.gradients import matched
from opcheck.oracle.evaluate import is_grad
from opcheck.report.model import FINDINGS, RAN, Result
from opcheck.spec.load import parse_spec


def judge_call(call: ApiCall, settings: Settings) -> Result:
    """Raises `CannotJudge`. Where the dump leaves open which call was made, any that fits will do."""
    described = calls.described(call)
    assert call.forward is not None
    if not (outputs := tensors_in(call.forward.output)):
        raise CannotJudge("the dump holds no tensor that it returned")
    results = []
    for op in (names := calls.operators(call.api)):
        try:
            results.append(result := _as_given_or_autocast(call, described | {"op": op}, outputs, settings))
        except CannotJudge:
            if op == names[-1] and not results:
                raise
            continue
        if op != names[0] and result.status in RAN:
            result.notes.append(f"{call.api} was taken for {op}")
        if result.status == "pass":
            break
    result = max(results, key=lambda each: RAN.index(each.status) if each.status in RAN else -1)
    if result.status in FINDINGS and call.line:
        result.notes.append(f"called at {call.line}")
    return result


def _as_given_or_autocast(
    call: ApiCall, described: dict[str, Any], outputs: list[dict[str, Any]], settings: Settings
) -> Result:
    """msprobe sees the inputs before autocast does, so its work shows only in the dtype of the output."""
    made = described["made"]
    casts = made in dtypes.FLOATS and any(
        t["dtype"] in {*dtypes.FLOATS} - {made} for t in tensors_of(described)
    )
    forward = replace(call, backward=None)
    result = _judge(forward if casts else call, described, outputs, settings)
    if not casts:
        return result
    if not any(check.cause in ("dtype", "reference") for check in result.checks):
        return _judge(call, described, outputs, settings) if call.backward else result
    result = _judge(call, calls.in_dtype(described, made), outputs, settings)
    if result.status in RAN:
        result.notes.append(f"its inputs were cast to {made}, as under autocast")
    return result


def _judge(call: ApiCall, described: dict[str, Any], outputs: list[Any], settings: Settings) -> Result:
    reference = reference_of(described["op"])
    if described["op"].startswith("torch_npu.") and (reference is None or call.backward):
        raise CannotJudge(f"opcheck has no reference for it{'s backward pass' if reference else ''}")
    case = _case(described, call.backward is not None, reference)
    require_room(case)
    tensors, answer = make_inputs(case, 0), Outcome(list(_outputs(call, outputs, reference is not None)))
    if call.backward is None:
        result = judge_recorded(case, tensors, Recorded(IN_DUMP, answer), settings)
        for check in result.checks:
            if check.status == "unsupported":
                check.status, check.reason = "skipped", "the dump lacks the inputs as the call left them"
        return result
    flowed_in, flowed_out = (
        [_values(call, slot) if tensors_in(slot) else None for slot in slots or ()]
        for slots in (call.backward.input, call.backward.output)
    )
    cotangents, grads = matched(case, tensors, flowed_in, flowed_out)
    pairs = list(zip(case.inputs, grads, strict=True))
    absent = [label for (label, spec), grad in pairs if spec.grad and grad is None]
    case = case.with_inputs(replace(spec, grad=grad is not None) for (_, spec), grad in pairs)
    if any(cotangent is None for cotangent in cotangents):
        case = replace(case, cotangent_for=tuple(at for at, c in enumerate(cotangents) if c is not None))
    both = judge_recorded(
        case, tensors, Recorded(IN_DUMP, replace(answer, grads=grads)), settings, cotangents
    )
    # The outputs have a result of their own, at their own place in the run.
    if not (checks := [check for check in both.checks if is_grad(check.name)]):
        raise CannotJudge(both.reason or "the reference gives it no gradient")
    notes = [f"the dump has no gradient of input {label}" for label in absent]
    result = assemble(case, IN_DUMP, checks, [*notes, *both.notes])
    result.digest, result.scale = both.digest, both.scale if result.status in FINDINGS else {}
    return result


def _case(described: dict[str, Any], backward: bool, reference: str | None = None) -> Case:
    entry = RecordedCall(described, backward).entry() | ({"reference": reference} if reference else {})
    try:
        (case,) = expand(parse_spec({"op": described["op"], "cases": [entry]}), "full")
    except FileError as error:
        raise CannotJudge(error.cause) from None
    return case


def _outputs(call: ApiCall, outputs: list[Any], may_stop: bool) -> Iterator[Tensor]:
    """A reference defines only the first outputs of a fused operator, and the others may have any dtype."""
    for at, output in enumerate(outputs):
        if at and may_stop and dtype_of(output) not in dtypes.ALL:
            return
        yield _values(call, output)


def _values(call: ApiCall, dumped: dict[str, Any]) -> Tensor:
    tensor = {"shape": dumped["shape"], "dtype": dtype_of(dumped)}
    tensor |= {} if calls.is_empty(dumped) else {"file": str(calls.file_of(dumped, call.tensors))}

    return make_inputs(_case({"op": "torch.clone", "args": [tensor], "kwargs": {}}, False), 0)[0]
