"""What a call may do besides returning numbers: write to its target, and to nothing else."""

from __future__ import annotations

from opcheck.backends.base import Outcome
from opcheck.judge.arrays import same_bits
from opcheck.judge.reference import Reference
from opcheck.report.model import Check


def check_effects(reference: Reference, outcome: Outcome) -> Check | None:
    """None if the backend has no access to the inputs, as with an exported graph."""
    case = reference.case
    if outcome.overrun:
        return _fault("overwritten", f"the call wrote to memory around input {outcome.overrun[0]}")
    if case.form != "plain" and outcome.returned_target is False:
        target = "its input" if case.form == "inplace" else "the tensor given as out="
        return _fault("aliasing", f"the call did not return {target}")
    if outcome.inputs is None:
        return None
    for position, (before, after) in enumerate(zip(reference.input_bits, outcome.inputs, strict=True)):
        if position in case.targets:
            if position < len(outcome.outputs) and not same_bits(after, outcome.outputs[position]):
                return _fault("aliasing", "the in-place call did not leave its result in its input")
        elif not before.are_in(after):
            label = case.inputs[position][0]
            if f"updated[{label}]" not in reference.updated:
                return _fault("overwritten", f"the call changed input {label}")
    return Check("inputs", "pass")


def _fault(cause: str, reason: str) -> Check:
    return Check("inputs", "mismatch", cause=cause, reason=reason)
