"""Calls a case's operator on given tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opcheck.cases.model import Arg, Case, Constant, TensorSpec, map_leaves


def bind(case: Case, tensors: Sequence[Tensor]) -> tuple[tuple[Any, ...], dict[str, Any], dict[str, Tensor]]:
    """Positional arguments, keyword arguments and module state, with `tensors` in their places."""
    supply = iter(tensors)

    def real(leaf: Arg) -> Any:
        return next(supply) if isinstance(leaf, TensorSpec) else _constant(leaf)

    args = map_leaves(case.args, real)
    kwargs = {name: map_leaves(arg, real) for name, arg in case.kwargs.items()}
    return args, kwargs, {name: next(supply) for name in case.state}


def invoke(case: Case, function: Callable[..., Any], tensors: Sequence[Tensor], **extra: Any) -> Any:
    """Call `function` as the case says. `extra` is for `out=`."""
    args, kwargs, state = bind(case, tensors)
    if case.init is None or not isinstance(function, type):
        init = {name: map_leaves(arg, _constant) for name, arg in (case.init or {}).items()}
        return function(*args, **init, **kwargs, **state, **extra)
    module = function(**{name: map_leaves(arg, _constant) for name, arg in case.init.items()})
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


def _constant(leaf: Arg) -> Any:
    return getattr(torch, leaf.name) if isinstance(leaf, Constant) else leaf
