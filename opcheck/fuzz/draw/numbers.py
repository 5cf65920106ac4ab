"""Numbers between and around those that a spec lists, for arguments and for the scale of data."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from random import Random
from typing import Any

from opcheck.cases.expand.derived.arguments import Slot, arguments, with_argument
from opcheck.core.case import Arg, Case, Data, map_leaves
from opcheck.fuzz.draw.shapes import log_uniform
from opcheck.spec.arguments import leaves

#: How far beyond the listed values a float may lie, as a factor.
_AROUND = 4


class ListedNumbers:
    """The values that each argument has in a spec's calls.

    A drawn number keeps the sign and type of the one that it replaces, since those often choose a mode, and
    stays at most 1 if all listed ones do, since it may be a probability.
    """

    def __init__(self, calls: Iterable[tuple[Case, Any]], has_windows: bool) -> None:
        """Each call comes with its `dim`. With `has_windows`, a list of integers may be a window's size."""
        self._listed: defaultdict[Slot, set[float]] = defaultdict(set)
        #: Arguments that name dimensions, or repeat or divide sizes. Those have to suit the shape.
        self._tied: set[Slot] = set()
        dividing: dict[Slot, bool] = {}
        for case, dim in calls:
            sizes = {size for _, tensor in case.inputs for size in tensor.shape if size > 1}
            for slot, arg in arguments(case):
                self._listed[slot].update(filter(_is_number, leaves(arg)))
                if whole := [leaf for leaf in leaves(arg) if type(leaf) is int]:
                    is_list = isinstance(arg, tuple) and isinstance(slot, int) and not has_windows
                    repeats = len(whole) > 1 and any(n > 4 and n in sizes for n in whole)
                    if is_list or _names_axes(slot, whole, dim) or repeats:
                        self._tied.add(slot)
                    divides = all(n > 0 and any(size % n == 0 for size in sizes) for n in whole)
                    dividing[slot] = dividing.get(slot, not case.traits.elementwise) and divides
        self._tied.update(slot for slot, always in dividing.items() if always)

    def vary(self, random: Random, case: Case) -> Case:
        for slot, arg in arguments(case):
            if slot not in self._tied and random.random() < 0.75:
                drawn = map_leaves(arg, lambda leaf, slot=slot: self._near(random, slot, leaf))  # type: ignore[misc]
                case = _with_points(with_argument(case, slot, drawn), drawn)
        return case

    def _near(self, random: Random, slot: Slot, number: Any) -> Any:
        if not _is_number(number):
            return number
        sign = -1 if number < 0 else 1
        sizes = sorted(abs(each) for each in {number, *self._listed[slot]} if each * sign >= 0)
        if type(number) is int:
            low, high = math.ceil(sizes[0]), math.floor(sizes[-1])
            if low == high:
                return number
            return sign * (random.randint(low, high) if random.random() < 0.85 else high + 1)
        if not (nonzero := [size for size in sizes if size]):
            return number
        reach = _AROUND if len(nonzero) == 1 or random.random() < 0.5 else 1
        low, high = nonzero[0] / reach, nonzero[-1] * reach
        high = min(high, 1.0) if nonzero[-1] <= 1 else high
        size = log_uniform(random, low, high) if random.random() < 0.7 else random.uniform(low, high)
        return sign * float(f"{size:.{random.choice((2, 3, 7))}g}")


def rescaled(random: Random, case: Case, data: Data) -> Case:
    """Normal `data` moved part of the way back to a mean of 0 and a deviation of 1."""
    share = random.random()
    scaled = Data(data.kind, tuple(each and float(f"{each**share:.2g}") for each in data.params))
    return case.with_inputs(replace(t, data=scaled) if t.data == data else t for _, t in case.inputs)


def _is_number(leaf: Any) -> bool:
    return type(leaf) in (int, float) and math.isfinite(leaf)


def _names_axes(slot: Slot, whole: list[int], dim: Any) -> bool:
    if isinstance(slot, str):
        return "dim" in slot or "axis" in slot
    return whole == (list(dim) if isinstance(dim, (list, tuple)) else [dim])


def _with_points(case: Case, arg: Arg) -> Case:
    """An operator may change its formula at any number of its call."""
    new = tuple(abs(leaf) for leaf in leaves(arg) if _is_number(leaf))
    return case.with_inputs(
        replace(t, data=Data("points", tuple(dict.fromkeys((*new, *t.data.params)))))
        if t.data.kind == "points"
        else t
        for _, t in case.inputs
    )
