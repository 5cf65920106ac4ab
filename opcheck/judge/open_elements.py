"""Elements that have no single right answer, and so cannot be wrong."""

from __future__ import annotations

import math
from functools import cached_property
from itertools import permutations

import numpy as np
import torch

from opcheck.judge.arrays import Array, all_finite, flat, magnitude
from opcheck.judge.evaluate import Slots, evaluate_wide, is_grad, widened
from opcheck.judge.pointwise import Pointwise
from opcheck.judge.precision import FLOAT32_MAX, inexact, standard
from opcheck.judge.reference import Reference
from opcheck.judge.twins import attempt

#: Beyond these, the square of a number leaves float32's range.
_HUGE, _TINY = 1e18, 1e-18


def _extreme(values: Array) -> Array:
    size = np.abs(values)
    return ((size > _HUGE) & (size < np.inf)) | ((size < _TINY) & (size > 0))


def _order_decides(points: Pointwise, got: Array, ref: Array) -> Array:
    """Where three or more operands can be combined in an order that overflows, and in one that does not.

    `x + alpha * y` is finite only if it is fused, and `value * a / b` depends on where the brackets go.
    """
    given = (*points.case.args, *points.case.kwargs.values())
    floats = [tensor for tensor in points.tensors if tensor.is_floating_point()]
    operands = [np.abs(flat(tensor)) for tensor in floats]
    operands += [np.abs([float(arg)]) for arg in given if type(arg) in (int, float) and arg not in (0, 1)]
    mask = np.zeros(got.size, dtype=bool)
    if len(floats) > 1 and len(operands) > 2:
        limit = standard(torch.promote_types(floats[0].dtype, torch.float32)).max
        for a, b in permutations(operands, 2):
            mask |= (a * b > limit) | ((a / b > limit) & (b > 0))
    return mask & ~np.isfinite(got) & ~(np.isinf(got) & np.isinf(ref))


