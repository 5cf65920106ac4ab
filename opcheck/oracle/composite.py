"""Noise for a user's function of several steps, of which a kernel may fuse some and store the others."""

from __future__ import annotations

import math
import weakref
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opcheck.oracle.acceptance import Acceptance
from opcheck.oracle.arrays import Array, flat, magnitude
from opcheck.oracle.evaluate import Slots
from opcheck.oracle.noise import Noise, Rounding
from opcheck.oracle.precision import HALVES, inexact, standard
from opcheck.oracle.primitives import (
    PRODUCTS,
    Args,
    Kwargs,
    Primitives,
    each,
    is_float,
    name_of_step,
    terms_in,
)

#: The errors are so many times rounding's own, and the radius so many times smaller a multiple. That is the
#: same where the function is smooth, and crosses each kink that rounding can.
GAIN = 3
_OFFSETS = 1 << 12
#: With fewer, one element in some millions would have been moved too little in all of them.
_RUNS = 32
#: Above so many input elements there is time for fewer, and a wider margin makes up for it.
_LARGE, _FEWER_RUNS, _MARGIN = 1 << 19, 12, 1.5
_ORDERING = ("topk", "sort")
#: The fewest terms of a gradient's sum in one chunk, and the most chunks over a batch and along a row.
_CHUNK, _MOST_CHUNKS, _FEW_CHUNKS = 4, 512, 16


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
        if self.depth:
            return super().__torch_dispatch__(func, types, args, kwargs)
        operands = (item for arg in args for item in (arg if isinstance(arg, (list, tuple)) else [arg]))
        self._is_reached = self._dtype in HALVES and any(map(self._has_reached, filter(is_float, operands)))
        if name_of_step(func) in _ORDERING and is_float(args[0]) and not (kwargs or {}).get("stable"):
            # Equal numbers may come in any order.
            args = (args[0] * (1 + 1e-13 * self._noise.like(args[0])), *args[1:])
        result = super().__torch_dispatch__(func, types, args, kwargs)
        return each(self.reach, result) if self._is_reached else result

    def step(self, func: Any, args: Args, kwargs: Kwargs) -> Any:
        name = name_of_step(func)
        if name == "_softmax" and not self.depth and self._terms.numel() == args[0].numel():
            # The scores come from a batched product, so a kernel may be flash attention.
            return self._store(
                self._as_flash_attention("_safe_softmax", args, super().step(func, args, kwargs))
            )
        if self.depth or not self._is_reached or name in PRODUCTS:
            return super().step(func, args, kwargs)
        args = [self._store(arg) if is_float(arg) and not self._has_reached(arg) else arg for arg in args]
        return each(self._store, super().step(func, args, kwargs))

    def sum(self, name: str, total: Tensor, size: Tensor, operands: list[Tensor]) -> Tensor:
        """A kernel that works in chunks leaves it to autograd to add up their gradients, in 16 bits."""
        total = super().sum(name, total, size, operands)
        if torch.is_grad_enabled() or not self._is_reached or total.is_complex():
            return total
        terms = max(terms_in(name, total, operands), 1)
        over_batch = operands[0].stride()[-1:] != (1,) if name in PRODUCTS else total.shape[-1:] != (1,)
        chunks = min(terms // _CHUNK, _MOST_CHUNKS if over_batch else _FEW_CHUNKS)
        so_far = total.abs().nan_to_num_(0, 0).add_(size, alpha=terms**-0.5)
        by = standard(self._dtype).eps / 4 * math.sqrt(chunks)
        return torch.addcmul(total, so_far, self._noise.like(total), value=by)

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


@dataclass
class _Scatter:
    """How far each element of a case's tensors has moved at most, in the runs so far."""

    quiet: Slots
    runs: int = 0
    largest: dict[str, Array] = field(default_factory=dict)


def scatter(tensor: Acceptance) -> Iterator[Array]:
    """How far rounding moves each element: the largest of ever more runs, which a case's tensors share."""
    dtype, reference = tensor.dtype, tensor.reference
    if not inexact(dtype):
        kinds = (*(kind for _, kind in tensor.context.torch_cpu.steps), *(t.dtype for t in reference.tensors))
        dtype = max(filter(inexact, kinds), key=lambda kind: standard(kind).eps, default=torch.float32)
    key, contract = ("scatter", dtype), reference.case.contract
    if key not in reference.learnt:
        # Where a decomposition disagrees with the kernel, that is no rounding, and must give no room.
        reference.learnt[key] = _Scatter(reference.varied("decomposed", mode=Primitives()))
    found, sources = reference.learnt[key], reference.tensors
    # Under autocast no input is in 16 bits, and any may be cast.
    narrow = [at for at, source in enumerate(sources) if source.dtype in HALVES] or range(len(sources))
    runs, margin = (_FEWER_RUNS, _MARGIN) if reference.case.numel > _LARGE else (_RUNS, 1.0)
    while found.quiet:
        if tensor.name in found.largest:
            yield found.largest[tensor.name] * (margin / GAIN)
        if found.runs == runs:
            return
        mode, found.runs = (
            StepRounding(found.runs, dtype, contract.products if contract else None),
            found.runs + 1,
        )
        moved = reference.varied(None, partial(mode.reach_among, narrow), mode)
        for name, quiet in found.quiet.items():
            if name in moved and moved[name].shape == quiet.shape:
                distance = magnitude(flat(moved[name]) * 1.0 - flat(quiet))
                found.largest[name] = np.maximum(found.largest.get(name, 0.0), distance)
