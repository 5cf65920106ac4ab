"""Other right answers to an elementwise call: those that follow from rounding an operand first.

torch's own kernels disagree on whether `0.3` in `hardshrink(x, 0.3)` is rounded to x's dtype, so a
backend may do either.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import torch

from opcheck.judge.arrays import Array, flat
from opcheck.judge.meaning import with_scalars_in
from opcheck.judge.pointwise import Pointwise
from opcheck.judge.precision import inexact
from opcheck.judge.reference import Reference
from opcheck.judge.twins import attempt


def readings(reference: Reference, points: Pointwise, name: str, is_yardstick: bool) -> Iterator[Array]:
    """The float64 answer for these elements under each other reading of the call."""
    for reading in _variants(reference, points, is_yardstick):
        slots = attempt(reading.reference)
        if name in slots:
            yield flat(slots[name])


def _variants(reference: Reference, points: Pointwise, is_yardstick: bool) -> Iterator[Pointwise]:
    case, tensors = points.case, points.tensors
    dtypes = {torch.float32, *(tensor.dtype for tensor in tensors if tensor.is_floating_point())}
    unrounded = reference.written if case.traits.rounds_scalars and points.reduction is None else case
    cases = [unrounded, *(with_scalars_in(unrounded, dtype) for dtype in dtypes)]
    yield from (replace(points, case=other) for other in cases if other != case)

    # Type promotion casts each operand before the operation: sin(2**24 + 1) is sin(2**24).
    result = reference.expected[reference.outputs[0]].dtype
    if inexact(result) and any(tensor.dtype not in (result, torch.bool) for tensor in tensors):
        cast = [t if t.dtype == torch.bool or t.is_complex() else t.to(result) for t in tensors]
        yield replace(points, tensors=cast)

    # A threshold on a rounded product, such as beta * x, may fall on either side. For other backends
    # torch's own answer settles that.
    if is_yardstick and not case.traits.steps:
        for position, tensor in enumerate(tensors):
            eps = torch.finfo(tensor.dtype).eps if tensor.is_floating_point() else 0.0
            for by in (-4 * eps, -eps, eps, 4 * eps) if eps else ():
                moved = [*tensors[:position], tensor.double() * (1 + by), *tensors[position + 1 :]]
                yield replace(points, tensors=moved)
