"""Kinds of data that come from a user's own tensor: its very elements, or labels like its own."""

from __future__ import annotations

import base64
import zlib
from typing import Any

import numpy as np

from opcheck.cases.data.distributions import integers
from opcheck.cases.data.draw import Draw
from opcheck.cases.data.structured import permutation
from opcheck.core.case import Data
from opcheck.core.formats import PARTS, Array


def record(memory: Array, dtype: str, shape: tuple[int, ...]) -> Data:
    """`memory` holds the elements in row-major order. As text, a case carries them into any report."""
    # Only masks and tables compress, and random numbers are slow to find that out.
    sample = memory.reshape(-1)[:4096].tobytes()
    level = int(2 * len(zlib.compress(sample, 1)) < len(sample))
    packed = base64.b64encode(zlib.compress(memory.tobytes(), level)).decode()
    return Data("recorded", (packed, dtype, *shape))


def recorded(draw: Draw, text: str, dtype: str, *shape: int) -> Array:
    try:
        memory = zlib.decompress(base64.b64decode(text))
    except zlib.error as error:
        raise ValueError(error) from error
    array = np.frombuffer(memory, draw.form.storage).reshape(*shape, 2 if dtype in PARTS else 1)
    return fitted(array[..., int(draw.imaginary)], draw.shape)


def fitted(array: Array, shape: tuple[int, ...]) -> Array:
    """A flat copy. A shorter axis takes the first elements, and a longer one starts over."""
    if array.shape != shape:
        array = array[np.ix_(*(np.arange(new) % old for new, old in zip(shape, array.shape, strict=True)))]
    return array.flatten()


def labels(draw: Draw, low: int, high: int, distinct: bool, marker: Any = None, share: float = 0.0) -> Array:
    """Integers from `low` and below `high`, of which `share` are `marker`, as a loss's `ignore_index`."""
    values = permutation(draw, high - low) + draw.form.store(low) if distinct else integers(draw, low, high)
    if not distinct:
        # Both ends are where a kernel's own bounds are tested.
        values[draw.order(draw.size)[:2]] = (high - 1, low)[: draw.size]
    if marker is not None:
        # One at least stays, since a mean over none is NaN.
        values[draw.order(draw.size)[: min(max(round(share * draw.size), 1), draw.size - 1)]] = marker
    return values
