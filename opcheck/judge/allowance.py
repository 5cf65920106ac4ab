"""The terms of the bound that cost extra runs: `spread`, `baseline`, and the limit of ordinary rounding.

Invariant: only ordinary rounding in torch's CPU kernel widens the bound. An error of torch's that is
non-finite, or above `Room.ordinary`, is a defect: it can excuse the same answer, and nothing else.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from opcheck.judge.arrays import Array, basic_bound, distance, flat, magnitude, take, ulp
from opcheck.judge.evaluate import Slots, evaluate, evaluate_wide, is_grad
from opcheck.judge.meaning import wide_inputs
from opcheck.judge.pointwise import Pointwise
from opcheck.judge.precision import BASELINE_FACTOR, HALVES, SPREAD_FACTOR, Precision, inexact, standard
from opcheck.judge.reference import Reference
from opcheck.judge.shaking import TRIES, Shaker, shaken_results, spreads
from opcheck.judge.twins import Twins, attempt, in_float32

_NEIGHBOURS = 24
_NEARBY = 2.0**-5
#: An elementwise spread may be at most this share of the nearby results, or zeros would pass for sin(1e6).
_SPREAD_CAP = 2.0**-12
#: Elements of this many ranks further up in size still lend their baseline error.
_POOL = 32
#: Sums longer than the square of this are expected to be blocked, and get no further room.
_LONGEST_ROOT = 128
_EXACT_CANCELLATION = 8
_REDRAWN_UP_TO = 1 << 20


class Room(NamedTuple):
    #: The spread term, as it is added to the bound.
    spread: Array
    #: The largest error that still counts as rounding.
    ordinary: Array
    #: The part of it that comes from rounding the inputs, or values like them, to the dtype.
    conditioning: Array


def _shake_of(reference: Reference) -> float:
    dtypes = [
        *(tensor.dtype for tensor in reference.tensors),
        *(e.dtype for e in reference.expected.values()),
    ]
    return max((standard(dtype).shake for dtype in dtypes if inexact(dtype)), default=0.0)


def _coarsest(reference: Reference, precision: Precision) -> Precision:
    """A float32 gradient that passed through a half-precision output carries that output's rounding."""
    others = (standard(e.dtype) for e in reference.expected.values() if inexact(e.dtype))
    return max((precision, *others), key=lambda p: p.eps)


def natural_scale(name: str, beside: list[Array]) -> Array | float:
    """What an elementwise result is computed from: a gradient from its cotangent, an output from inputs.

    A result that cancels to nothing, as in gelu's tail, keeps errors of this size.
    """
    scale: Array | float = 0.0
    for values in beside:
        scale = np.maximum(scale, magnitude(values * 1.0))
    return scale if is_grad(name) else np.minimum(scale, 1.0)


def _ordinary_only(error: Array, limit: Array) -> Array:
    return np.where(error <= limit, error, 0.0)


