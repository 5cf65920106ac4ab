"""Rules that add a value where NaN and infinities come and go with the order of evaluation."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opcheck.oracle.acceptance import Acceptance
from opcheck.oracle.arrays import Array, equal, flat
from opcheck.oracle.evaluate import grad_name, is_grad
from opcheck.oracle.precision import computed_in, standard
from opcheck.oracle.primitives import Args, Kwargs, Primitives, name_of_step
from opcheck.oracle.reference import Pointwise

#: What a fused multiply-add may form on its way, by where the brackets go.
_PARTIAL_PRODUCTS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda x, a, alpha=1: (alpha * a,),
    "sub": lambda x, a, alpha=1: (alpha * a,),
    "addcmul": lambda x, a, b, value=1: (value * a, value * b, a * b, value * a * b),
    "addcdiv": lambda x, a, b, value=1: (value * a, a / b, value * a / b),
}


class _Overflowing(Primitives):
    """Gives NaN wherever finite terms can overflow in some order."""

    def __init__(self, largest: float) -> None:
        super().__init__()
        self._largest = largest

    def sum(self, name: str, total: Tensor, size: Tensor, operands: list[Tensor]) -> Tensor:
        return total.where(size < self._largest, torch.nan)

    def step(self, func: Any, args: Args, kwargs: Kwargs) -> Any:
        result = super().step(func, args, kwargs)
        products = _PARTIAL_PRODUCTS.get(name_of_step(func))
        for part in products(*args, **kwargs) if products and not self.depth and kwargs else ():
            size = torch.as_tensor(part).abs()
            result = result.where(~(size > self._largest) | size.isinf(), torch.nan)
        return result


def overflow(tensor: Acceptance) -> Iterator[Array]:
    """Any non-finite value, where a sum or product of finite terms overflows in some order."""
    if tensor.is_exact:
        return
    largest = computed_in(tensor.dtype).max
    values = tensor.varied(("overflow", largest), mode=_Overflowing(largest))
    if values is not None:
        yield from _any_non_finite(tensor, np.isnan(values) & ~np.isnan(tensor.plain))
    weighted = tensor.is_separate and len(tensor.reference.tensors) > 2
    if (tensor.is_grad or weighted) and not tensor.reference.case.traits.steps:
        # A weight or cotangent above 1 may meet a number at the top of the range before one below 1 does.
        values = tensor.varied(("top", largest), lambda _, x: x.where(x.abs() < largest / 16, x / 2))
        if values is not None:
            yield from _any_non_finite(tensor, ~equal(values, tensor.plain))
    if tensor.is_grad and tensor.is_separate:
        # The cotangent may be multiplied in first or last.
        largest, reference = standard(tensor.slot.dtype).max, tensor.reference
        seed = np.abs(flat(next(c for c in reference.cotangents or () if c is not None)))
        mask = (np.abs(tensor.expected) > largest * seed) & np.isfinite(tensor.expected)
        for factor in (*reference.tensors, *(v for name, v in reference.values.items() if not is_grad(name))):
            mask |= (np.abs(flat(factor)) * seed > largest) & np.isfinite(flat(factor))
        yield from _any_non_finite(tensor, mask)


def singular_gradient(tensor: Acceptance) -> Iterator[Array]:
    """Any non-finite gradient where finite inputs give no finite result, and either infinity at a pole."""
    if tensor.is_grad:
        yield np.where(np.isinf(tensor.expected), -tensor.expected, tensor.expected)
        yield from _any_non_finite(tensor, result_is_non_finite(tensor))


def limit(tensor: Acceptance) -> Iterator[Array]:
    """The limit at an infinite input, where float64 gives NaN, if it is the same along every path.

    So a loss may be infinite at a logit of -inf, but inf - inf and 0 * inf stay NaN.
    """
    traits, is_real = tensor.reference.case.traits, tensor.expected.dtype.kind == "f"
    if tensor.reference.is_finite or not traits.elementwise or traits.steps or not is_real:
        return

    def approached(path: int) -> Array | None:
        def move(position: int, x: Tensor) -> Tensor:
            far = 1e40 * (1 + path) * (1e10 if position % 3 == path else 1)
            return x.nan_to_num(torch.nan, far, -far).where(x != 0, (-1) ** path * 1e-10)

        return tensor.varied(("limit", path), move)

    paths = [values for values in map(approached, range(4)) if values is not None]
    if len(paths) == 4:
        low, high = np.min(paths, axis=0), np.max(paths, axis=0)
        found = np.where(low > 1e25, np.inf, np.where(high < -1e25, -np.inf, np.nan))
        found = np.where(high - low <= 1e-9 * np.abs(low) + 1e-39, low, found)
        yield np.where(np.isnan(tensor.expected), found, tensor.expected)


def masked_nan(tensor: Acceptance) -> Iterator[Array]:
    """The finite value, where torch spreads a NaN only by multiplying it with the zero of a mask or padding.

    A zero in the data does not count, so zeros are replaced while finding what the non-finite inputs reach.
    """
    if tensor.reference.is_finite or tensor.reference.case.traits.elementwise or tensor.is_exact:
        return

    def standing_in(number: float, zero: float) -> Array | None:
        def change(position: int, x: Tensor) -> Tensor:
            finite = x.where(x.isfinite(), 0)
            reach = max(float(finite.abs().max()), 1.0) if x.numel() else 1.0
            return x.where(x != 0, zero).where(x.isfinite(), number * reach * (1 + position))

        return tensor.varied(("masked", number, zero), change)

    high, low, small, values = (standing_in(*pair) for pair in ((2, 1), (-3, 1), (1e-30, 1), (2, 0)))
    if high is not None and low is not None and small is not None and values is not None:
        unreached = equal(high, low) & equal(high, small)
        yield np.where(unreached & ~np.isfinite(tensor.expected), values, tensor.expected)


def zero_padding(tensor: Acceptance) -> Iterator[Array]:
    """NaN all over a channel of a convolution that a non-finite weight touches.

    A kernel may pad and interleave its input with real zeros. For the weight's gradient the two change roles.
    """
    reference = tensor.reference
    if reference.is_finite or not any(step == "convolution" for step, _ in tensor.context.torch_cpu.steps):
        return
    if len(reference.tensors) < 2 or len(tensor.slot.shape) < reference.tensors[1].dim() - 1:
        return
    operand = 0 if tensor.name == grad_name(reference.case.inputs[1][0]) else 1
    values = tensor.varied(("padding", operand), lambda at, x: x if at == operand else x.nan_to_num(0, 0, 0))
    if values is not None:
        spatial = tuple(range(2 - reference.tensors[1].dim(), 0))
        touched = (~np.isfinite(values)).reshape(tensor.slot.shape).any(spatial, keepdims=True)
        yield np.where(np.broadcast_to(touched, tensor.slot.shape).ravel(), np.nan, tensor.expected)


def result_is_non_finite(gradient: Acceptance) -> Array:
    """The elements of an elementwise gradient whose finite inputs give NaN, or overflow the dtype."""
    points = gradient.reference if isinstance(gradient.reference, Pointwise) else gradient.context.pointwise()
    if points is None:
        return np.zeros(gradient.expected.size, dtype=bool)
    results = gradient.reference.values if points.reduction is None else points.values
    mask = np.zeros(points.size, dtype=bool)
    for name, slot in gradient.context.slots.items():
        if not is_grad(name):
            mask |= ~(np.abs(flat(results[name])) <= standard(slot.dtype).max)
    mask &= points.finite()
    return mask if gradient.is_separate else flat(points.summed(mask * 1.0, gradient.slot.shape)) > 0


def _any_non_finite(tensor: Acceptance, where: Array) -> Iterator[Array]:
    for value in (np.inf, -np.inf, np.nan) if where.any() else ():
        yield np.where(where, value, tensor.expected)
