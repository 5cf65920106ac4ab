"""What is acceptable for each element of one tensor.

Invariant: it is a function of the case and the seed. The judge chooses which elements the costly rules are
worked out for, but what a rule says of an element does not depend on that choice.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from opcheck.core.case import Case
from opcheck.oracle.arrays import Array, distance, equal, flat, magnitude, take
from opcheck.oracle.evaluate import is_composite, is_grad
from opcheck.oracle.precision import Precision, inexact
from opcheck.oracle.reference import Pointwise, Reference, Slot
from opcheck.oracle.torch_cpu import TorchCpu

#: The error of a zero with the wrong sign, where the result must be exact.
WRONG_SIGN = 5e-324


class Rule(NamedTuple):
    name: str
    #: What each array that `apply` yields says of the elements: which are open, how much is added to their
    #: radius (the most counts), or another value that they may have.
    effect: Literal["open", "radius", "value"]
    apply: Callable[[Acceptance], Iterator[Array]]
    #: Whether it gives torch CPU's own answer, which cannot excuse torch CPU.
    is_precedent: bool = False
    #: Whether its values are sums, which may be off by `rtol` of the largest where their terms cancel.
    gives_sums: bool = False


@dataclass(frozen=True)
class Context:
    """What the acceptances of one case have in common."""

    written: Case
    slots: dict[str, Slot]
    torch_cpu: TorchCpu
    #: The case as separate elements, if it is elementwise.
    pointwise: Callable[[], Pointwise | None]
    is_random: bool


@dataclass
class Acceptance:
    context: Context
    name: str
    precision: Precision
    #: The call that gives just these elements: the whole case, or some elements of an elementwise one.
    reference: Reference
    expected: Array
    #: Their row-major positions in the tensor.
    positions: Array | range

    @property
    def slot(self) -> Slot:
        return self.context.slots[self.name]

    @property
    def is_grad(self) -> bool:
        return is_grad(self.name)

    @property
    def is_separate(self) -> bool:
        return isinstance(self.reference, Pointwise)

    @cached_property
    def is_exact(self) -> bool:
        """A gradient never is: even a selection's gradient adds up what flows in."""
        return not inexact(self.slot.dtype) or (self.reference.case.traits.exact and not self.is_grad)

    @cached_property
    def dtype(self) -> torch.dtype:
        """The coarsest on its way: a float32 gradient that came through a 16-bit output has that rounding."""
        outputs = (slot.dtype for name, slot in self.context.slots.items() if not is_grad(name))
        dtypes = (self.slot.dtype, *(filter(inexact, outputs) if self.is_grad else ()))
        if is_composite(self.reference.case) and inexact(self.slot.dtype):
            # A loss in float32 may be of logits in bfloat16.
            steps = (kind for _, kind in self.context.torch_cpu.steps)
            dtypes += tuple(filter(inexact, (*steps, *(tensor.dtype for tensor in self.reference.tensors))))
        return max(dtypes, key=lambda dtype: torch.finfo(dtype).eps) if len(dtypes) > 1 else dtypes[0]

    def radius(self, scale: Array) -> Array:
        """The radius around values of this magnitude, before any rule adds to it."""
        if self.is_exact:
            return np.zeros(scale.size)
        return self.precision.rtol * scale + self.precision.floor

    def rounded(self, values: Array) -> Array:
        return flat(torch.from_numpy(values).to(self.slot.dtype))

    def error(self, got: Array, value: Array) -> Array:
        if not self.is_exact:
            return distance(got, value, self.precision)
        value = self.rounded(value)
        if got.dtype.kind not in "fc":
            # The gap between two int64 may not fit in one, and a small one vanishes in float64.
            return np.maximum(np.abs(got.astype(np.float64) - value), got != value)
        error = np.where(
            equal(got, value), 0.0, np.nan_to_num(np.abs(got - value), nan=np.inf, posinf=np.inf)
        )
        if got.dtype.kind == "f" and self.reference.case.traits.exact:
            error[(got == 0) & (value == 0) & (np.signbit(got) != np.signbit(value))] = WRONG_SIGN
        return error

    def is_near(self, got: Array, value: Array, scale: Array | float = 0.0) -> Array:
        return self.error(got, value) <= self.radius(magnitude(value) + scale)

    def narrowed(self, index: Array) -> tuple[Acceptance, Array | slice]:
        """An acceptance that costs as little as these elements need, and where they are in it."""
        points = self.reference if isinstance(self.reference, Pointwise) else self.context.pointwise()
        if points is None or (not self.is_separate and self.slot.shape != points.shape):
            return self, index
        where = index + self.positions.start if isinstance(self.positions, range) else self.positions[index]
        part = replace(self, reference=points.select(index), expected=self.expected[index], positions=where)
        return part, slice(None)

    @cached_property
    def plain(self) -> Array:
        """What float64 gives, which is `expected` unless the operator's definition has overruled it."""
        return flat(self.reference.values[self.name])

    def varied(self, key: Hashable, *args: Any, **kwargs: Any) -> Array | None:
        """These elements in a variation of the call, as for `Reference.varied`. None if refused."""
        values = self.reference.varied(key, *args, **kwargs).get(self.name)
        return flat(values) if values is not None and values.numel() == self.expected.size else None

    def torch_answers(self) -> Iterator[tuple[Array, torch.dtype]]:
        for answer in self.context.torch_cpu.answers(self.name, self.slot.shape):
            part = take(answer, np.asarray(self.positions)) if self.is_separate else answer
            yield flat(part), answer.dtype
