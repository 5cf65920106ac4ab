"""Calls a case's operator on given tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from opcheck.core.case import Arg, Case, Constant, TensorSpec


def bind(case: Case, tensors: Sequence[Tensor]) -> tuple[tuple[Any, ...], dict[str, Any], dict[str, Tensor]]:
    """Positional arguments, keyword arguments and module state, with `tensors` in their places."""
    supply = iter(tensors)
    args = _filled(case.args, supply)
    kwargs = dict(zip(case.kwargs, _filled(case.kwargs.values(), supply), strict=True)) if case.kwargs else {}
    return args, kwargs, dict(zip(case.state, supply, strict=False)) if case.state else {}


def invoke(case: Case, function: Callable[..., Any], tensors: Sequence[Tensor], **extra: Any) -> Any:
    """Call `function` as the case says. `extra` is for `out=`."""
    args, kwargs, state = bind(case, tensors)
    if case.init is None:
        return function(*args, **kwargs, **state, **extra)
    init = dict(zip(case.init, _filled(case.init.values(), iter(())), strict=True))
    if not isinstance(function, type):
        return function(*args, **init, **kwargs, **state, **extra)
    module = function(**init)
    return torch.func.functional_call(module, state, args, kwargs) if state else module(*args, **kwargs)


def flatten(result: Any) -> list[Tensor]:
    """The tensors of a result, in order. A Python number becomes a rank-0 tensor; None is left out."""
    if isinstance(result, Tensor):
        return [result]
    if isinstance(result, (tuple, list)):
        return [tensor for item in result for tensor in flatten(item)]
    if isinstance(result, float):
        return [torch.tensor(result, dtype=torch.float64)]
    if isinstance(result, (bool, int, complex)):
        return [torch.tensor(result)]
    if result is None:
        return []
    raise TypeError(f"the operator returned a {type(result).__name__}, not tensors")


def _filled(args: Iterable[Arg], supply: Iterator[Tensor]) -> tuple[Any, ...]:
    filled = []
    for arg in args:
        if isinstance(arg, TensorSpec):
            arg = next(supply)
        elif isinstance(arg, tuple):
            arg = _filled(arg, supply)
        elif isinstance(arg, Constant):
            arg = getattr(torch, arg.name)
        filled.append(arg)
    return tuple(filled)
