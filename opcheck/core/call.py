"""Calls a case's operator on given tensors."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import torch
from torch import Tensor

from opcheck.core.case import Bound, Case, Constant

#: torch can do nothing with such a tensor but view it, so it is judged as the bytes that it is.
PACKED_FLOAT4: Any = getattr(torch, "float4_e2m1fn_x2", None)


@dataclass(frozen=True)
class Staged:
    """A user's function, which is all that a compiler may see, and the code that gives it its arguments."""

    inner: Callable[..., Any]
    #: Calls `inner`, or what was made of it, given a case's keyword arguments.
    outer: Callable[[Callable[..., Any], dict[str, Any]], Any]
    #: The labels of the inputs that an exported model holds as constants.
    weights: Collection[str] = ()

    def __call__(self, /, **values: Any) -> Any:
        return self.outer(self.inner, values)


def bind(case: Case, tensors: Sequence[Tensor]) -> Bound:
    """The case's arguments as torch takes them, with `tensors` in their places."""
    return case.bind(tensors, _constant)


def invoke(case: Case, function: Callable[..., Any], tensors: Sequence[Tensor], **extra: Any) -> Any:
    """Call `function` as the case says. `extra` is for `out=`."""
    bound = bind(case, tensors)
    if makes_module(case, function):
        return call_module(function(**bound.init), bound.state, bound.args, bound.kwargs)
    return function(*bound.args, **bound.keywords, **extra)


def invoke_functionally(case: Case, function: Callable[..., Any], tensors: Sequence[Tensor]) -> list[Tensor]:
    """The results of a call that leaves `tensors` as they are: an in-place one is given copies.

    A program's results are followed by the inputs that it writes to.
    """
    if case.is_program:
        tensors = [tensor.clone() if at in case.writable else tensor for at, tensor in enumerate(tensors)]
        return [*flatten(invoke(case, function, tensors)), *(tensors[at] for at in case.writable)]
    tensors = [tensor.clone() if at in case.targets else tensor for at, tensor in enumerate(tensors)]
    return flatten(invoke(case, function, tensors)) or [tensors[at] for at in case.targets]


def alias_of(case: Case, position: int, tensors: Sequence[Tensor]) -> Tensor:
    """The input at `position`, which is among `case.aliases`, from the inputs before it."""
    first = tensors[case.aliases[position]]
    return first.mT if case.inputs[position][1].mirrored else first


def makes_module(case: Case, function: Callable[..., Any]) -> bool:
    """If not, a function that stands in for a module takes the constructor's arguments and the state too."""
    return case.init is not None and isinstance(function, type)


def construct(case: Case, kind: Callable[..., Any]) -> Any:
    return kind(**case.bind([None] * len(case.inputs), _constant).init)


def call_module(module: Any, state: dict[str, Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return torch.func.functional_call(module, state, args, kwargs) if state else module(*args, **kwargs)


def as_function(case: Case, forward: Callable[..., Any]) -> Callable[..., Any]:
    """What `invoke` can call in place of the case's module. `forward` is `call_module` for one instance."""

    def function(*args: Any, **named: Any) -> Any:
        state, kwargs = ({name: named[name] for name in group} for group in (case.state, case.kwargs))
        return forward(state, args, kwargs)

    return function


def placeholders(case: Case, device: str = "cpu") -> list[Tensor]:
    """One tensor for each input. Given the same one twice, an exporter turns `a - b` into `b - b`."""
    return [torch.empty(s.shape, dtype=getattr(torch, s.dtype), device=device) for _, s in case.inputs]


def flatten(result: Any) -> list[Tensor]:
    """The tensors of a result, in order. A Python number becomes a rank-0 tensor; None is left out."""
    if isinstance(result, Tensor):
        return [result.view(torch.uint8) if result.dtype is PACKED_FLOAT4 else result]
    if isinstance(result, (tuple, list)):
        return [tensor for item in result for tensor in flatten(item)]
    if isinstance(result, Mapping):
        # By key, since a kernel need not fill its result in the reference's order.
        return flatten([result[key] for key in sorted(result, key=str)])
    if is_dataclass(result):
        return flatten({field.name: getattr(result, field.name) for field in fields(result)})
    if isinstance(result, float):
        return [torch.tensor(result, dtype=torch.float64)]
    if isinstance(result, (bool, int, complex)):
        return [torch.tensor(result)]
    if result is None:
        return []
    raise TypeError(f"the operator returned a {type(result).__name__}, not tensors")


def _constant(constant: Constant) -> Any:
    return getattr(torch, constant.name)