class Elements:
    """The allowance for some elements of an elementwise case, from those elements and their neighbours."""

    def __init__(
        self, reference: Reference, twins: Twins, points: Pointwise, name: str, index: Array
    ) -> None:
        self._reference, self._twins, self._name, self._index = reference, twins, name, index
        self._points = points.select(index)

    def room(self, ref: Array, precision: Precision) -> Room:
        points, name = self._points, self._name
        coarse = _coarsest(self._reference, precision)
        ordinary = coarse.defect * np.maximum(magnitude(ref), self._natural) + 4 * precision.floor
        if points.case.traits.steps:
            return Room(np.zeros(ref.size), ordinary, np.zeros(ref.size))
        shake = _shake_of(self._reference)
        results = shaken_results(
            lambda tensors, cotangents: evaluate_wide(points.case, tensors, cotangents),
            lambda: wide_inputs(points.case, points.tensors),
            points.cotangents,
            shake,
        )
        spread = spreads(results, {name: points.reference()[name]})[name]
        nearby = np.maximum(magnitude(ref), magnitude(self._nearby_reference).max(axis=0))
        term = np.minimum(SPREAD_FACTOR * spread, _SPREAD_CAP * nearby)
        conditioning = spread * max(4 * coarse.eps / shake, SPREAD_FACTOR)
        own_dtype = np.minimum(conditioning, nearby / 8) if coarse.eps > shake else 0.0
        return Room(term, ordinary + term + own_dtype, conditioning)

    def baselines(self, ref: Array, precision: Precision, room: Room) -> Iterator[Array]:
        """Ever more thorough estimates of torch's error; the caller stops when one is enough."""
        for answer in self._twins.answers(self._name):
            yield _ordinary_only(distance(take(answer, self._index), ref, precision), room.ordinary)
        if self._points.case.traits.steps:
            return
        near, truth = self._nearby, self._nearby_reference
        variants = [lambda: [t.clone() for t in near.tensors], lambda: [_strided(t) for t in near.tensors]]
        if any(tensor.dtype in HALVES for tensor in near.tensors):
            variants.append(lambda: in_float32(near.tensors))
        for tensors in variants:
            slots = attempt(lambda: evaluate(near.case, tensors(), near.cotangents))  # noqa: B023
            if self._name in slots:
                own = standard(slots[self._name].dtype)
                error = distance(flat(slots[self._name]), truth.reshape(-1), own)
                # A neighbour's result may be far larger, so its last-place rounding says nothing here.
                error[error <= basic_bound(truth.reshape(-1), own)] = 0.0
                error = _ordinary_only(error.reshape(truth.shape), room.ordinary).max(axis=0)
                # What is left comes from cancellation, as in 1 - tanh(x)**2. It magnifies the last
                # places of an intermediate, which another library may get a few units further off.
                intermediate = min(own.rtol, standard(torch.float32).rtol) * self._natural
                yield np.maximum(error, np.minimum(4 * error, intermediate / BASELINE_FACTOR))

    @cached_property
    def _natural(self) -> Array | float:
        points = self._points
        beside = points.cotangents or () if is_grad(self._name) else points.tensors
        return natural_scale(self._name, [flat(tensor) for tensor in beside if tensor is not None])

    @cached_property
    def _nearby(self) -> Pointwise:
        points, shaker = self._points, Shaker()
        many = points.select(np.tile(np.arange(points.size), _NEIGHBOURS))

        def moved(tensor: Tensor) -> Tensor:
            if tensor.shape != many.shape or not inexact(tensor.dtype):
                return tensor
            wide = tensor.to(torch.promote_types(tensor.dtype, torch.float64), copy=True)
            return shaker.shake(wide, _NEARBY, inward=True).to(tensor.dtype)

        return Pointwise(many.case, [moved(t) for t in many.tensors], many.cotangents, many.shape)

    @cached_property
    def _nearby_reference(self) -> Array:
        slots = attempt(self._nearby.reference)
        values = flat(slots[self._name]) if slots else np.full(self._nearby.size, np.nan)
        return values.reshape(_NEIGHBOURS, -1)


def _strided(tensor: Tensor) -> Tensor:
    """A copy that torch's kernels walk one element at a time, which rounds unlike their vector path."""
    return torch.stack((tensor, tensor), dim=-1)[..., 0]


