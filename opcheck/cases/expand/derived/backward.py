"""Backward passes that need a reference of their own. The judge's probes try those that do not."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from opcheck.cases.expand.derived.seeds import Derived, Seed, Seeds
from opcheck.cases.expand.derived.sizes import roles
from opcheck.cases.expand.generate import FULL, STANDARD
from opcheck.core.case import Case, TensorSpec
from opcheck.core.cotangents import REPEATING_COTANGENTS

#: At the standard level, so many calls besides the plain one get the second order.
_OTHER_CALLS = 3
#: About this many input elements, which is more than a block's shared memory holds.
_THIN = 1 << 15


def expanded_cotangents(seeds: Seeds) -> Derived:
    """The gradient of a sum has strides of 0, and equal terms cancel in a softmax or a normalisation."""
    calls = [seed for seed in _unlike(seeds) if seed.case.grad]
    for number, seed in enumerate(calls):
        for turn, dtype in enumerate(seeds.dtypes):
            is_usual = (number, turn) == (0, 0) and not seeds.spec.traits.elementwise
            if (is_usual or seeds.level == FULL) and (typed := seeds.changed(seed, dtype)):
                step = (number + turn) % len(REPEATING_COTANGENTS)
                layout = REPEATING_COTANGENTS[-1 - step]
                yield STANDARD if is_usual else FULL, replace(typed.case, cotangent=layout)


def thin(seeds: Seeds) -> Derived:
    """One axis of length 1 beside a long one, under a strided cotangent.

    A product is then one of a matrix and a vector, which has a backward kernel of its own.
    """
    is_product = seeds.spec.family == "contraction"
    if seeds.spec.traits.elementwise or not seeds.spec.grad or not (is_product or seeds.level == FULL):
        return
    places = [first for first, *_ in roles(seeds)]
    for seed, axis in places:
        others = [other for other in seed.axes.lengths if other != axis]
        # The outermost axis is the one that grows with a batch.
        for other in others[:1] if seed.case.grad else ():
            length = other * -(-_THIN // seed.axes.elements({axis: 1}))
            # A call of another rank has other roles, and is mostly folded into the first.
            is_usual = is_product and seed.case.id == places[0][0].case.id
            case = seed.axes.resize({axis: 1, other: length})
            yield STANDARD if is_usual else FULL, case and replace(case, cotangent="sliced")


def second_order(seeds: Seeds) -> Derived:
    """Each mode of the operator in the first dtype, and one of them in another."""
    calls = [seed for seed in _unlike(seeds) if seed.case.grad and seed.case.form == "plain"]
    traits, count = seeds.spec.traits, len(seeds.dtypes)
    # What only moves or rounds its input has a second derivative of zero, and its first one's transpose.
    is_curved = not (traits.steps or traits.exact)
    for number, seed in enumerate(calls):
        # Sixteen bits make ties, which the judge settles for the first order alone.
        for turn, dtype in enumerate(seeds.dtypes[: 1 if traits.ties else None]):
            if turn:
                is_usual = is_curved and not traits.elementwise
                is_usual &= (number, turn) == (0, 1 + seeds.turn(count - 1, "second"))
            else:
                is_usual = number <= _OTHER_CALLS * is_curved
            if (is_usual or seeds.level == FULL) and (typed := seeds.changed(seed, dtype)):
                yield STANDARD if is_usual else FULL, replace(typed.case, backward="second_order")
    # A formula that divides by its input has a branch for zeros, which is seldom right to the second order.
    if is_curved and not (traits.ties or traits.elementwise) and "whole" in seeds.data(seeds.dtypes[0]):
        for seed in calls[:1]:
            if zeros := seeds.changed(seed, data="whole"):
                yield STANDARD, replace(zeros.case, backward="second_order")


def _unlike(seeds: Seeds) -> list[Seed]:
    """The plain call, then each time the call with the most that none before it has, while there is one."""
    rest = [(seed, _modes(seed.case)) for seed in seeds.calls()]
    chosen: list[Seed] = []
    seen: set[Hashable] = set()
    while rest:
        seed, modes = max(rest, key=lambda pair: len(pair[1] - seen)) if chosen else rest[0]
        chosen.append(seed)
        seen |= modes
        rest = [pair for pair in rest if pair[1] - seen]
    return chosen


def _modes(case: Case) -> set[Hashable]:
    """Which arguments are given, with the values of those that are words or flags, and the tensors' ranks."""
    named = (*enumerate(case.args), *case.kwargs.items(), *(case.init or {}).items())
    return {
        (slot, len(arg.shape) if isinstance(arg, TensorSpec) else arg if isinstance(arg, (str, bool)) else ())
        for slot, arg in named
    }
