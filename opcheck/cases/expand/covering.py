"""Pairwise covering: few rows in which every value of each factor meets every value of each other."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence

#: Factor -> the position of its value.
Row = dict[int, int]
#: Bounds the search for one row where rules exclude nearly everything.
_MAX_TRIES = 2000


def pick(count: int, *salt: object) -> int:
    """A choice below `count` that looks arbitrary, and is the same on every machine and Python."""
    return (zlib.crc32(repr(salt).encode()) * 0x9E3779B1 >> 16) % count


def cover_pairs(
    sizes: Sequence[int], allowed: Callable[[Mapping[int, int]], bool], salt: str
) -> Iterator[Row]:
    """Greedy. Each turn takes one open pair off the list, so it ends.

    `allowed` also sees partial rows. A pair is given up only if no allowed row holds it.
    """
    factors = sorted(range(len(sizes)), key=lambda factor: -sizes[factor])
    pending = dict.fromkeys(
        (a, i, b, j)
        for a, b in itertools.combinations(factors, 2)
        for i, j in itertools.product(range(sizes[a]), range(sizes[b]))
    )

    def gain(row: Row, b: int, j: int) -> int:
        return sum((a, i, b, j) in pending or (b, j, a, i) in pending for a, i in row.items())

    def complete(row: Row) -> Row | None:
        if not allowed(row):
            return None
        factor = next((factor for factor in factors if factor not in row), None)
        if factor is None:
            return row
        start = pick(sizes[factor], salt, factor, len(pending))
        values = [(start + step) % sizes[factor] for step in range(sizes[factor])]
        for value in sorted(values, key=lambda value: -gain(row, factor, value)):
            if next(tries) < _MAX_TRIES and (found := complete({**row, factor: value})):
                return found
        return None

    while pending:
        a, i, b, j = first = next(iter(pending))
        tries = itertools.count()
        row = complete({a: i, b: j})
        del pending[first]
        if row:
            for a, b in itertools.combinations(factors, 2):
                pending.pop((a, row[a], b, row[b]), None)
            yield row
