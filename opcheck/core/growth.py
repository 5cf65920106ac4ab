"""A large call as a small one in which a run of slices is repeated. Plain arithmetic, for every process."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

from opcheck.core.case import Case


class Part(NamedTuple):
    """How one tensor grows: along `axis`, the `length` slices from `start` are repeated where they stand."""

    shape: tuple[int, ...]
    itemsize: int
    #: None for a tensor that is the same in both calls.
    axis: int | None = None
    start: int = 0
    length: int = 0
    #: Whether its values are positions along the axis that grows. They move with the slices that they name.
    is_index: bool = False
    #: For a tensor that keeps its shape, and is spread over a storage that is otherwise never touched.
    strides: tuple[int, ...] | None = None

    def grown(self, repeats: int) -> tuple[int, ...]:
        added = (repeats - 1) * self.length
        return tuple(size + added * (axis == self.axis) for axis, size in enumerate(self.shape))

    def reach(self, repeats: int) -> int:
        """The elements of its storage."""
        if self.strides is None:
            return math.prod(self.grown(repeats))
        return 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))

    @property
    def block(self) -> tuple[slice, ...]:
        """Selects the repeated slices of the small tensor."""
        assert self.axis is not None
        return (*[slice(None)] * self.axis, slice(self.start, self.start + self.length))

    def moved(self, index: Sequence[int], repeat: int, repeats: int) -> list[int]:
        """Where an element of the small tensor is in the large one: in `repeat`, if it is repeated."""
        place = list(index)
        if self.axis is not None and place[self.axis] >= self.start:
            is_behind = place[self.axis] >= self.start + self.length
            place[self.axis] += self.length * (repeats - 1 if is_behind else repeat)
        return place


@dataclass(frozen=True)
class Growth:
    #: In the order of `Case.inputs`. A gradient grows as its input does, and a cotangent as its output.
    inputs: tuple[Part, ...] = ()
    outputs: tuple[Part, ...] = ()
    repeats: int = 1

    @property
    def pivot(self) -> int:
        """The last position that an index keeps in the large call."""
        return next((part.start for part in self.inputs if part.axis is not None), 0)

    def size(self, gradients: Sequence[bool]) -> int:
        """The bytes of all its tensors. Each output is given up before its cotangent is made."""
        wanted = (
            part for part, grad in zip(self.inputs, gradients, strict=True) if grad and not part.strides
        )
        return sum(
            part.reach(self.repeats) * part.itemsize for part in (*self.inputs, *self.outputs, *wanted)
        )

    def __str__(self) -> str:
        def text(part: Part) -> str:
            shape = "x".join(map(str, part.grown(self.repeats))) or "scalar"
            return f"{shape} with strides {list(part.strides)}" if part.strides else shape

        return " -> ".join(", ".join(map(text, parts)) for parts in (self.inputs, self.outputs))


@dataclass(frozen=True)
class GrownCase(Case):
    """One call of a large case. Its arguments are the small call's, with their values written out."""

    growth: Growth = Growth()

    def small(self) -> Case:
        return replace(Case(**{field.name: getattr(self, field.name) for field in fields(Case)}), large=None)

    @property
    def size(self) -> int:
        return self.growth.size([spec.grad for _, spec in self.inputs])
