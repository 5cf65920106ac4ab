"""A call on given tensors in float64, and the variations of it from which rules learn."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from opcheck.core.case import Case
from opcheck.oracle.arrays import Array, all_finite, flat, take
from opcheck.oracle.casts import wide_inputs
from opcheck.oracle.evaluate import Cotangents, Slots, attempt, evaluate_wide, is_grad, map_arguments
from opcheck.oracle.precision import inexact

#: Variations of a call with up to this many input elements are kept, for its other tensors and backends.
_KEPT = 1 << 18
_SAMPLE = 32


class Slot(NamedTuple):
    """A tensor that a backend owes."""

    shape: tuple[int, ...]
    dtype: torch.dtype


@dataclass
class Reference:
    case: Case
    #: In the case's dtypes. Never written to.
    tensors: Sequence[Tensor]
    cotangents: Cotangents | None
    #: The slots of inputs that the operator is meant to write to, such as running statistics.
    updated: Sequence[str] = ()
    #: What rules have worked out about this call, for its other tensors and backends.
    learnt: dict[Hashable, Any] = field(default_factory=dict, init=False)
    _kept: dict[Hashable, Slots] = field(default_factory=dict, init=False)

    @cached_property
    def values(self) -> Slots:
        return evaluate_wide(self.case, self.wide_inputs(), self.cotangents, self.updated)

    @cached_property
    def is_finite(self) -> bool:
        return all(map(all_finite, self.tensors))

    def wide_inputs(self) -> list[Tensor]:
        return wide_inputs(self.case, self.tensors)

    def varied(
        self,
        key: Hashable,
        change: Callable[[int, Tensor], Tensor] = lambda position, tensor: tensor,
        mode: AbstractContextManager[Any] | None = None,
        **others: Any,
    ) -> Slots:
        """The results under a dispatch `mode`, with another `case` or `cotangents`, or on changed inputs.

        `change` is given each floating input in float64, with its position. `key` names the variation,
        if it is to be kept. Empty if torch refuses it.
        """
        if key in self._kept:
            return self._kept[key]
        case, cotangents = others.get("case", self.case), others.get("cotangents", self.cotangents)
        tensors = [
            change(position, tensor) if inexact(tensor.dtype) else tensor
            for position, tensor in enumerate(self.wide_inputs())
        ]
        with mode or nullcontext():
            slots = attempt(lambda: evaluate_wide(case, tensors, cotangents, self.updated))
        if key is not None and sum(tensor.numel() for tensor in tensors) <= _KEPT:
            self._kept[key] = slots
        return slots


@dataclass
class Pointwise(Reference):
    """An elementwise call as separate elements, so that any of them can be evaluated alone.

    Every tensor has `shape`, but for single numbers whose gradient is not asked for. Those keep theirs,
    because a rank-0 tensor promotes differently and some arguments must be one.
    """

    shape: tuple[int, ...] = ()
    #: For a reduced loss, the factor from the sum of the elements to the output.
    reduction: float | None = None

    @staticmethod
    def of(whole: Reference, output: tuple[int, ...]) -> Pointwise | None:
        """None if the inputs do not line up with the output in the ordinary way."""
        case, cotangents, reduction = whole.case, whole.cotangents, None
        # A definition has a derivative for each operand, and not for one that stands in two places.
        if any(case.grad or case.inputs[position][1].mirrored for position in case.aliases):
            return None
        try:
            shape = np.broadcast_shapes(*(tensor.shape for tensor in whole.tensors))
        except ValueError:
            return None
        if not math.prod(shape) or output not in (shape, ()):
            return None
        if output != shape:
            given = (*case.args, *case.kwargs.values(), *(case.init or {}).values())
            reduction = 1 / (1 if "sum" in given else shape[0] if "batchmean" in given else math.prod(shape))
            case = _unreduced(case)
            cotangents = cotangents and [
                c if c is None else (c.double() * reduction).expand(shape) for c in cotangents
            ]
        if any(c is not None and c.shape != shape for c in cotangents or ()):
            return None
        tensors = [
            tensor if tensor.numel() == 1 and not spec.grad and tensor.dim() <= 1 else tensor.expand(shape)
            for (_, spec), tensor in zip(case.inputs, whole.tensors, strict=True)
        ]
        return Pointwise(case, tensors, cotangents, shape=shape, reduction=reduction)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def select(self, index: Array | range) -> Pointwise:
        """The elements at these row-major positions, as a call of rank 1."""

        def pick(tensor: Tensor) -> Tensor:
            if tensor.shape != self.shape:
                return tensor
            is_block = isinstance(index, range)
            return tensor.view(-1)[index[0] : index[-1] + 1] if is_block else take(tensor, np.asarray(index))

        cotangents = self.cotangents and [c if c is None else pick(c) for c in self.cotangents]
        return Pointwise(self.case, list(map(pick, self.tensors)), cotangents, shape=(len(index),))

    def finite(self) -> Array:
        """For each element, whether all its inputs are finite."""
        mask = np.ones(self.size, dtype=bool)
        for tensor in () if self.is_finite else self.tensors:
            mask &= np.isfinite(flat(tensor))
        return mask

    def summed(self, values: Array, shape: tuple[int, ...]) -> Tensor:
        """One number for each element, added up as the gradient of a broadcast input of this shape is."""
        return torch.from_numpy(values).view(self.shape).sum_to_size(shape)

    def reproduces(self, whole: Slots) -> bool:
        """Whether the separate elements give what the whole call gave.

        They do not where an argument lines up in another way (prelu's weight) or a mean is weighted.
        """
        index = np.arange(0, self.size, 1 if self.reduction else -(-self.size // _SAMPLE))
        chosen = self.select(index)
        parts, finite = attempt(lambda: chosen.values), chosen.finite()
        for name, tensor in whole.items():
            if name not in parts or parts[name].shape != index.shape:
                return False
            if tensor.shape == self.shape:
                mine, theirs, counts = flat(parts[name]), flat(take(tensor, index)), finite
            elif self.reduction is not None and not is_grad(name):
                mine, theirs = flat(parts[name].sum() * self.reduction), flat(tensor)
                counts = np.array([finite.all()])
            else:
                continue
            # At a non-finite input torch's answer may depend on the position, which is judged elsewhere.
            gap = np.abs(np.subtract(mine, theirs, dtype=np.result_type(mine, np.float64)))
            if (counts & np.isfinite(gap) & (gap > 1e-12 + 1e-6 * np.abs(theirs))).any():
                return False
        return True


def _unreduced(case: Case) -> Case:
    changed = map_arguments(case, lambda arg: "none" if arg in ("mean", "sum", "batchmean") else arg)
    if changed is not case:
        return changed
    if case.init is not None:
        return replace(case, init=case.init | {"reduction": "none"})
    return replace(case, kwargs=case.kwargs | {"reduction": "none"})
