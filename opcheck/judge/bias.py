"""Truncating where one should round stays inside any per-element bound. The mean signed error shows it.

Only half precision is checked: a kernel computes those in float32, which leaves the last rounding as
its one error. In float32 itself an honest polynomial may lean to one side by a whole unit.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from opcheck.judge.arrays import CHUNK, Array, figure, flat, ulp
from opcheck.judge.evaluate import is_grad
from opcheck.judge.evidence import Evidence
from opcheck.judge.precision import HALVES, Precision, standard
from opcheck.judge.readings import readings
from opcheck.report.model import Check

_ELEMENTS = 1000
_DISTINCT = 100
#: Rounding to nearest leans by 0, and truncation by half a unit.
_LEAN = 0.3


def check_bias(evidence: Evidence, check: Check, got: Tensor) -> Check:
    """`check`, which passed, or the finding that it hid."""
    if got.dtype not in HALVES or got.numel() < _ELEMENTS or (check.max_ulp or 0.0) < 0.7:
        return check
    name, precision = check.name, standard(got.dtype)
    if evidence.precision(name).rtol > precision.rtol:
        return check
    _, _, ref = next(evidence.reference.chunks([name]))
    values, case = flat(got.reshape(-1)[:CHUNK]), evidence.reference.case
    has_constants = is_grad(name) or any(type(arg) is float for arg in (*case.args, *case.kwargs.values()))
    ref = ref[:CHUNK]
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
        twins = (flat(answer.reshape(-1)[:CHUNK]) for answer in evidence.twins.answers(name))
        if any(_lean(twin, ref, sign, precision)[0] > lean - _LEAN / 2 for twin in twins):
            continue
        # A constant that is rounded to the dtype leans too, but unlike truncation errs both ways, or by
        # more than a unit. Gradients are full of constants, such as the 1/n of a mean.
        if has_constants and ((errors < -0.01) | (errors > 1.01)).sum() > 0.005 * np.count_nonzero(errors):
            continue
        others = _other_readings(evidence, name, ref.size)
        if any(_lean(values, other, sign, precision)[0] < _LEAN for other in others):
            continue
        at = int(np.argmax(errors))
        check.status, check.cause = "imprecise", "bias"
        check.reason = f"results lean {direction} by {lean:.2f} ULP on average; rounding to nearest gives 0"
        check.failed, check.total = int((errors > 0.5).sum()), ref.size
        check.worst = evidence.worst(name, at, ref[at], values[at])
        check.worst.ulp = figure(float(errors[at]))
        break
    return check


def _other_readings(evidence: Evidence, name: str, count: int) -> Iterator[Array]:
    points = evidence.reference.aligned(name)
    if points is not None:
        yield from readings(evidence.reference, points.select(np.arange(count)), name, is_yardstick=False)


def _lean(got: Array, ref: Array, sign: Array | float, precision: Precision) -> tuple[float, Array]:
    """The mean signed error in ULP over the elements that needed rounding, and each element's."""
    step = ulp(np.abs(ref), precision)
    errors = (got - ref) * sign / step
    rounded = np.isfinite(errors) & (np.abs(ref) >= precision.tiny) & (ref / step % 1 != 0)
    counted = rounded & (np.abs(errors) <= 1.0)
    if counted.sum() < _ELEMENTS / 2 or np.unique(got[counted]).size < _DISTINCT:
        return 0.0, errors
    return float(errors[counted].mean()), np.where(rounded, errors, 0.0)
