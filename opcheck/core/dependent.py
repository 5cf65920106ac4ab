"""What the kinds of data in `cases.data.dependent` ask of a call's sizes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from opcheck.core.case import Case, Data, TensorSpec

#: Three ways to write how a total is split into groups.
SPLITS = ("counts", "ends", "offsets")
#: The kinds whose values say where a kernel reads or writes, each with how many of its parameters are sizes.
ADDRESSES = {**dict.fromkeys(SPLITS, 1), "lengths": 2, "block_table": 1, "slots": 2}


class Follower(NamedTuple):
    """A size that is no axis of its own: `more` than the number of `block`s along the axis `leader`."""

    leader: int
    block: int = 1
    more: int = 0

    def at(self, length: int) -> int:
        return -(-length // self.block) + self.more


def followers(case: Case) -> dict[int, Follower]:
    """By size: offsets are one more than their groups, and a quantised tensor has a scale for each block."""
    sizes = {size for _, tensor in case.inputs for size in tensor.shape}
    found = []
    for _, tensor in case.inputs:
        if tensor.data.kind == "offsets" and tensor.shape:
            found.append(Follower(tensor.shape[-1] - 1, more=1))
        elif tensor.data.kind == "quantised":
            blocks = zip(reversed(tensor.shape), reversed(tensor.data.params), strict=False)
            found += [Follower(size, block) for size, block in blocks if block > 1]
    return {each.at(each.leader): each for each in found if {each.leader, each.at(each.leader)} <= sizes}


def resized(data: Data, lengths: Mapping[int, int]) -> Data:
    """The same recipe for a call in which these sizes have changed."""
    count = ADDRESSES.get(data.kind, 0)
    sizes = (lengths.get(size, size) for size in data.params[:count])
    return Data(data.kind, (*sizes, *data.params[count:]))


def addressed_sizes(case: Case) -> set[int]:
    """The sizes for which the values of some input were drawn, and which those values therefore pin."""
    tensors = [tensor for _, tensor in case.inputs if tensor.data.kind in ADDRESSES]
    sizes = {size for t in tensors for size in (*t.shape, *t.data.params[: ADDRESSES[t.data.kind]]) if size}
    return sizes | {each.leader for each in followers(case).values() if each.more}


def can_draw(tensor: TensorSpec) -> bool:
    return obstacle(tensor.data.kind, tensor.data.params, tensor.shape) is None


def obstacle(kind: str, params: tuple[int, ...], shape: tuple[int, ...]) -> str | None:
    """Why no tensor of this shape holds such data, if none does."""
    if kind in SPLITS:
        total, least = params[0], params[1] or 0
        groups = shape[-1] - (kind == "offsets") if shape else 0
        if groups < 1:
            return f"{kind!r} needs a last size of {1 + (kind == 'offsets')} or more"
        if groups * least > total:
            return f"{groups} groups of at least {least} do not fit in {total}"
    elif kind == "lengths" and 0 in params:
        return "a sequence needs room for one element"
    elif kind == "block_table":
        if len(shape) != 2 or not shape[1]:
            return "a block table has the shape [sequences, blocks of the longest]"
        if shape[1] > params[0]:
            return f"a row of {shape[1]} blocks does not fit in a cache of {params[0]}"
    elif kind == "slots" and math.prod(shape) > (room := params[0] * (1 if params[1] is None else params[1])):
        return f"{math.prod(shape)} different slots do not fit in {room}"
    elif kind == "quantised" and len(params) > len(shape):
        return f"a block of {len(params)} dimensions does not fit a tensor of {len(shape)}"
    return None
