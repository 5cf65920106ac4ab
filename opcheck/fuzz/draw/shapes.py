"""Lengths, ranks and broadcasting."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping
from dataclasses import replace
from random import Random
from typing import Any

from opcheck.cases.expand.derived.arguments import arguments
from opcheck.cases.expand.derived.axes import Axes
from opcheck.core.case import LITERAL_KINDS, Case
from opcheck.spec.arguments import leaves

#: The longest axis in most cases, and in the rest. Kernels change their algorithm mostly below the first.
_USUAL_LENGTH, MOST_LENGTH = 2**14 + 64, 2**17 + 64
#: The product of all of a call's axes bounds its outputs and its work, which its inputs do not.
_MOST_VOLUME = 2**21
#: Sizes for a new shape. They differ from each other and from any likely argument, so each is an axis.
_PLACEHOLDERS = (23, 29, 31, 37, 41, 43)


def log_uniform(random: Random, low: float, high: float) -> float:
    return low * (high / low) ** random.random()


def length(random: Random, most: int) -> int:
    """From 1 to `most`, with each band between two powers of two about as likely as any other."""
    kind, drawn = random.random(), int(log_uniform(random, 1, most + 1))
    power = 1 << round(math.log2(drawn))
    if kind < 0.2:
        drawn = power + random.choice((0, 0, 1, -1))
    elif kind < 0.35:
        # What tiles and vectors divide.
        drawn -= drawn % max(power >> random.choice((2, 3, 4)), 1)
    return min(max(drawn, 1), most)


def lengths(random: Random, axes: Axes, among: Container[int], are_distinct: bool) -> dict[int, int]:
    """For the axes `among`. One may have any length; the others share what that leaves of a drawn size.

    Unless the axes `are_distinct`, one may stand for two, as when an outer product gets one tensor twice.
    """
    order = [axis for axis in axes.lengths if axis in among]
    random.shuffle(order)
    if random.random() < 0.4:
        order.sort(key=lambda axis: not axes.is_row(axis))
    is_flat = axes.case.traits.elementwise
    # An integer argument may be a window or a count, which needs an axis that is long enough.
    counts = [leaf for _, arg in arguments(axes.case) for leaf in leaves(arg) if type(leaf) is int]
    # So does an index from a list, which `resize` leaves as it is.
    listed = (t.data.params for _, t in axes.case.inputs if t.data.kind in ("choice", "values"))
    counts += [index for indices in listed for index in indices if type(index) is int]
    floor = 3 * max(counts, default=0) if not is_flat and random.random() < 0.6 else 0
    least = {
        axis: axes.lengths[axis].at_least(max(axes.lengths[axis].least, min(floor, axis, 16), 1))
        for axis in order
    }
    may_repeat = not (are_distinct or is_flat) and len(axes.case.inputs) > 1
    chosen, room, volume = dict(least), 4 * MOST_LENGTH, float(_MOST_VOLUME)
    for turn, axis in enumerate(order):
        limits = axes.lengths[axis]
        most = MOST_LENGTH if random.random() < 0.1 else _USUAL_LENGTH
        most = min(most, limits.most or most)
        drawn = axis if turn and random.random() < 0.25 else length(random, most)
        while True:
            chosen[axis] = max(drawn - drawn % limits.multiple, least[axis])
            fits = axes.elements(chosen) <= room and _volume(axes, chosen, may_repeat) <= volume
            if fits or chosen[axis] == least[axis]:
                break
            drawn = length(random, drawn - 1)
        if not turn:
            # Most cases are small, since one that is ten times as large takes the time of several.
            times, size = log_uniform(random, 1, 6), 2 ** random.triangular(7, 17, 10)
            room = min(int(max(times * axes.elements(chosen), size)), room)
            volume = min(max(times * _volume(axes, chosen, may_repeat), 16 * size), volume)
    empty = [axis for axis in order if axes.lengths[axis].least == 0]
    if empty and random.random() < 0.02:
        chosen[random.choice(empty)] = 0
    return chosen


def _volume(axes: Axes, chosen: Mapping[int, int], may_repeat: bool) -> int:
    shapes = [tensor.shape for _, tensor in axes.case.inputs]
    sizes = {size for shape in shapes for size in shape}
    volume = math.prod(
        chosen.get(size, size) ** max(shape.count(size) for shape in shapes) for size in sizes if size
    )
    return volume * (max(chosen.values()) if may_repeat else 1)


def other_rank(random: Random, dim: Any) -> tuple[list[int], Any]:
    """A shape of any rank, to be resized, and a `dim` of the same kind that is valid for it."""
    has_dim = type(dim) is int or isinstance(dim, list)
    rank = random.choice((1, 1, 2, 2, 2, 3, 3, 4, 5, 6) if has_dim else (0, 1, 1, 2, 2, 3, 3, 4, 5, 6))
    dims = [at - rank * random.getrandbits(1) for at in random.sample(range(rank), rank)]
    if has_dim:
        dim = dims[: random.randint(1, rank)] if isinstance(dim, list) else dims[0]
    return list(_PLACEHOLDERS[:rank]), dim


def broadcast(random: Random, case: Case) -> Case:
    """Operands of one shape, with some axes of one or two of them left out or of length 1."""
    tensors = [tensor for _, tensor in case.inputs]
    full = [
        at for at, t in enumerate(tensors) if t.shape == tensors[0].shape and t.data.kind not in LITERAL_KINDS
    ]
    free = [at for at in full if at not in case.targets]
    for at in random.sample(free, min(random.choice((1, 1, 2)), len(free))) if len(full) > 1 else ():
        shape = tuple(1 if random.random() < 0.4 else size for size in tensors[at].shape)
        dropped = random.randint(0, len(shape)) * random.getrandbits(1)
        tensors[at] = replace(tensors[at], shape=shape[dropped:])
    return case.with_inputs(tensors)