class OpenElements:
    def __init__(self, reference: Reference) -> None:
        self._reference = reference

    def among(self, name: str, index: Array, got: Array, ref: Array) -> Array:
        reference = self._reference
        mask = (
            reference.unknown[name][index] if name in reference.unknown else np.zeros(index.size, dtype=bool)
        )
        if is_grad(name):
            # At a pole the sign follows that of a zero, which counts only in exact operators.
            mask = mask | self._no_derivative(name, index, ref) | (np.isinf(got) & np.isinf(ref))
        elif not reference.case.traits.elementwise and not np.isfinite(ref).all() and name in self._untouched:
            mask = mask | (self._untouched[name][index] & ~np.isfinite(ref))
        if (points := reference.aligned(name)) is not None:
            mask = mask | _order_decides(points.select(index), got, ref)
        traits, expected = reference.case.traits, reference.expected[name]
        if traits.accumulates and name in self._absolute_sums:
            total = np.abs(flat(self._absolute_sums[name]))[index]
        elif traits.elementwise and not is_grad(name) and not reference.aligned(name):
            total = magnitude(ref)
        else:
            return mask
        # A mean divides only after it has summed.
        terms = max(1, max(tensor.numel() for tensor in reference.tensors) // math.prod(expected.shape))
        wide = expected.dtype in (torch.float64, torch.complex128)
        return mask | (total * terms >= (standard(torch.float64).max if wide else FLOAT32_MAX))

    def extreme_inputs(self, name: str, index: Array) -> Array:
        """Where a float32 intermediate may overflow or vanish, with a result that depends on the formula."""
        points = self._reference.aligned(name)
        mask = np.zeros(index.size, dtype=bool)
        for tensor in points.select(index).tensors if points else self._reference.tensors:
            if inexact(tensor.dtype):
                extreme = _extreme(flat(tensor))
                mask |= extreme if points else extreme.any()
        return mask

    def _no_derivative(self, name: str, index: Array, ref: Array) -> Array:
        """Gradients at non-finite inputs or results, and those that torch itself gives as NaN."""
        reference, points = self._reference, self._reference.pointwise
        undefined = np.isnan(ref)
        if points is None:
            return undefined | self._anything_non_finite
        if reference.aligned(name):
            chosen = points.select(index)
            undefined |= self._factor_overflows(chosen, name, ref)
            if points.reduction is not None:
                return undefined | ~chosen.finite()
            if reference.values:
                results = {output: flat(reference.values[output])[index] for output in reference.outputs}
            else:
                results = {output: flat(values) for output, values in chosen.reference().items()}
            return undefined | ~chosen.finite() | self._overflows(results)
        bad = ~points.finite()
        if points.reduction is None:
            bad |= self._overflows({output: flat(reference.values[output]) for output in reference.outputs})
        summed = torch.from_numpy(bad).view(points.shape).long().sum_to_size(reference.expected[name].shape)
        return undefined | (flat(summed)[index] > 0)

    def _factor_overflows(self, points: Pointwise, name: str, ref: Array) -> Array:
        """Where the moment at which the cotangent is multiplied in decides between a number and infinity."""
        limit = standard(self._reference.expected[name].dtype).max
        seed = np.abs(flat(next(c for c in points.cotangents or () if c is not None)))
        mask = (np.abs(ref) > limit * seed) & (np.abs(ref) <= limit)
        for tensor in (*points.tensors, *evaluate_wide(points.case, widened(points.tensors), None).values()):
            mask |= np.abs(flat(tensor)) * seed > limit
        return mask

    def _overflows(self, results: dict[str, Array]) -> Array:
        """Over outputs of one size: where any is NaN, or beyond its dtype."""
        masks = [
            ~(np.abs(results[name]) <= standard(self._reference.expected[name].dtype).max)
            for name in self._reference.outputs
            if name in results and inexact(self._reference.expected[name].dtype)
        ]
        return np.asarray(np.logical_or.reduce(masks))

    @cached_property
    def _anything_non_finite(self) -> bool:
        reference = self._reference
        # An attention mask holds -inf in everyday use, so an input without a gradient does not count.
        inputs = [
            t for (_, spec), t in zip(reference.case.inputs, reference.tensors, strict=True) if spec.grad
        ]
        return any(not all_finite(tensor) for tensor in inputs) or any(
            self._overflows({name: flat(reference.values[name])}).any() for name in reference.outputs
        )

    @cached_property
    def _untouched(self) -> dict[str, Array]:
        """Outputs that no non-finite input bears on, such as those from which a mask hides it.

        torch may still give NaN there, by multiplying it with zero. A kernel that skips it is right too.
        """
        reference, random = self._reference, np.random.Generator(np.random.PCG64(0))

        def with_stand_ins(sign: int) -> Slots:
            tensors = reference.wide_inputs()
            for tensor in tensors:
                if tensor.is_floating_point() and (odd := ~tensor.isfinite()).any():
                    reach = max(float(tensor.nan_to_num(0.0, 0.0, 0.0).abs().max()), 1.0)
                    tensor[odd] = torch.from_numpy(sign * reach * random.uniform(1, 2, int(odd.sum())))
            return attempt(lambda: reference.again(tensors, None))

        if reference.finite_inputs:
            return {}
        high, low = with_stand_ins(1), with_stand_ins(-1)
        return {
            name: (flat(high[name]) == flat(low[name])) & (flat(high[name]) != 0)
            for name in reference.outputs
            if name in high
            and name in low
            and high[name].shape == low[name].shape == reference.expected[name].shape
        }

    @cached_property
    def _absolute_sums(self) -> Slots:
        """The operator on the inputs' magnitudes: what an accumulator may meet in the worst order."""
        reference = self._reference

        def size(tensor: torch.Tensor) -> torch.Tensor:
            if not inexact(tensor.dtype):
                return tensor
            return torch.from_numpy(magnitude(flat(tensor))).view(tensor.shape).to(tensor.dtype)

        cotangents = reference.cotangents and [c if c is None else size(c) for c in reference.cotangents]
        slots = attempt(lambda: reference.again([size(t) for t in reference.wide_inputs()], cotangents))
        return {name: sums for name, sums in slots.items() if sums.shape == reference.expected[name].shape}