class Whole:
    """The allowance where elements mix. It is computed for whole tensors, once for a case."""

    def __init__(self, reference: Reference, twins: Twins) -> None:
        self._reference, self._twins = reference, twins
        self._rooms: dict[str, Room] = {}
        self._baselines: dict[tuple[str, bool], Array] = {}

    @cached_property
    def spreads(self) -> dict[str, Array]:
        reference = self._reference
        traits = reference.case.traits
        # Shaking the inputs of a selection only breaks its ties. Its gradient still sums cotangents.
        results = shaken_results(
            reference.again,
            reference.wide_inputs,
            reference.cotangents,
            _shake_of(reference),
            inputs_too=not (traits.exact or traits.steps),
        )
        return spreads(results, {n: t for n, t in reference.values.items() if inexact(t.dtype)})

    def wobbles(self, name: str) -> Array:
        """For an integer output: 1 where it lies so near a step that rounding can move it, else 0."""
        reference = self._reference
        by = SPREAD_FACTOR * _shake_of(reference)
        results = shaken_results(reference.again, reference.wide_inputs, None, by, tries=8 * TRIES)
        return np.minimum(spreads(results, {name: reference.values[name]})[name], 1.0)

    def room(self, name: str, precision: Precision) -> Room:
        if name in self._rooms:
            return self._rooms[name]
        reference, shake = self._reference, _shake_of(self._reference)
        size, spread = magnitude(flat(reference.values[name])), self.spreads[name]
        # Rounding a growing partial sum errs by about sqrt(terms) epsilons, which no shake of the
        # inputs shows when all terms have one sign. Cancellation after the sum magnifies that too.
        tensors = (*reference.tensors, *reference.values.values())
        terms = max(max((*t.shape, t.numel() // max(size.size, 1))) for t in tensors)
        order = 0.75 * min(math.sqrt(terms), _LONGEST_ROOT)
        term = SPREAD_FACTOR * spread + order * np.maximum(shake * size, spread)
        # Where terms cancel exactly, as in the variance of a constant, an error may enter squared, so
        # that 32 times the shake would move the result far more than 32 times as much.
        term[size < spread / 1000] *= _EXACT_CANCELLATION
        scale = float(size.max(initial=0.0))
        if is_grad(name):
            for cotangent in reference.cotangents or ():
                if cotangent is not None and cotangent.numel():
                    share = min(1.0, cotangent.numel() / max(size.size, 1))
                    scale = max(scale, share * float(cotangent.abs().max()))
        else:
            # An output that cancels to nothing keeps errors of the size of its input.
            inputs = [float(magnitude(flat(t) * 1.0).max(initial=0.0)) for t in reference.tensors[:1]]
            natural = min([1.0, *inputs])
            scale = natural if scale < shake * natural else scale
        coarse = _coarsest(reference, precision)
        typical = float(spread.max(initial=0.0)) * max(4 * coarse.eps / shake, SPREAD_FACTOR)
        ordinary = term + (max(coarse.defect * scale, typical) + 4 * precision.floor)
        self._rooms[name] = Room(term, ordinary, np.broadcast_to(typical, term.shape))
        return self._rooms[name]

    def baselines(self, name: str, precision: Precision) -> Iterator[Array]:
        for redrawn in (False, True)[: 1 + (self._reference.case.numel <= _REDRAWN_UP_TO)]:
            if (name, redrawn) not in self._baselines:
                self._baselines[name, redrawn] = self._baseline(name, precision, redrawn)
            yield self._baselines[name, redrawn]

    def _baseline(self, name: str, precision: Precision, redrawn: bool) -> Array:
        """Each element's own error, or the largest among elements of about its size or smaller.

        One element's error is too lucky, and the tensor's largest would hide a softmax's small values.
        """
        ref = self._reference.values[name]
        if redrawn:
            pairs = [
                (got[name], truth[name]) for got, truth in self._redrawn if name in got and name in truth
            ]
        else:
            pairs = [(answer, ref) for answer in self._twins.answers(name)]
        limit = self.room(name, precision).ordinary
        own, lent = np.zeros(ref.numel()), np.zeros(ref.numel())
        for got, truth in pairs:
            if got.shape == truth.shape == ref.shape:
                error = _ordinary_only(distance(flat(got), flat(truth), precision), limit)
                own = own if redrawn else np.maximum(own, error)
                # The final rounding is in `rtol` already, and belongs to that element alone.
                lent = np.maximum(lent, error - ulp(magnitude(flat(truth)), precision) / 2)
        if is_grad(name):
            # A normalisation's gradient cancels whatever its inputs are, so `spread` does not see it.
            own = np.maximum(own, lent.max(initial=0.0))
        order = np.argsort(magnitude(flat(ref)))
        running = np.maximum.accumulate(lent[order])
        lent[order] = running[np.minimum(np.arange(order.size) + _POOL, order.size - 1)]
        # An element in which terms cancel carries the rounding of those terms, as large as any in the tensor.
        cancelled = self.spreads[name] * (precision.eps / _shake_of(self._reference))
        return np.maximum(np.maximum(own, lent), np.minimum(cancelled, own.max(initial=0.0)))

    @cached_property
    def _redrawn(self) -> list[tuple[Slots, Slots]]:
        """torch's answer and the right one, on inputs a few last places away."""
        reference, shaker = self._reference, Shaker()

        def moved(tensor: Tensor) -> Tensor:
            if not inexact(tensor.dtype):
                return tensor
            wide = tensor.to(torch.promote_types(tensor.dtype, torch.float64), copy=True)
            return shaker.shake(wide, 4 * standard(tensor.dtype).eps, inward=True).to(tensor.dtype)

        def pair(tensors: list[Tensor]) -> tuple[Slots, Slots]:
            case, cotangents = reference.case, reference.cotangents
            truth = attempt(lambda: reference.again(wide_inputs(case, tensors), cotangents))
            got = attempt(lambda: evaluate(case, [t.clone() for t in tensors], cotangents, reference.updated))
            return got, truth

        return [pair([moved(tensor) for tensor in reference.tensors]) for _ in range(TRIES)]
