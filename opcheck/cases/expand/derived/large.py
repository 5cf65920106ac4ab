"""Cases that stand for large calls. Which axes grow, and how, is learned when they are judged."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from opcheck.cases.expand.derived.seeds import Derived, Seed, Seeds
from opcheck.cases.expand.generate import FULL, STANDARD
from opcheck.cases.expand.gradients import without_gradients
from opcheck.core.case import LARGE_BITS, Case, Large
from opcheck.core.dependent import addressed_sizes, followers

#: torch's CPU takes seconds over millions of short rows in these.
_SLOW_FAMILIES = ("layer", "rows")


def millions(seeds: Seeds) -> Derived:
    """Each axis past what a grid of 2^16 blocks of 128 threads covers."""
    is_slow = seeds.spec.family in _SLOW_FAMILIES or seeds.template.sizing.slow
    for position, seed in enumerate(_starts(seeds, seeds.dtypes[0])):
        yield FULL if position or is_slow else STANDARD, _large(seeds, without_gradients(seed.case), "length")


def offsets(seeds: Seeds) -> Derived:
    """Offsets past 2^31, in the dtype in which that takes least memory."""
    if seeds.level < FULL:
        return
    dtype = next((d for d in ("float16", "bfloat16") if d in seeds.spec.dtypes), seeds.dtypes[0])
    for position, seed in enumerate(_starts(seeds, dtype)):
        yield FULL, _large(seeds, without_gradients(seed.case), "elements")
        if not position:
            yield FULL, _large(seeds, seed.case, "strides")
            if seed.case.grad and not seed.case.targets:
                yield FULL, _large(seeds, seed.case, "elements")


def _large(seeds: Seeds, case: Case, what: Literal["elements", "length", "strides"]) -> Case:
    sizing = seeds.template.sizing
    lengths = tuple((size, each.least, each.most, each.multiple) for size, each in sizing.lengths.items())
    return replace(case, large=Large(what, LARGE_BITS[what], tuple(sizing.fixed), lengths))


def _starts(seeds: Seeds, dtype: str) -> list[Seed]:
    """The plain call. If that reduces everything, one that keeps an axis comes before it."""
    calls = [
        s for s in seeds.calls(dtype=dtype) if any(each.most is None for each in s.axes.lengths.values())
    ]
    # A large call repeats the elements of a small one, which offsets, slots and blocks do not survive.
    calls = [s for s in calls if not (addressed_sizes(s.case) or followers(s.case))]

    def first(name: str, *values: str) -> Seed | None:
        named = ((seed, {**(seed.case.init or {}), **seed.case.kwargs}) for seed in calls)
        return next(
            (s for s, given in named if name in given and (not values or given[name] in values)), None
        )

    # A mean changes with the length of its axis, where a sum does not.
    starts = first("dim") or first("reduction", "none"), first("reduction", "sum") or next(iter(calls), None)
    return list({seed.case.id: seed for seed in starts if seed}.values())
