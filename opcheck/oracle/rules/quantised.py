"""Rules for a reference that quantises computed numbers, of which one near a tie may fall either way."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import product

import numpy as np
import torch
from torch import Tensor

from opcheck.oracle.acceptance import Acceptance
from opcheck.oracle.arrays import Array, equal, flat, magnitude
from opcheck.oracle.evaluate import is_composite
from opcheck.oracle.noise import Noise
from opcheck.oracle.quantisers import Quantisers, Shift

#: Up to so many steps, such as an MX block's scale and its elements, are moved in every combination.
_COMBINED = 3
_PAIRS = 8
#: The steps that count, and the widest range of counts that is accepted.
_COUNTING = frozenset((name, torch.int64) for name in ("sum", "cumsum", "count_nonzero"))
_WIDEST = 1024
#: In units of the furthest that an element moves: if it has one other value, and if it has several.
_ONE, _SEVERAL, _SEVERAL_IN_16_BITS = 1.5, 4.0, 2.0


def rounded_integer(tensor: Acceptance) -> Iterator[Array]:
    """What integers or float8 become when the input of each quantiser moves by no more than its rounding."""
    quantisers = _quantisers(tensor) if tensor.is_exact else None
    if quantisers is None or not (active := quantisers.active()):
        return

    def leaning(*shares: float) -> Array:
        by = dict(zip(active, shares * len(active), strict=False))
        return _shifted(tensor, quantisers, shares, lambda at, reach: by.get(at, 0) * reach)

    seen = [tensor.plain, leaning(1), leaning(-1)]
    yield from seen[1:]
    if _is_packed(tensor, quantisers):
        yield from _mixed_nibbles(*seen)
    for parts in (2, 4, 8):
        # In 16 bits, rounding can span several levels.
        between = [leaning(share / parts) for share in range(1 - parts, parts, 2)]
        if all(np.any([equal(new, old) for old in seen], axis=0).all() for new in between):
            break
        yield from between
        seen += between
    for shares in product((1, -1, 0), repeat=len(active)) if 1 < len(active) <= _COMBINED else ():
        yield leaning(*shares)
    yield from _at_random(tensor, quantisers)
    if tensor.slot.dtype == torch.int64 and not _COUNTING.isdisjoint(tensor.context.torch_cpu.steps):
        # A count of such elements may have any of them lean either way.
        least, most = np.min(seen, axis=0), np.max(seen, axis=0)
        yield from (
            np.minimum(least + step, most) for step in range(1, min(int((most - least).max()), _WIDEST))
        )


def dequantised(tensor: Acceptance) -> Iterator[Array]:
    """How far floats move when the levels that they are made of fall the other way at their ties."""
    quantisers = _quantisers(tensor)
    if quantisers is None or not quantisers.active():
        return
    largest, is_one = np.zeros(tensor.expected.size), np.ones(tensor.expected.size, dtype=bool)
    for values in _at_random(tensor, quantisers):
        moved = magnitude(values - tensor.plain)
        is_one &= (moved == 0) | (largest == 0) | (moved == largest)
        largest = np.maximum(largest, moved)
    yield largest * np.where(is_one, _ONE, _SEVERAL_IN_16_BITS if quantisers.is_coarse else _SEVERAL)


def _quantisers(tensor: Acceptance) -> Quantisers | None:
    """To find the jump is the whole job of an operator such as `round`."""
    case = tensor.reference.case
    if case.traits.exact or case.traits.steps or not (case.reference or is_composite(case)):
        return None
    return Quantisers.of(tensor.reference, tensor.is_grad, choices=tensor.is_exact)


def _shifted(tensor: Acceptance, quantisers: Quantisers, key: Hashable, shift: Shift) -> Array:
    values = quantisers.shifted(key, shift).get(tensor.name)
    return flat(values) if values is not None and values.numel() == tensor.plain.size else tensor.plain


def _at_random(tensor: Acceptance, quantisers: Quantisers) -> Iterator[Array]:
    """Each element moves by its whole reach, in one run of a pair up and in the other down."""
    for seed, way in product(range(_PAIRS), (1, -1)):

        def shift(at: int, reach: Tensor, seed: int = seed, way: int = way) -> Tensor:
            return way * torch.copysign(reach, Noise(seed + _PAIRS * at, alike=False).like(reach))

        yield _shifted(tensor, quantisers, ("random", seed, way), shift)


def _is_packed(tensor: Acceptance, quantisers: Quantisers) -> bool:
    """Whether the tensor has four bits for each element of a quantiser's input."""
    width = tensor.expected.dtype.itemsize
    counts = (step.reach.numel() for step in quantisers.steps)
    return tensor.expected.dtype.kind in "iu" and width <= 4 and 2 * width * tensor.expected.size in counts


def _mixed_nibbles(plain: Array, up: Array, down: Array) -> Iterator[Array]:
    """Each level of a word falls by itself, in whatever order they are packed."""
    nibbles = 2 * plain.dtype.itemsize
    for chosen in range(1, 2**nibbles):
        bits = sum(15 << 4 * at for at in range(nibbles) if chosen >> at & 1)
        mask = np.array(bits, dtype=np.uint32).astype(plain.dtype)
        yield (up & mask) | (down & ~mask)
