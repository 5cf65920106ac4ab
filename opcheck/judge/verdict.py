"""Turns what a backend returned into one Check for each tensor that it owes."""

from __future__ import annotations

import re
from dataclasses import replace

import torch

from opcheck.backends.base import Outcome, Refusal
from opcheck.judge import legacy, ties
from opcheck.judge.bias import check_bias
from opcheck.judge.evaluate import Slots, grad_name, is_grad
from opcheck.judge.evidence import Evidence
from opcheck.judge.exact import ExactCheck
from opcheck.judge.precision import name_of
from opcheck.judge.results import not_compared
from opcheck.judge.twins import slots_of
from opcheck.judge.values import ValueCheck, is_judged_by_bound
from opcheck.report.model import Check, Status

_DECLINED = re.compile("support|implemented|differentiable|defined|inplace|memory|allocate", re.IGNORECASE)


def check_tensors(
    evidence: Evidence, outcome: Outcome, is_yardstick: bool, usual: Slots | None, notes: list[str]
) -> list[Check]:
    """`usual` holds what a legacy rule compares with, if one was asked for."""
    reference = evidence.reference
    got = slots_of(outcome, reference)
    checks: dict[str, Check] = {}
    owed, given = len(reference.outputs), len(outcome.outputs)
    # A `reference` may define only the first outputs of a fused operator.
    if given < owed or (given > owed and not reference.case.reference):
        return [Check("output", "mismatch", cause="shape", reason=f"expected {owed} outputs, got {given}")]
    for name, (shape, dtype) in reference.expected.items():
        tensor = got.get(name)
        if tensor is None:
            absent = _absent(evidence, outcome, name, is_yardstick)
            if absent is None:
                got[name] = torch.zeros(shape, dtype=dtype)
            else:
                checks[name] = absent
        elif tensor.shape != shape:
            reason = f"expected shape {list(shape)}, got {list(tensor.shape)}"
            checks[name] = Check(name, "mismatch", cause="shape", reason=reason)
        elif tensor.dtype != dtype:
            reason = f"expected {name_of(dtype)}, got {name_of(tensor.dtype)}"
            checks[name] = Check(name, "mismatch", cause="dtype", reason=reason)
    got = {name: got[name] for name in reference.expected if name not in checks}
    if usual is not None:
        checks |= {name: legacy.compare(evidence, name, tensor, usual[name]) for name, tensor in got.items()}
    else:
        checks |= _compare(evidence, got, is_yardstick, notes)
    listed = [checks[name] for name in reference.expected]
    if reference.no_gradient is not None:
        labels = (label for label, spec in reference.case.inputs if spec.grad)
        # The reference's backward is the CPU's own. To decline a derivative is no fault; to break is one.
        declined = reference.case.form == "inplace" or _DECLINED.search(reference.no_gradient)
        status: Status = "error" if is_yardstick and not declined else "skipped"
        listed += [not_compared(grad_name(label), status, reference.no_gradient) for label in labels]
    return listed


def without_faults_of_the_trace(evidence: Evidence, outcome: Outcome, checks: list[Check]) -> list[Check]:
    """A gradient that is already wrong in the trace that a backend was given says nothing about it."""
    doubted = {check.name for check in checks if is_grad(check.name) and check.worst is not None}
    if not doubted or outcome.traced_grads is None:
        return checks
    try:
        traced = replace(outcome, grads=outcome.traced_grads())
    except Exception:
        return checks
    wrong = {
        c.name: c.status for c in check_tensors(evidence, traced, False, None, []) if c.worst is not None
    }
    reason = "torch's traced backward is itself outside the bound"
    return [
        not_compared(check.name, "skipped", reason)
        if check.name in doubted and wrong.get(check.name) in ("mismatch", check.status)
        else check
        for check in checks
    ]


def shared_refusal(mine: Outcome | Refusal | object, theirs: Refusal) -> bool:
    """Whether torch's CPU kernel raises the very same error, which then is not the backend's own."""
    return isinstance(mine, Refusal) and theirs.status == "error" and mine.reason == theirs.reason


def _compare(evidence: Evidence, got: Slots, is_yardstick: bool, notes: list[str]) -> dict[str, Check]:
    reference = evidence.reference
    if reference.case.traits.ties and all(name in got for name in reference.outputs):
        got = ties.settle(reference, got)
    judges: dict[str, ValueCheck | ExactCheck] = {}
    for name, tensor in got.items():
        kind = ValueCheck if is_judged_by_bound(evidence, name) else ExactCheck
        judges[name] = kind(evidence, name, tensor, is_yardstick, notes)
    for name, start, values in reference.chunks(list(got)):
        judges[name].feed(start, values)
    checks = {}
    for name, judge in judges.items():
        check = checks[name] = judge.verdict()
        if check.status == "pass" and not is_yardstick:
            check_bias(evidence, check, got[name])
    return checks


def _absent(evidence: Evidence, outcome: Outcome, name: str, is_yardstick: bool) -> Check | None:
    """Why a tensor did not come. None for a gradient that autograd left out, which stands for zeros."""
    grads = outcome.grads
    if not is_grad(name):
        return not_compared(name, "unsupported", "the backend does not update its inputs")
    if isinstance(grads, Refusal):
        if not is_yardstick and grads.status == "error":
            native = evidence.twins.native
            if shared_refusal(native.grads if isinstance(native, Outcome) else None, grads):
                return not_compared(name, "skipped", f"torch CPU raises the same: {grads.reason}")
        return not_compared(name, grads.status, grads.reason)
    if grads is None or all(grad is None for grad in grads):
        return not_compared(name, "unsupported", "the result carries no gradient")
    return None
