"""Noise for a user's function of several steps, of which a kernel may fuse some and store the others."""

from __future__ import annotations

import weakref
from collections.abc import Container
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opcheck.oracle.noise import Noise, Rounding
from opcheck.oracle.precision import HALVES, standard
from opcheck.oracle.primitives import PRODUCTS, Args, Kwargs, each, is_float, name_of_step

#: The errors are so many times rounding's own, and the radius so many times smaller a multiple. That is the
#: same where the function is smooth, and crosses each kink that rounding can.
GAIN = 3
_OFFSETS = 1 << 12


class _PooledNoise(Noise):
    """Each tensor gets a window of one long draw, since drawing would take longer than the function."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed, alike=False)
        self._numbers = np.empty(0)

    def like(self, tensor: Tensor) -> Tensor:
        if len(self._numbers) < (size := tensor.numel()) + _OFFSETS:
            self._numbers = self._random.uniform(-GAIN, GAIN, size + _OFFSETS)
        start = self._random.integers(_OFFSETS)
        return torch.from_numpy(np.reshape(self._numbers[start : start + size], tuple(tensor.shape)))

    def scaled(self, tensor: Tensor, by: float) -> Tensor:
        return torch.addcmul(tensor, tensor, self.like(tensor), value=by)


class StepRounding(Rounding):
    """Every step that a 16-bit tensor reaches rounds to `dtype`, whatever the function itself casts to.

    So a kernel may be as coarse as eager torch. Tables that no such tensor reaches stay in float32 until they
    meet one, or the angles of a rotary embedding would excuse anything.
    """

    def __init__(self, seed: int, dtype: torch.dtype, products: str | None = None) -> None:
        super().__init__(_PooledNoise(seed), dtype, stored=(), only_sums=False, products=products)
        self._reached = weakref.WeakSet[Any]()
        self._is_reached = False

    def reach(self, tensor: Tensor) -> Tensor:
        self._reached.add(tensor.untyped_storage())
        return tensor

    def reach_among(self, positions: Container[int], position: int, tensor: Tensor) -> Tensor:
        return self.reach(tensor) if position in positions else tensor

    def __torch_dispatch__(self, func: Any, types: Any, args: Args = (), kwargs: Any = None) -> Any:
        if self.depth or func.is_view or self._dtype not in HALVES:
            return super().__torch_dispatch__(func, types, args, kwargs)
        operands = (item for arg in args for item in (arg if isinstance(arg, (list, tuple)) else [arg]))
        self._is_reached = any(map(self._has_reached, filter(is_float, operands)))
        result = super().__torch_dispatch__(func, types, args, kwargs)
        return each(self.reach, result) if self._is_reached else result

    def step(self, func: Any, args: Args, kwargs: Kwargs) -> Any:
        name = name_of_step(func)
        if self.depth or not self._is_reached or name in PRODUCTS:
            return super().step(func, args, kwargs)
        args = [self._store(arg) if is_float(arg) and not self._has_reached(arg) else arg for arg in args]
        return each(self._store, super().step(func, args, kwargs))

    def _has_reached(self, tensor: Tensor) -> bool:
        return tensor.dtype in HALVES or tensor.untyped_storage() in self._reached

    def _store(self, value: Any) -> Any:
        if not self._is_reached or not is_float(value) or value.is_complex():
            return value
        precision = standard(self._dtype)
        size = value.abs()
        if self._dtype == torch.float16:
            size.clamp_(min=precision.tiny)
        size.masked_fill_(value.to(self._dtype) == value, 0.0)
        return torch.addcmul(value, size, self._noise.like(value), value=precision.eps / 2)
