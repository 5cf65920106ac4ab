"""The inputs and constants of a drawn program.

Values are written out, since a program is built to suit them, and a recipe's depend on the case's id.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from opcheck.core import dtypes
from opcheck.core.case import Data, TensorSpec

MOST_ELEMENTS = 9000
#: Small, and around vector widths and the lengths at which a reduction is no longer unrolled.
_SIZES = (1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 16, 16, 17, 24, 32, 33, 40, 64, 67)
_LONG = (129, 256, 513, 1025, 4099)
_LAYOUTS = ("transposed", "transposed", "channels_last", "permuted", "sliced", "offset", "padded", "expanded")
_USUAL_ELEMENTS, _MOST_LISTED = 1500, 300

Draw = Callable[[Random, int, str], list[Any]]


def shape(random: Random, length: int | None) -> tuple[int, ...]:
    """With `length`, one axis has it. Equal sizes are common, since they hide a swap of axes from a check."""
    while True:
        sizes = random.choices(_SIZES, k=random.choice((1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5)))
        if random.random() < 0.3:
            sizes[random.randrange(len(sizes))] = sizes[-1]
        if is_long := random.random() < 0.03:
            sizes[random.randrange(len(sizes))] = random.choice(_LONG)
        if length:
            sizes[random.randrange(len(sizes))] = length
        if math.prod(sizes) <= (MOST_ELEMENTS if is_long else _USUAL_ELEMENTS):
            return tuple(sizes)
        if not is_long:
            return tuple(size if size == length else min(size, random.randint(2, 5)) for size in sizes)


def layout(random: Random) -> str:
    return random.choice(_LAYOUTS) if random.random() < 0.25 else "contiguous"


def floats_beside(random: Random, dtype: str) -> list[str]:
    """What a program may cast to. One cast to 16 bits gives all of it that room, so few programs have any."""
    if dtypes.differentiable(dtype):
        return [
            dtype,
            "float32",
            "float64",
            *(["float16"] if dtype == "float32" and random.random() < 0.15 else []),
        ]
    return ["float32", "float32", "float64"]


def numbers(random: Random, count: int, dtype: str) -> list[Any]:
    if dtype == "bool":
        return [random.random() < 0.5 for _ in range(count)]
    if dtypes.differentiable(dtype):
        mean = random.choice((0, 0, 0, 0, 0, 0, 2, -2))
        return [round(random.gauss(mean, 1), 3) for _ in range(count)]
    most = random.choice((4, 9, 9, 100))
    return [random.randint(0 if dtype == "uint8" else -most, most) for _ in range(count)]


def positive(random: Random, count: int, dtype: str) -> list[Any]:
    return [round(random.uniform(0.5, 2), 3) for _ in range(count)]


def positions(below: int, distinct: bool) -> Draw:
    def draw(random: Random, count: int, dtype: str) -> list[Any]:
        if distinct and count <= below:
            return random.sample(range(below), count)
        return random.choices(range(below), k=count) if not distinct else [below] * count

    return draw


def given(random: Random, sizes: tuple[int, ...], dtype: str, placed: Any, draw: Draw) -> TensorSpec:
    values = Data("values", tuple(draw(random, math.prod(sizes), dtype)))
    return TensorSpec(sizes, dtype, values, placed if len(sizes) > 1 else "contiguous")


def constant(random: Random, sizes: tuple[int, ...], dtype: str, draw: Draw, device: str) -> str | None:
    """Its source. Floats are eighths, which every dtype holds. None if it is too long to write."""
    count, is_float = math.prod(sizes), dtypes.differentiable(dtype)
    if count > _MOST_LISTED:
        return None
    values = [round(value * 8) / 8 if is_float else value for value in draw(random, count, dtype)]
    return f"torch.tensor({np.reshape(values, sizes).tolist()}, dtype=torch.{dtype}, {device})"
