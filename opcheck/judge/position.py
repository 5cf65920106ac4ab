"""Equal inputs must give equal results wherever they sit in a tensor.

Where the right answer is known, the bound already holds every position to it. What is left is the
gradient at NaN and infinities: it may be anything, but not one thing in a kernel's vector body and
another in its tail.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from opcheck.backends.base import Outcome
from opcheck.judge.arrays import Array, close, take
from opcheck.judge.evaluate import Cotangents, evaluate, evaluate_wide, is_grad, widened
from opcheck.judge.evidence import SHARED, Evidence
from opcheck.judge.reference import Reference
from opcheck.judge.twins import attempt, in_float32, run_on_cpu, slots_of
from opcheck.report.model import Check


def constant_cotangents(reference: Reference) -> Cotangents | None:
    """The cotangents for a second run, if the case has elements that only this check can judge."""
    if reference.cotangents is None or not reference.case.traits.elementwise or reference.finite_inputs:
        return None
    if reference.pointwise is None or reference.pointwise.size < 2:
        return None
    return [c if c is None else torch.ones_like(c) for c in reference.cotangents]


def check_positions(
    evidence: Evidence, outcome: Outcome, cotangents: Cotangents, is_yardstick: bool, notes: list[str]
) -> Iterator[Check]:
    reference, points = evidence.reference, evidence.reference.pointwise
    assert points is not None
    index = np.flatnonzero(~points.finite())
    columns = [np.broadcast_to(_bits(tensor), index.shape) for tensor in points.select(index).tensors]
    _, first, group = np.unique(np.stack(columns, axis=1), axis=0, return_index=True, return_inverse=True)
    group = group.reshape(-1)
    for name, got in slots_of(outcome, reference).items():
        if not is_grad(name) or name not in reference.expected or not reference.aligned(name):
            continue
        if got.shape != points.shape:
            continue
        precision = evidence.precision(name)

        def strays(tensor: Tensor) -> Array:
            values = take(tensor, index)
            return ~close(values, values[first][group], precision)  # noqa: B023

        differs = strays(got)
        if differs.any() and not is_yardstick:
            for answer in _torch_answers(reference, cotangents, name):
                differs &= ~np.isin(group, group[strays(answer)])
            if not differs.any():
                notes.append(f"{name} {SHARED}")
        if differs.any():
            at, values = int(np.argmax(differs)), take(got, index)
            other = first[group[at]]
            place = [int(i) for i in np.unravel_index(index[other], points.shape)]
            yield Check(
                name,
                "mismatch",
                cause="position",
                reason=f"the same input gives another gradient at {place}, under a cotangent of ones",
                failed=int(differs.sum()),
                total=got.numel(),
                worst=evidence.worst(name, int(index[at]), values[other], values[at]),
            )


def _bits(tensor: Tensor) -> Array:
    """One integer for each distinct value, with all NaN alike."""
    values = take(tensor, np.arange(tensor.numel()))
    codes = np.unique(values, return_inverse=True)[1].reshape(-1)
    return 2 * codes + (np.signbit(values.real * 1.0) & (values == 0))


def _torch_answers(reference: Reference, cotangents: Cotangents, name: str) -> Iterator[Tensor]:
    case, tensors = reference.case, reference.tensors
    native = run_on_cpu(reference.written, tensors, cotangents)
    for slots in (
        slots_of(native, reference) if isinstance(native, Outcome) else {},
        attempt(lambda: evaluate(case, in_float32(tensors), cotangents)),
        attempt(lambda: evaluate_wide(case, widened(tensors), cotangents)),
    ):
        if name in slots:
            yield slots[name]
