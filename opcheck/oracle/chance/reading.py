"""Where in a call's results each random number shows, so that a backend's own can be read back.

An element shows a number if it is `base + slope * number`, and no other number reaches it. That is found by
trying the reference, so it holds for any operator. Invariant: it depends on the inputs alone, so the numbers
that are read are a fair sample.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from opcheck.errors import CannotJudge
from opcheck.oracle.arrays import Array, equal, flat, magnitude
from opcheck.oracle.chance.laws import LAWS
from opcheck.oracle.chance.replay import find_draw, results_given
from opcheck.oracle.evaluate import Slots, is_composite, is_grad
from opcheck.oracle.oracle import Oracle
from opcheck.oracle.precision import inexact, standard

#: A slope is at least so many times the dtype's floor, or the element would be lost in underflow. Any
#: digit tells a mask.
_ABOVE_FLOOR, _MASK_ABOVE_FLOOR = 2.0**14, 2.0**6
#: A kept element differs from a dropped one by at least so many times `rtol`.
_APART = 4


class _Shown(NamedTuple):
    """Elements of one tensor, and the numbers that they show."""

    name: str
    elements: Array | slice
    numbers: Array | slice
    base: Array | float = 0.0
    slope: Array | float = 1.0


class Reading(NamedTuple):
    #: In the draw's row-major order. Zero where they are not `known`.
    values: Array
    known: Array
    #: Whether each is precise enough to compute other elements from.
    precise: Array
    #: The largest relative distance of an element from what its number would make it.
    misfit: float


class Reader:
    """Raises `CannotJudge` if no number can be read."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle, self._random = oracle, np.random.Generator(np.random.PCG64(0))
        draw, own = find_draw(oracle.reference)
        self.shape, self.size = tuple(draw.result.shape), draw.result.numel()
        dtypes = [slot.dtype for slot in oracle.slots.values()] + [t.dtype for t in oracle.reference.tensors]
        coarsest = max(filter(inexact, (torch.float32, *dtypes)), key=lambda dtype: standard(dtype).eps)
        self._precision = standard(coarsest)
        self.law = LAWS[draw.name](draw.arguments, self.shape, self._precision)
        drawn, is_own = flat(draw.result), is_composite(oracle.case)
        whole = next((name for name in oracle.outputs if self._is_draw(name, flat(own[name]), drawn)), None)
        #: Whether the numbers are an output of torch's own operator, as they were drawn.
        self.is_plain = bool(whole) and not is_own
        self._is_whole = bool(whole)
        self._shown = [_Shown(whole, slice(None), slice(None))] if whole else list(self._scaled())
        if not self._shown:
            raise CannotJudge("no element of the result shows one random number alone")
        # rrelu's result is not its draw.
        if (
            is_own
            and draw.name != "rrelu_with_noise"
            and not _alike(own, results_given(oracle.reference, drawn))
        ):
            raise CannotJudge("the reference gives other results when its draw is repeated")

    def read(self, got: Slots) -> Reading:
        values, misfit = np.zeros(self.size), 0.0
        known, precise = np.zeros(self.size, dtype=bool), np.zeros(self.size, dtype=bool)
        for name, elements, numbers, base, slope in self._shown:
            if name not in got:
                continue
            shown = flat(got[name])[elements]
            found = ratio = (shown - base) / slope
            if self.law.is_mask and not self._is_whole:
                found = (ratio > 0.5) | ((base == 0) & (shown != 0))
                misfit = max(misfit, float(np.nan_to_num(np.abs(ratio - found), nan=np.inf).max()))
            values[numbers], known[numbers] = found, True
            precise[numbers] = self.law.is_mask or self._is_whole or np.abs(shown) >= self._precision.tiny
        return Reading(values, known, precise, misfit)

    def reached(self, reading: Reading) -> dict[str, Array]:
        """By tensor, the elements that depend on a number that is not known precisely."""
        if reading.precise.all():
            return {}
        tries = (reading.values, *self.law.ends, self._between())
        first, *others = (self._results(np.where(reading.precise, reading.values, each)) for each in tries)
        return {name: np.any([other[name] != first[name] for other in others], 0) for name in first}

    def _results(self, draw: Array | float) -> dict[str, Array]:
        slots = results_given(self._oracle.reference, np.broadcast_to(draw, self.size).astype(np.float64))
        owed = self._oracle.slots
        if any(name not in slots or slots[name].shape != slot.shape for name, slot in owed.items()):
            raise CannotJudge("the shape of the result depends on the random numbers")
        return {name: flat(slots[name]) for name in owed}

    def _between(self) -> Array:
        low, high = self.law.ends
        return low + (high - low) * self._random.random(self.size)

    def _is_draw(self, name: str, output: Array, drawn: Array) -> bool:
        """One draw may equal an output by chance. A mask in floating point may have been scaled by 1."""
        if not np.array_equal(output, drawn) or (
            self.law.is_mask and inexact(self._oracle.slots[name].dtype)
        ):
            return False
        return all(bool((self._results(end)[name] == end).all()) for end in self.law.ends)

    def _scaled(self) -> Iterator[_Shown]:
        """Outputs come first. A mask may show in a gradient alone, as where the input is zero."""
        if not self.law.is_scaled:
            return
        zeros, ones, counted = self._results(0.0), self._results(1.0), self._results(np.arange(self.size))
        draws = [self._between(), *(() if self.law.is_mask else self.law.ends)]
        tries = [(np.broadcast_to(draw, self.size), self._results(draw)) for draw in draws]
        unread = np.ones(self.size, dtype=bool)
        for name, slot in self._oracle.slots.items():
            if not unread.any() or not slot.dtype.is_floating_point or not inexact(slot.dtype):
                continue
            if is_grad(name) and not self.law.is_mask:
                continue
            base, slope = zeros[name], ones[name] - zeros[name]
            owner = np.nan_to_num((counted[name] - base) / slope).round().clip(0, self.size - 1).astype(int)
            fit = self._legible(base, slope) & unread[owner]
            for draw, results in tries:
                term = slope * draw[owner]
                fit &= np.abs(results[name] - base - term) <= 1e-9 * (np.abs(base) + np.abs(term))
            # One element for each number is enough. The comparison holds the others to it.
            chosen = np.full(self.size, -1)
            chosen[owner[fit]] = np.flatnonzero(fit)
            if (numbers := np.flatnonzero(chosen >= 0)).size:
                unread[numbers], elements = False, chosen[numbers]
                yield _Shown(name, elements, numbers, base[elements], slope[elements])

    def _legible(self, base: Array, slope: Array) -> Array:
        precision, size = self._precision, np.abs(slope)
        largest = np.abs(base) + size * max(np.abs(end).max() for end in self.law.ends)
        least = (_MASK_ABOVE_FLOOR if self.law.is_mask else _ABOVE_FLOOR) * precision.floor
        fits = (size >= least) & (largest < precision.max / 2)
        if is_composite(self._oracle.case):
            # What is left of terms that cancel has the error of a typical element.
            fits &= size >= _APART * precision.rtol * magnitude(largest).mean()
        return fits & (size >= _APART * precision.rtol * np.abs(base) if self.law.is_mask else base == 0)


def is_readable(oracle: Oracle) -> bool:
    try:
        with np.errstate(all="ignore"):
            Reader(oracle)
    except CannotJudge:
        return False
    return True


def _alike(first: Slots, second: Slots) -> bool:
    return all(name in second and equal(flat(first[name]), flat(second[name])).all() for name in first)
