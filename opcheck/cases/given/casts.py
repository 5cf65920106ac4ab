"""Keeps, in float64, which tensors of a function share memory across its casts.

`x.float()` is `x` itself in float32 and a copy in float64, and `x.double()` the other way round. A write to
the result would then reach the input in one run and not in the other. `x.view(torch.int32)` means the bits
that `x` has in its own dtype.
"""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

_CASTS = frozenset(("to", "type", "type_as", "float", "double", "half", "bfloat16", "as_tensor", "asarray"))


class Cast(NamedTuple):
    source: torch.dtype
    target: torch.dtype
    #: Whether it gave its operand back.
    is_idle: bool


#: For each place in the code, the casts that were made there, in turn.
Casts = dict[object, list[Cast]]


class RecordingCasts(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.casts: Casts = defaultdict(list)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if (place := _place_of_cast(func, args, kwargs or {})) and isinstance(result, Tensor):
            self.casts[place].append(Cast(args[0].dtype, result.dtype, result is args[0]))
        return result


class ReplayingCasts(TorchFunctionMode):
    def __init__(self, casts: Casts) -> None:
        super().__init__()
        self._casts, self._calls = casts, Counter[object]()
        self._twins: list[_Twins] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if seen := self._casts.get(place := _place_of_cast(func, args, kwargs)):
            # At other sizes a loop may have more turns.
            cast = seen[self._calls[place] % len(seen)]
            self._calls[place] += 1
            if func is Tensor.view:
                return self._bits(args[0], cast)
            return _as_recorded(cast, args[0], func(*args, **kwargs))
        result = func(*args, **kwargs)
        for twins in self._twins:
            twins.pass_on_writes()
        return result

    def _bits(self, operand: Tensor, cast: Cast) -> Tensor:
        if operand.dtype != cast.source:
            self._twins.append(_Twins(operand, cast.source))
            operand = self._twins[-1].narrow
        return operand.view(cast.target)


class _Twins:
    """A widened tensor, and a copy in its own dtype that stands for the same memory."""

    def __init__(self, wide: Tensor, dtype: torch.dtype) -> None:
        with _disable_current_modes():
            self._wide, self.narrow = wide.detach(), wide.detach().to(dtype)
        self._versions = self._wide._version, self.narrow._version

    def pass_on_writes(self) -> None:
        with _disable_current_modes():
            if self._wide._version != self._versions[0]:
                self.narrow.copy_(self._wide)
            elif self.narrow._version != self._versions[1]:
                self._wide.copy_(self.narrow)
        self._versions = self._wide._version, self.narrow._version


def _place_of_cast(func: Any, args: Any, kwargs: dict[str, Any]) -> object:
    """None if the call is no cast of a floating-point tensor."""
    if not (args and isinstance(args[0], Tensor) and args[0].is_floating_point()):
        return None
    reinterprets = func is Tensor.view and any(type(arg) is torch.dtype for arg in (*args, *kwargs.values()))
    if not (reinterprets or getattr(func, "__name__", "") in _CASTS):
        return None
    caller = sys._getframe(2)
    return caller.f_code, caller.f_lasti


def _as_recorded(cast: Cast, operand: Tensor, result: Tensor) -> Tensor:
    # A cast that gives other strides than a plain copy's was asked for a memory format.
    if cast.is_idle and result.stride() == torch.empty_like(operand, device="meta").stride():
        return operand
    return result.clone() if cast.source != cast.target and result is operand else result
