"""Rules that open elements: those with no right answer to compare with."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from opcheck.oracle.acceptance import Acceptance
from opcheck.oracle.arrays import Array, flat
from opcheck.oracle.evaluate import grad_name
from opcheck.oracle.noise import Noise
from opcheck.oracle.rules.non_finite import result_is_non_finite
from opcheck.report.model import SECOND_ORDER

#: A smooth function that moves this far with so small a step has a slope of ten million.
_HAIR, _JUMP = 1e-12, 1e-5


def random(tensor: Acceptance) -> Iterator[Array]:
    """The reference drew random numbers, and a backend has a stream of its own."""
    if tensor.context.is_random:
        yield np.ones(tensor.expected.size, dtype=bool)


def no_derivative(tensor: Acceptance) -> Iterator[Array]:
    """A gradient that a non-finite input reaches, or at a point where there is no derivative.

    An input reaches the elements that change when it does. So a masked logit, whose size no longer matters,
    opens nothing, and a NaN opens its own row at most.
    """
    if not tensor.is_grad:
        return
    reference, expected = tensor.reference, tensor.expected
    if (undefined := np.isnan(expected)).any():
        # Where operands do not go together, as in pow(-1, 0.5), the gradient must be non-finite too.
        yield undefined & ~result_is_non_finite(tensor)
    unary = (elementwise := reference.case.traits.elementwise) and len(reference.tensors) == 1
    if unary and (result := reference.values.get("output")) is not None and result.numel() == expected.size:
        yield np.isnan(flat(result))
    if reference.is_finite:
        return
    inputs = zip(reference.case.inputs, reference.tensors, strict=True)
    own = next(flat(value) for (label, _), value in inputs if grad_name(label) == tensor.name)
    yield ~np.isfinite(own) if elementwise else np.isnan(own)
    for far in () if unary else (1e30, -3e30):
        moved = tensor.varied(("stand-ins", far), lambda _, x: x.nan_to_num(far, abs(far), -abs(far)))  # noqa: B023
        if moved is None:
            yield np.ones(expected.size, dtype=bool)
        else:
            yield ~(np.isfinite(expected) & (np.abs(moved - expected) <= 1e-9 * np.abs(expected)))


def no_second_derivative(tensor: Acceptance) -> Iterator[Array]:
    """A second-order gradient that jumps when the inputs move by a hair: at a kink, a tie or a pole."""
    for by in (_HAIR, -_HAIR) if tensor.name.startswith(SECOND_ORDER) else ():
        noise = Noise(0, alike=False)
        moved = tensor.varied(("hair", by), lambda _, x: noise.scaled(x, by))  # noqa: B023
        if moved is not None:
            yield np.abs(moved - tensor.expected) > _JUMP * (1 + np.abs(tensor.expected))
