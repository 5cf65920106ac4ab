"""Equal inputs must give equal results wherever they sit in a tensor.

Where the right answer is known, the bound already holds every position to it. What is left is the
gradient at NaN and infinities: it may be anything, but not one thing in a kernel's vector body and
another in its tail.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from opcheck.judge.figures import worst_at
from opcheck.oracle.arrays import Array, flat, take
from opcheck.oracle.evaluate import Cotangents, Slots, is_grad
from opcheck.oracle.oracle import Oracle
from opcheck.oracle.torch_cpu import TorchCpu
from opcheck.report.model import Check, Detail


def constant_cotangents(oracle: Oracle) -> Cotangents | None:
    """The cotangents for a second run, if the case has elements that only this check can judge."""
    reference = oracle.reference
    if reference.cotangents is None or reference.is_finite or oracle.is_random or not oracle.pointwise():
        return None
    return [c if c is None else torch.ones_like(c) for c in reference.cotangents]


def check_positions(oracle: Oracle, checks: list[Check], got: Slots, precedent: TorchCpu | None) -> None:
    """Turns those of `checks` into findings whose gradient, under constant cotangents, strays."""
    points = oracle.pointwise()
    assert points is not None
    index = np.flatnonzero(~points.finite())
    columns = [np.broadcast_to(_bits(tensor), index.shape) for tensor in points.select(index).tensors]
    _, first, group = np.unique(np.stack(columns, axis=1), axis=0, return_index=True, return_inverse=True)
    group = group.reshape(-1)
    for check in checks:
        name = check.name
        if not is_grad(name) or not check.open or check.status == "mismatch":
            continue
        if name not in got or got[name].shape != points.shape:
            continue
        acceptance = next(oracle.acceptances([name]))

        def strays(tensor: Tensor) -> Array:
            values = flat(take(tensor, index))
            return ~acceptance.is_near(values, values[first][group])  # noqa: B023

        differs = strays(got[name])
        for answer in precedent.answers(name, points.shape, wide=True) if precedent and differs.any() else ():
            if (shared := differs & np.isin(group, group[strays(answer)])).any():
                differs &= ~shared
                check.excused["same-as-torch"] = check.excused.get("same-as-torch", 0) + int(shared.sum())
        if differs.any():
            at, values = int(np.argmax(differs)), flat(take(got[name], index))
            other = first[group[at]]
            place = [int(i) for i in np.unravel_index(index[other], points.shape)]
            check.status, check.cause, check.detail = "mismatch", "position", Detail("position", index=place)
            check.reason = f"the same input gives another gradient at {place}, under a cotangent of ones"
            check.failed = int(differs.sum())
            check.worst = worst_at(oracle, name, int(index[at]), values[other], values[at])


def _bits(tensor: Tensor) -> Array:
    """One integer for each distinct value, with all NaN alike."""
    values = flat(tensor)
    codes = np.unique(values, return_inverse=True)[1].reshape(-1)
    return 2 * codes + (np.signbit(values.real * 1.0) & (values == 0))
