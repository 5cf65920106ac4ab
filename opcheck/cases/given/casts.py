"""Keeps, in float64, which of a function's casts are copies.

`x.float()` is `x` itself in float32 and a copy in float64, and `x.double()` the other way round. A write to
the result would then reach the input in one run and not in the other.
"""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_CASTS = frozenset(("to", "type", "type_as", "float", "double", "half", "bfloat16", "as_tensor", "asarray"))

#: For each place in the code, whether the cast there kept the dtype and gave its operand, call by call.
#: None where it made a copy for another reason.
Casts = dict[object, list[bool | None]]


class _Watching(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") not in _CASTS or not (args and _is_float(args[0])):
            return result
        caller = sys._getframe(1)
        return self.cast((caller.f_code, caller.f_lasti), args[0], result) if _is_float(result) else result

    def cast(self, place: object, operand: Tensor, result: Tensor) -> Tensor:
        raise NotImplementedError


class RecordingCasts(_Watching):
    def __init__(self) -> None:
        super().__init__()
        self.casts: Casts = defaultdict(list)

    def cast(self, place: object, operand: Tensor, result: Tensor) -> Tensor:
        self.casts[place].append(
            result is operand if result.dtype != operand.dtype else result is operand or None
        )
        return result


class ReplayingCasts(_Watching):
    def __init__(self, casts: Casts) -> None:
        super().__init__()
        self._casts, self._calls = casts, Counter[object]()

    def cast(self, place: object, operand: Tensor, result: Tensor) -> Tensor:
        # At other sizes a loop may have more turns.
        seen = self._casts.get(place, [None])
        was_operand = seen[self._calls[place] % len(seen)]
        self._calls[place] += 1
        if was_operand and (result.dtype, result.stride()) == (operand.dtype, _strides_of_copy(operand)):
            return operand
        return result.clone() if was_operand is False and result is operand else result


def _strides_of_copy(tensor: Tensor) -> tuple[int, ...]:
    """A cast that gives others was asked for a memory format."""
    return torch.empty_like(tensor, device="meta").stride()


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()
