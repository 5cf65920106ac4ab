"""Truncating where one should round stays inside any per-element bound. The mean signed error shows it.

Only half precision is checked: a kernel computes those in float32, which leaves the last rounding as
its one error. In float32 itself an honest polynomial may lean to one side by a whole unit.
"""

from __future__ import annotations

import numpy as np
from torch import Tensor

from opcheck.judge.figures import figure, worst_at
from opcheck.oracle.arrays import Array, flat, magnitude, ulp
from opcheck.oracle.oracle import Oracle
from opcheck.oracle.precision import HALVES, Precision, standard
from opcheck.oracle.rules.edges import rounded_operand
from opcheck.report.model import Check

#: A mean needs at least so many elements, and gains nothing from more than so many.
_ELEMENTS, _ENOUGH = 1000, 1 << 15
_DISTINCT = 100
#: Rounding to nearest leans by 0, and truncation by half a unit.
_LEAN = 0.3


def check_bias(oracle: Oracle, check: Check, got: Tensor) -> Check:
    """`check`, or the finding that its pass hid."""
    if check.status != "pass" or got.dtype not in HALVES or got.numel() < _ELEMENTS:
        return check
    if (check.max_ulp or 0.0) < 0.7:
        return check
    acceptance, precision = next(oracle.acceptances([check.name])), standard(got.dtype)
    if acceptance.precision.rtol > precision.rtol:
        return check
    values, ref = flat(got.reshape(-1)[:_ENOUGH]), acceptance.expected[:_ENOUGH]
    for direction, sign in (
        ("toward zero", -np.sign(ref)),
        ("down", -1.0),
        ("up", 1.0),
        ("away from zero", np.sign(ref)),
    ):
        lean, errors = _lean(values, ref, sign, precision)
        if lean < _LEAN:
            continue
        # torch leans too where it rounds a scalar argument, or a saved output, first.
        answers = (answer[:_ENOUGH] for answer, _ in acceptance.torch_answers())
        if any(_lean(answer, ref, sign, precision)[0] > lean - _LEAN / 2 for answer in answers):
            continue
        # A constant that is rounded to the dtype leans too, but unlike truncation errs both ways, or by
        # more than a unit.
        if ((errors < -0.01) | (errors > 1.01)).sum() > 0.005 * np.count_nonzero(errors):
            continue
        others = (other[:_ENOUGH] for other in rounded_operand(acceptance))
        if any(_lean(values, other, sign, precision)[0] < _LEAN for other in others):
            continue
        at = int(np.argmax(errors))
        check.status, check.cause = "imprecise", "bias"
        check.reason = f"results lean {direction} by {lean:.2f} ULP on average; rounding to nearest gives 0"
        check.failed = int((errors > 0.5).sum())
        check.worst = worst_at(oracle, check.name, at, ref[at], values[at])
        check.worst.ulp = figure(float(errors[at]))
        break
    return check


def may_lean(got: Array, ref: Array, precision: Precision) -> bool:
    """False only if `check_bias` would find nothing. It takes a fraction of the time."""
    if got.size < _ELEMENTS:
        return False
    got, ref = got[:_ENOUGH], ref[:_ENOUGH]
    errors, _, counted = _errors(got, ref, 1.0, precision)
    leans = (errors[counted].sum(), (errors * np.sign(ref))[counted].sum())
    return counted.sum() >= _ELEMENTS / 2 and max(map(abs, leans)) >= _LEAN * counted.sum()


def _errors(got: Array, ref: Array, sign: Array | float, precision: Precision) -> tuple[Array, Array, Array]:
    """The signed errors in ULP, which elements needed rounding, and which of those count."""
    step = ulp(magnitude(ref), precision)
    errors, units = (got - ref) * sign / step, ref / step
    rounded = np.isfinite(errors) & (np.abs(ref) >= precision.tiny) & (units != np.floor(units))
    return errors, rounded, rounded & (np.abs(errors) <= 1.0)


def _lean(got: Array, ref: Array, sign: Array | float, precision: Precision) -> tuple[float, Array]:
    """The mean signed error in ULP over the elements that needed rounding, and each element's."""
    errors, rounded, counted = _errors(got, ref, sign, precision)
    if counted.sum() < _ELEMENTS / 2 or np.unique(got[counted]).size < _DISTINCT:
        return 0.0, errors
    return float(errors[counted].mean()), np.where(rounded, errors, 0.0)
