"""What a call may do with memory: write to its target and nothing else, and return tensors of their own."""

from __future__ import annotations

from opcheck.backends.base import Outcome
from opcheck.core.contract import COTANGENT
from opcheck.oracle.arrays import same_bits
from opcheck.oracle.oracle import Oracle
from opcheck.oracle.torch_cpu import run_on_cpu
from opcheck.report.model import Check, Detail


def check_aliasing(oracle: Oracle, outcome: Outcome) -> Check | None:
    """None if the backend has no access to the inputs, as with an exported graph."""
    case = oracle.case
    for label in outcome.overrun:
        return _fault(
            "overwritten", f"the call wrote to memory around input {label}", Detail("padding", label)
        )
    if case.form != "plain" and outcome.returned_target is False:
        target = "its input" if case.form == "inplace" else "the tensor given as out="
        return _fault("aliasing", f"the call did not return {target}", Detail("target"))
    if outcome.inputs is None:
        return None
    for position, (before, after) in enumerate(zip(oracle.reference.tensors, outcome.inputs, strict=True)):
        label = case.inputs[position][0]
        if position in case.aliases or position == case.out_input:
            continue
        if position in case.targets:
            if position < len(outcome.outputs) and not same_bits(after, outcome.outputs[position]):
                reason = "the in-place call did not leave its result in its input"
                return _fault("aliasing", reason, Detail("target"))
        elif not (
            case.may_overwrite(label) or same_bits(before, after) or f"updated[{label}]" in oracle.slots
        ):
            return _fault("overwritten", f"the call changed input {label}", Detail("input", label))
    for output in outcome.changed_outputs:
        reason = f"the backward pass changed output {output}"
        return _fault("overwritten", reason, Detail("output", output=output))
    for output in () if case.may_overwrite(COTANGENT) else outcome.changed_cotangents:
        reason = f"the backward pass changed the cotangent of output {output}"
        return _fault("overwritten", reason, Detail("cotangent", output=output))
    for output, label in outcome.views.items():
        if case.may_overwrite(label):
            continue
        own = oracle.torch_cpu.outcome
        if isinstance(own, Outcome) and output < len(own.outputs) and own.views.get(output) != label:
            reason = f"output {output} shares memory with input {label}, where torch returns a copy"
            return _fault("view", reason, Detail("view", label, output))
    for output, other in outcome.shared.items():
        own = oracle.torch_cpu.outcome
        if isinstance(own, Outcome) and output < len(own.outputs) and output not in own.shared | own.views:
            reason = f"output {output} shares memory with output {other}, where torch's do not"
            return _fault("view", reason, Detail("view", output=output, other_output=other))
    if case.is_program and outcome.is_eager and (lost := _lost_view(oracle, outcome)):
        return lost
    for which in outcome.reused:
        if isinstance(which, int) and case.is_program and _is_kept(oracle, which):
            continue
        if isinstance(which, int):
            return _fault("reused", f"a later call wrote over output {which}", Detail("reused", output=which))
        return _fault(
            "reused", f"a later call wrote over the gradient of input {which}", Detail("reused", which)
        )
    return Check("inputs", "pass")


def _lost_view(oracle: Oracle, outcome: Outcome) -> Check | None:
    """A program's caller may write through a result, and count on the change showing elsewhere."""
    own = oracle.torch_cpu.outcome
    if not isinstance(own, Outcome) or len(own.outputs) != len(outcome.outputs):
        return None
    for output, label in own.views.items():
        if output not in outcome.views:
            return _fault(
                "aliasing", f"output {output} is a copy, where torch returns a view of input {label}"
            )
    for output, other in own.shared.items():
        if output not in outcome.shared:
            return _fault(
                "aliasing", f"output {output} is a copy, where torch's shares output {other}'s memory"
            )
    return None


def _is_kept(oracle: Oracle, output: int) -> bool:
    """Whether eager torch also returns the same memory each time, as it does a constant of the program's."""
    runs = oracle.torch_cpu.outcome, run_on_cpu(oracle.case, oracle.reference.tensors, None)
    held = [run.outputs[output] for run in runs if isinstance(run, Outcome) and output < len(run.outputs)]
    return len(held) == 2 and held[0].data_ptr() == held[1].data_ptr()


def _fault(cause: str, reason: str, detail: Detail | None = None) -> Check:
    return Check("inputs", "mismatch", cause=cause, reason=reason, detail=detail)
