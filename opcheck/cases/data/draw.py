"""The random source of one tensor.

Invariant: the numbers depend on the key alone. numpy promises stable streams only for the raw bits of its
bit generators, and its exp, log and sum differ in the last place between versions and processors. So all
else here, and in the kinds of data, is built from operations that IEEE 754 rounds exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from opcheck.core.formats import Array, Format

#: Elements drawn at a time, so that the float64 intermediates stay in the cache.
CHUNK = 1 << 15


class _Key(ISeedSequence):
    """Seeds a bit generator from text, at a fraction of the cost of numpy's SeedSequence."""

    def __init__(self, key: str) -> None:
        self._key = key.encode("utf-8", "surrogatepass")

    def generate_state(self, n_words: int, dtype: Any = np.uint64) -> Array:
        return np.frombuffer(blake2b(self._key).digest(), dtype, n_words)


class Draw:
    def __init__(self, key: str, shape: tuple[int, ...], form: Format, turn: int = 0) -> None:
        self.shape, self.size, self.form = shape, math.prod(shape), form
        #: How many tensors of the same kind come before this one in its case.
        self.turn = turn
        #: Set for the second pass over a complex tensor.
        self.imaginary = False
        self.words: Callable[[int], Array] = np.random.SFC64(_Key(key)).random_raw  # type: ignore[arg-type]

    def unit(self, count: int) -> Array:
        """Uniform in the open interval (0, 1)."""
        return ((self.words(count) >> np.uint64(12)).view(np.int64) + 0.5) * 2.0**-52

    def between(self, count: int, low: float, high: float) -> Array:
        # Halved first, since high - low overflows over the whole range of float64.
        middle, reach = low / 2 + high / 2, high / 2 - low / 2
        if self.form.digits > 24:
            return np.minimum(np.maximum((2 * self.unit(count) - 1) * reach + middle, low), high)
        values = self.words((count + 1) // 2).view(np.int32)[:count].astype(np.float64)
        values *= reach * 2.0**-31
        # The half step keeps the values off both ends, where rounding `middle` could push them outside.
        values += middle + reach * 2.0**-32
        return values

    def whole(self, count: int, low: int, high: int) -> Array:
        """Uniform among the integers from `low` to `high`, both included."""
        words = self.words(count)
        if high - low < 2**64 - 1:
            words %= np.uint64(high - low + 1)
        words += np.uint64(low % 2**64)
        return words.view(np.int64)

    def gauss(self, count: int) -> Array:
        """Close to standard normal, out to 5 deviations: Tukey's lambda at 1/8 needs only square roots."""
        unit = self.unit(count)
        roots = np.concatenate((unit, 1 - unit))
        for _ in range(3):
            np.sqrt(roots, out=roots)
        return (roots[:count] - roots[count:]) * 5.3868

    def order(self, count: int) -> Array:
        """The integers below `count`, shuffled."""
        return self.words(count).argsort(kind="stable")

    def strata(self, count: int) -> Array:
        """Uniform in (-1, 1) with one value in each of `count` equal parts, so that few leave no gap."""
        return (self.order(count) + self.unit(count)) * (2 / count) - 1

    def pick(self, count: int, choices: Array) -> Array:
        return choices[self.whole(count, 0, len(choices) - 1)]

    def chunked(self, draw: Callable[[int], Array]) -> Array:
        """The flat tensor, rounded to its format, from a function that draws so many elements."""
        if self.size <= CHUNK:
            return self.form.store(draw(self.size))
        stored = np.empty(self.size, self.form.storage)
        for start in range(0, self.size, CHUNK):
            stored[start : start + CHUNK] = self.form.store(draw(min(CHUNK, self.size - start)))
        return stored
