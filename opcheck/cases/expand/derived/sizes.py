"""Each axis in turn at another length: none, one, a real model's width, and past a kernel's counters."""

from __future__ import annotations

from collections.abc import Hashable

from opcheck.cases.expand.derived.seeds import Derived, Seed, Seeds
from opcheck.cases.expand.generate import FULL, STANDARD
from opcheck.cases.expand.gradients import without_gradients
from opcheck.core.case import Case

#: Kernels switch algorithm by the length of a row, mostly at powers of two. These are head sizes and widths
#: of real models, with one in each band between two powers.
_WIDTHS = (48, 64, 96, 128, 192, 384, 768, 1024, 1536, 3072, 5120, 11008)
_MORE_WIDTHS = (32, 80, 256, 512, 2048, 4096, 8192, 24576)
#: Rows of an odd length start off every vector boundary, and kernels peel their first elements.
_ODD_WIDTHS = (45, 101, 203, 419, 787, 1571, 3001, 6007)
#: Rarer ones, vocabularies, and a length in each band that no vector width divides.
_RARE_WIDTHS = (
    *(16, 24, 40, 72, 112, 160, 320, 576, 640, 896, 1280, 2560, 3584, 7168, 14336, 16384, 32000, 50257),
    *(127, 255, 511, 1000, 1025, 2047, 2049, 4097, 8191, 12289),
)
#: Just past what a signed and an unsigned 16-bit counter hold; the second also limits a grid of blocks.
_PAST_INT16, _PAST_UINT16 = 2**15 + 3, 2**16 + 3
#: Just past a grid of 2^16 blocks of 64 and of 128 threads.
_MILLIONS = (2**22 + 3, 2**23 + 3)
#: A position from here on is no whole number of float32.
_PAST_FLOAT32 = 2**24 + 35
#: Enough to fill a matrix unit's tile, and one more.
_TILE = 17

#: One axis of one call.
Place = tuple[Seed, int]


def roles(seeds: Seeds) -> list[list[Place]]:
    """For each role that an axis has in the spec's calls, the axes that have it. The plainest comes first."""
    found: dict[Hashable, list[Place]] = {}
    for seed in seeds.calls():
        for axis in seed.axes.lengths:
            found.setdefault(seed.axes.role(axis), []).append((seed, axis))
    return list(found.values())


def single(seeds: Seeds) -> Derived:
    """A kernel drops an axis of length 1, and its strides then mean nothing."""
    for number, places in enumerate(roles(seeds)):
        usual = (0, seeds.turn(len(places), number))
        for position, place in enumerate(places):
            for turn, dtype in enumerate(seeds.dtypes):
                is_usual = position in usual and turn == (position and number % len(seeds.dtypes))
                if is_usual or seeds.level == FULL:
                    yield STANDARD if is_usual else FULL, sized(seeds, place, 1, dtype)
        seed, axis = places[0]
        yield STANDARD, seed.axes.resize({other: 1 for other in seed.axes.lengths if other != axis})


def empty(seeds: Seeds) -> Derived:
    for number, places in enumerate(roles(seeds)):
        usual = (0, seeds.turn(len(places), number))
        for position, (seed, axis) in enumerate(places):
            yield STANDARD if position in usual else FULL, seed.axes.resize({axis: 0})


def widths(seeds: Seeds) -> Derived:
    """The rows that an operator works along get each band in each dtype; other axes take turns."""
    every = (*_WIDTHS, *_MORE_WIDTHS)
    count, is_tuned = len(seeds.dtypes), not seeds.is_flat and seeds.spec.family != "movement"
    for number, places in enumerate(roles(seeds)):
        first, axis = places[0]
        is_row = is_tuned and first.axes.is_row(axis)
        is_tuned &= not is_row
        start = seeds.turn(len(every), number)
        for step, width in enumerate(every if seeds.level < FULL else (*every, *_RARE_WIDTHS)):
            for turn, dtype in enumerate(seeds.dtypes):
                has_turn = step < len(every) and turn == (start + step) % count
                is_usual = (is_row and width in _WIDTHS) or (has_turn and (is_row or (start + step) % 7 == 0))
                if is_usual or (seeds.level == FULL and (is_row or turn == (start + step) % count)):
                    # Every other case has one of the other calls, so that options meet the widths too.
                    place = places[seeds.turn(len(places), width, dtype) if (step + turn) % 2 else 0]
                    yield STANDARD if is_usual else FULL, sized(seeds, place, width, dtype, 2**14 + 4 * width)
        if is_row:
            yield from _odd_rows(seeds, places[0])


def _odd_rows(seeds: Seeds, place: Place) -> Derived:
    """Every band in a main dtype, and in float64, of which a block holds fewer. The others take turns."""
    main = seeds.dtypes
    others = [dtype for dtype in seeds.spec.dtypes if dtype not in (*main, "float64")]
    for step, width in enumerate(_ODD_WIDTHS, seeds.turn(len(_ODD_WIDTHS), "odd")):
        usual = (main[step % len(main)], "float64", *(others[step % len(others) :][:1] if others else ()))
        for dtype in seeds.spec.dtypes:
            if dtype in usual or seeds.level == FULL:
                yield STANDARD if dtype in usual else FULL, sized(seeds, place, width, dtype, 4 * width)


def long(seeds: Seeds) -> Derived:
    """Each axis past the limits of counters and grids, with the others short."""
    dtype, is_product = seeds.dtypes[0], seeds.spec.family == "contraction"
    for number, places in enumerate(roles(seeds)):
        seed, axis = place = places[0]
        # The families of flat kernels have a long run of elements already.
        level = FULL if seeds.is_flat else STANDARD
        yield level, sized(seeds, place, _PAST_UINT16, dtype, 3 * _PAST_UINT16)
        # A product has another kernel for operands that fill its tiles.
        tiled = seed.axes.fit({axis: _PAST_INT16}, 2 * _TILE * _PAST_INT16, _TILE)
        if tiled and is_product and seed.axes.is_shared(axis) and seed.axes.is_row(axis):
            yield STANDARD, without_gradients(tiled)
        if seeds.level < FULL:
            continue
        yield FULL, tiled
        if not (seeds.spec.grad or seeds.is_flat):
            yield FULL, sized(seeds, place, _PAST_FLOAT32, dtype, _PAST_FLOAT32 // 2)
        for turn, other in enumerate(seeds.dtypes):
            for length in (2**15, 2**16, _PAST_UINT16):
                varied = places[seeds.turn(len(places), other, length)]
                yield FULL, sized(seeds, varied, length, other, 8 * length)
            if turn == 0 or turn == 1 + number % max(len(seeds.dtypes) - 1, 1):
                length = _MILLIONS[turn == 0]
                case = sized(seeds, place, length, other, 2 * length + 64)
                yield FULL, case if case and case.numel <= 2**25 else None


def sized(seeds: Seeds, place: Place, length: int, dtype: str, elements: int = 2**14) -> Case | None:
    seed, axis = place
    typed = seed if dtype == seed.case.dtype else seeds.changed(seed, dtype)
    return typed.axes.fit({axis: length}, elements) if typed and axis in typed.axes.lengths else None
