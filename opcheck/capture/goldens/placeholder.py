"""What an operator returns that cannot be run here. It lets the test go on to its comparison."""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

_KEEPS = frozenset(("cpu", "npu", "numpy", "detach", "clone", "copy", "contiguous", "from_numpy", "asarray"))
_CASTS = frozenset(("to", "type", "astype", "float", "double", "half", "bfloat16", "int", "long"))
_RESHAPES = frozenset(("flatten", "ravel", "reshape", "view", "squeeze", "unsqueeze"))
_COMPARES = frozenset(
    ("allclose", "isclose", "equal", "array_equal", "eq", "ne", "not_equal", "sub", "subtract", "rsub")
)
#: How many outputs a loop over the result is given. `zip` with the expected values ends it sooner.
_OUTPUTS = 8


@dataclass(frozen=True)
class Route:
    """What a test did to a result before it compared it."""

    output: int | None = None
    #: Cast, or compared in a way that lets the dtypes differ.
    cast: bool = False
    reshaped: bool = False
    #: Anything else, after which it no longer stands for the output.
    altered: bool = False


class UnknownResult:
    """`heard` is told each value that this is compared with."""

    def __init__(self, operator: str, heard: Callable[[Route, Any], None], route: Route = Route()) -> None:
        self.operator_name, self._heard, self._route = operator, heard, route

    def _then(self, **changes: Any) -> UnknownResult:
        return UnknownResult(self.operator_name, self._heard, replace(self._route, **changes))

    def _altered(self, *args: Any, **kwargs: Any) -> UnknownResult:
        return self._then(altered=True)

    def _compared(self, other: Any, same_dtype: bool = False) -> UnknownResult:
        if isinstance(other, (list, tuple)) and self._route.output is None:
            for index, item in enumerate(other):
                self[index]._compared(item, same_dtype)
        elif isinstance(other, (Tensor, np.ndarray, np.generic)):
            self._heard(self._route if same_dtype else replace(self._route, cast=True), other)
        return self._altered()

    def _method(self, name: str, *args: Any, **kwargs: Any) -> UnknownResult:
        given = (*args, *kwargs.values())
        has_dtype = any(isinstance(value, torch.dtype) for value in given)
        if name in _KEEPS or (name == "to" and not has_dtype):
            return self
        if name in _COMPARES and args:
            return self._compared(args[0], name.endswith("close") and isinstance(args[0], Tensor))
        if name in _RESHAPES and not has_dtype:
            return self._then(reshaped=True)
        return self._then(cast=True) if name in _CASTS else self._altered()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _KEEPS | _CASTS | _RESHAPES | _COMPARES:
            return partial(self._method, name)
        return self if name == "data" else self._altered()

    def __getitem__(self, index: Any) -> UnknownResult:
        is_output = type(index) is int and index >= 0 and self._route == Route()
        return self._then(output=index) if is_output else self._altered()

    def __iter__(self) -> Iterator[UnknownResult]:
        """`a, b = result` takes exactly two, which only the caller's code tells."""
        caller = sys._getframe(1)
        opcode, count = caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2]
        return (
            self[index] for index in range(count if dis.opname[opcode] == "UNPACK_SEQUENCE" else _OUTPUTS)
        )

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return passed_to(getattr(func, "__name__", ""), args, kwargs or {})

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return passed_to(func.__name__, args, kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return passed_to(ufunc.__name__, args, kwargs)

    def __format__(self, spec: str) -> str:
        return f"the result of {self.operator_name}"

    __hash__ = object.__hash__
    __eq__ = __ne__ = __sub__ = __rsub__ = _compared  # type: ignore[assignment]
    __call__ = __setitem__ = __neg__ = __abs__ = __invert__ = __pow__ = __matmul__ = _altered
    __add__ = __radd__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _altered
    __lt__ = __le__ = __gt__ = __ge__ = __and__ = __or__ = _altered


def unknown_in(value: Any) -> UnknownResult | None:
    if isinstance(value, (list, tuple)):
        return next((found for found in map(unknown_in, value) if found is not None), None)
    return value if isinstance(value, UnknownResult) else None


def compare(first: Any, second: Any, same_dtype: bool) -> None:
    """Two values that a test holds to be equal."""
    if isinstance(first, UnknownResult):
        first._compared(second, same_dtype)
    elif isinstance(second, UnknownResult):
        second._compared(first, same_dtype)
    elif isinstance(first, (list, tuple)) and isinstance(second, (list, tuple)):
        for ours, theirs in zip(first, second, strict=False):
            compare(ours, theirs, same_dtype)


def passed_to(function: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """What a function of torch or NumPy gives when an unknown result is among its arguments."""
    name, unknown = function.strip("_"), unknown_in((*args, *kwargs.values()))
    if args and isinstance(args[0], UnknownResult):
        return args[0]._method(name, *args[1:], **kwargs)
    if name in _COMPARES and len(args) > 1 and isinstance(args[1], UnknownResult):
        return args[1]._method(name, args[0])
    if name.removesuffix("_as") in _CASTS | _RESHAPES:
        return args[0]  # As in `expected.to(result.dtype)`.
    return NotImplemented if unknown is None else unknown._altered()
