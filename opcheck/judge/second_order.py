"""Judges the gradients of a case's gradients, by each input and each cotangent."""

from __future__ import annotations

from dataclasses import replace

import torch
from msgspec import structs

from opcheck.backends.base import Outcome, Refusal
from opcheck.judge.results import not_compared
from opcheck.judge.tensors import TensorJudge
from opcheck.oracle.arrays import same_bits
from opcheck.oracle.evaluate import Slots, is_grad
from opcheck.oracle.oracle import Oracle
from opcheck.report.model import SECOND_ORDER, Check


def second_oracle(first: Oracle) -> Oracle:
    """For the same call. Its backward pass is recorded, and it has slots for the second order too."""
    # What is known about single elements, selections, steps and ties holds for the first derivative alone.
    traits = structs.replace(first.case.traits, elementwise=False, exact=False, steps=False, ties=None)
    case = replace(first.case, backward="second_order", traits=traits)
    return Oracle(case, first.reference.tensors, first.settings)


def check_recorded(judge: TensorJudge, outcome: Outcome | Refusal, first: Outcome) -> list[Check]:
    """The gradients that differ from those of `first`: a pass that is recorded may take another path."""
    if isinstance(outcome, Refusal) or not judge.oracle.reference.is_finite:
        return []
    got, passed = judge.results_in(outcome), judge.results_in(first)
    if _picks_otherwise(judge.oracle, got):
        return []
    names = (name for name in judge.oracle.slots if is_grad(name) and name in got and name in passed)
    return list(judge.compare({n: got[n] for n in names if not same_bits(got[n], passed[n])}).values())


def check_second_order(judge: TensorJudge, outcome: Outcome | Refusal) -> list[Check]:
    """To have no second derivative is no fault, however a kernel says so."""
    oracle = judge.oracle
    names = [name for name in oracle.slots if name.startswith(SECOND_ORDER)]
    if not names or not oracle.reference.is_finite:
        reason = oracle.no_gradient or "there is no second derivative to compare with"
        return [not_compared(SECOND_ORDER, "skipped", reason)]
    given = outcome if isinstance(outcome, Refusal) else outcome.second_grads
    if isinstance(given, Refusal):
        status = "unsupported" if given.blames_arguments else given.status
        return [not_compared(SECOND_ORDER, status, given.reason)]
    if not given:
        return [not_compared(SECOND_ORDER, "unsupported", "the backend gives no second-order gradients")]
    assert isinstance(outcome, Outcome)
    got = judge.results_in(outcome)
    if _picks_otherwise(oracle, got):
        return [not_compared(SECOND_ORDER, "skipped", "it picks other elements than torch, as it may")]
    compared = judge.compare({name: got[name] for name in names if name in got})
    # Autograd leaves out what is zero, and also what lies behind a step that it cannot see into.
    return [
        compared.get(name) or not_compared(name, "unsupported", "the gradient is not differentiable by this")
        for name in names
        if name in compared or oracle.values[name].any()
    ]


def _picks_otherwise(oracle: Oracle, got: Slots) -> bool:
    """Indices that have passed and yet differ are a free choice, and the gradients follow them."""
    indices = (name for name in oracle.outputs if name in got and got[name].dtype == torch.int64)
    return not all(same_bits(got[name], oracle.values[name]) for name in indices)
