"""What a kernel says that it is meant for, and the liberties that it takes. Both narrow what a pass means."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

#: In a shape: any number of axes.
ANY_AXES = "..."
#: Among the labels of inputs: the gradients that flow into the outputs.
COTANGENT = "cotangent"
#: Among the labels of `layouts`: every input that has no entry of its own.
OTHERS = "inputs"
#: Among the layouts: any whose last stride is 1.
DENSE_ROWS = "dense_rows"
#: Among an argument's values: it is left out.
LEFT_OUT = "default"

#: For each axis its length or its name.
Shape = tuple[int | str, ...]


class Size(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The lengths that a named axis may have."""

    among: tuple[int, ...] = ()
    least: int = 1
    most: int | None = None
    multiple: int = 1
    power_of_two: bool = False

    def allows(self, length: int) -> bool:
        return self.nearest(length) == length

    def nearest(self, length: int) -> int | None:
        """The first from `length` upwards, or else the largest. None if there is none at all."""
        length = max(length, self.least)
        if self.among or self.power_of_two:
            listed = self.among or [1 << bits for bits in range(33)]
            fitting = [n for n in listed if self.least <= n <= (self.most or n) and not n % self.multiple]
            return min((n for n in fitting if n >= length), default=max(fitting, default=None))
        length += -length % self.multiple
        if self.most is not None:
            length = min(length, self.most - self.most % self.multiple)
        return length if length >= self.least else None

    def __str__(self) -> str:
        parts = [
            self.among and " or ".join(map(str, self.among)),
            self.power_of_two and "a power of two",
            self.multiple > 1 and f"a multiple of {self.multiple}",
            self.least != 1 and f"at least {self.least}",
            self.most and f"at most {self.most}",
        ]
        return " and ".join(map(str, filter(None, parts))) or "any length"


class Contract(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Inputs and arguments go by their labels. What is empty is not restricted."""

    shapes: dict[str, Shape] = {}
    sizes: dict[str, Size] = {}
    dtypes: tuple[str, ...] = ()
    layouts: dict[str, tuple[str, ...]] = {}
    #: The values that arguments may have.
    arguments: dict[str, tuple[Any, ...]] = {}
    overwrites: tuple[str, ...] = ()
    #: One for all floating-point outputs, or one for each output.
    output_dtype: tuple[str, ...] = ()
    #: What the operands of matrix products and convolutions are rounded to.
    products: Literal["tf32", "float16", "bfloat16"] | None = None
    saturates: bool | None = None

    @property
    def overwrites_inputs(self) -> bool:
        return any(label != COTANGENT for label in self.overwrites)

    def layouts_of(self, label: str) -> tuple[str, ...]:
        return self.layouts.get(label, () if label == COTANGENT else self.layouts.get(OTHERS, ()))

    def __str__(self) -> str:
        shapes = (f"{_input(label)} [{', '.join(map(str, shape))}]" for label, shape in self.shapes.items())
        parts = [
            ", ".join(shapes),
            *(f"{name} is {size}" for name, size in self.sizes.items()),
            " or ".join(self.dtypes),
            *(f"{_input(label)} {' or '.join(names)}" for label, names in self.layouts.items()),
            *(f"argument {name} is {' or '.join(map(str, own))}" for name, own in self.arguments.items()),
            self.overwrites and f"may overwrite {', '.join(map(_input, self.overwrites))}",
            self.output_dtype and f"returns {', '.join(self.output_dtype)}",
            self.products and f"products in {self.products}",
            self.saturates is not None and ("saturates" if self.saturates else "does not saturate"),
        ]
        return "; ".join(map(str, filter(None, parts)))


def spelt_out(shape: Shape, rank: int) -> list[int | str | None] | None:
    """An entry for each of `rank` axes, with None for those of `...`. None if it has another rank."""
    if ANY_AXES not in shape:
        return list(shape) if len(shape) == rank else None
    at, count = shape.index(ANY_AXES), rank - len(shape) + 1
    return [*shape[:at], *[None] * count, *shape[at + 1 :]] if count >= 0 else None


def _input(label: str) -> str:
    return f"input {label}" if label[0].isdigit() else label
