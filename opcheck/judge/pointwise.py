"""An elementwise case as a list of separate elements, so that any of them can be evaluated alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from opcheck.core.case import Case
from opcheck.judge.arrays import Array, flat, take
from opcheck.judge.evaluate import Cotangents, Slots, evaluate_wide, is_grad, map_arguments
from opcheck.judge.meaning import wide_inputs

_SAMPLE = 32


@dataclass(frozen=True)
class Pointwise:
    """Every tensor has `shape`, but for single numbers whose gradient is not asked for.

    Those keep their shape, because a rank-0 tensor promotes differently and some arguments must be one.
    """

    case: Case
    tensors: Sequence[Tensor]
    cotangents: Cotangents | None
    shape: tuple[int, ...]
    #: For a reduced loss, the factor from the sum of the elements to the output.
    reduction: float | None = None

    @staticmethod
    def of(
        case: Case, tensors: Sequence[Tensor], cotangents: Cotangents | None, output: tuple[int, ...]
    ) -> Pointwise | None:
        """None if the inputs do not line up with the output in the ordinary way."""
        try:
            shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
        except ValueError:
            return None
        if not math.prod(shape):
            return None
        reduction = None
        if output != shape:
            if output:
                return None
            given = (*case.args, *case.kwargs.values(), *(case.init or {}).values())
            reduction = 1 / (1 if "sum" in given else shape[0] if "batchmean" in given else math.prod(shape))
            case = _unreduced(case)
        spread = [
            tensor if tensor.numel() == 1 and not spec.grad and tensor.dim() <= 1 else tensor.expand(shape)
            for (_, spec), tensor in zip(case.inputs, tensors, strict=True)
        ]
        if cotangents is not None and reduction is not None:
            cotangents = [c if c is None else (c.double() * reduction).expand(shape) for c in cotangents]
        elif cotangents is not None and any(c is not None and c.shape != shape for c in cotangents):
            return None
        return Pointwise(case, spread, cotangents, shape, reduction)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def select(self, index: Array) -> Pointwise:
        """The elements at these row-major positions, as a case of rank 1."""
        where = tuple(map(torch.from_numpy, np.unravel_index(index, self.shape or (1,))))

        def pick(tensor: Tensor) -> Tensor:
            return tensor.reshape(self.shape or (1,))[where] if tensor.shape == self.shape else tensor

        return self._with(pick, (index.size,))

    def blocks(self, size: int) -> Iterator[tuple[int, Pointwise]]:
        """(first position, elements) for consecutive runs of `size` elements."""
        for start in range(0, self.size, size):
            part = slice(start, min(start + size, self.size))

            def cut(tensor: Tensor, part: slice = part) -> Tensor:
                return tensor.view(-1)[part] if tensor.shape == self.shape else tensor

            yield start, self._with(cut, (part.stop - start,))

    def reference(self) -> Slots:
        return evaluate_wide(self.case, wide_inputs(self.case, self.tensors), self.cotangents)

    def reproduces(self, whole: Slots) -> bool:
        """Whether the separate elements give what the whole call gave.

        They do not where an argument lines up in another way (prelu's weight) or a mean is weighted.
        """
        sample = np.unique(np.linspace(0, self.size - 1, _SAMPLE).astype(np.int64))
        index = sample if self.reduction is None else np.arange(self.size)
        try:
            chosen = self.select(index)
            parts, finite = chosen.reference(), chosen.finite()
        except (RuntimeError, TypeError, ValueError, IndexError):
            return False
        for name, tensor in whole.items():
            if name not in parts or parts[name].shape != index.shape:
                return False
            if tensor.shape == self.shape:
                mine, theirs = flat(parts[name]), take(tensor, index)
            elif self.reduction is not None and not is_grad(name):
                mine, theirs = flat(parts[name].sum() * self.reduction), flat(tensor)
            else:
                continue
            # At a non-finite input torch's answer may depend on the position, which is judged elsewhere.
            agree = (
                np.isclose(mine, theirs, rtol=1e-6, atol=1e-12) | ~np.isfinite(mine) | ~np.isfinite(theirs)
            )
            if not (agree | ~(finite if agree.shape == finite.shape else finite.all())).all():
                return False
        return True

    def finite(self) -> Array:
        """For each element, whether all its inputs are finite."""
        mask = torch.ones(self.shape, dtype=torch.bool)
        for tensor in self.tensors:
            mask = mask & tensor.isfinite()
        return mask.numpy().reshape(-1)

    def _with(self, change: Callable[[Tensor], Tensor], shape: tuple[int, ...]) -> Pointwise:
        cotangents = self.cotangents and [c if c is None else change(c) for c in self.cotangents]
        return Pointwise(self.case, [change(t) for t in self.tensors], cotangents, shape)


def _unreduced(case: Case) -> Case:
    changed = map_arguments(case, lambda arg: "none" if arg in ("mean", "sum", "batchmean") else arg)
    if changed is not case:
        return changed
    if case.init is not None:
        return replace(case, init=case.init | {"reduction": "none"})
    return replace(case, kwargs=case.kwargs | {"reduction": "none"})
