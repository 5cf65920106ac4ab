"""Which keywords an operator takes, found without computing anything."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from opcheck.cases.operators.resolve import resolve
from opcheck.core.call import construct, invoke, placeholders
from opcheck.core.case import Case
from opcheck.errors import NotAnOperator, OperatorMissing

#: NumPy's names, which torch's argument parser takes besides its own.
_ALIASES = {"dim": ("axis",), "keepdim": ("keepdims",), "input": ("x", "a", "x1"), "other": ("x2",)}


class UnknownKeyword(NamedTuple):
    #: The dotted name of what does not take it.
    owner: str
    name: str
    known: Sequence[str]


def unknown_keywords(case: Case) -> list[UnknownKeyword]:
    """The reference decides. Where it takes anything or is not loaded, the operator does."""
    for name in filter(None, (case.reference, case.op)):
        try:
            found = _unknown(case, name, resolve(name))
        except (NotAnOperator, OperatorMissing):
            continue
        if found is not None:
            return found
    return []


def _unknown(case: Case, owner: str, function: Callable[..., Any]) -> list[UnknownKeyword] | None:
    def outside(names: Iterable[str], known: Sequence[str] | None) -> list[UnknownKeyword]:
        return [] if known is None else [UnknownKeyword(owner, n, known) for n in names if n not in known]

    if isinstance(function, type) and issubclass(function, torch.nn.Module):
        found = outside(case.init or (), _constructor_keywords(function))
        found += outside(case.kwargs, _python_keywords(function.forward, skip=1))
        return found or outside(case.state, _state_names(case, function))
    names = [*case.kwargs, *(case.init or ()), *case.state]
    if isinstance(function, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return outside(names, _schema_keywords(function))
    if not (inspect.isbuiltin(function) or inspect.ismethoddescriptor(function)):
        known = _python_keywords(function)
        return None if known is None else outside(names, known)
    # A builtin has no signature. Its schemas name most of what it takes, and its parser has the last word.
    packet = getattr(torch.ops.aten, function.__name__, None)
    known = _schema_keywords(packet) if isinstance(packet, torch._ops.OpOverloadPacket) else []
    known = list(dict.fromkeys("input" if name == "self" else name for name in known))
    aliases = [alias for name in known for alias in _ALIASES.get(name, ())]
    found = outside((name for name in names if name not in aliases), known)
    suspects = {unknown.name for unknown in found}
    return [u for u in found if not _parses(_without(case, suspects - {u.name}), function)]


def _without(case: Case, names: set[str]) -> Case:
    return replace(case, kwargs={name: arg for name, arg in case.kwargs.items() if name not in names})


def _python_keywords(function: Callable[..., Any], skip: int = 0) -> list[str] | None:
    """None if it takes any keyword."""
    if isinstance(function, torch.library.CustomOpDef):
        function = function._init_fn
    while inspect.isfunction(function) and function in torch._jit_internal.boolean_dispatched:
        # max_pool2d and its kin pick one of two functions with the same parameters.
        function = torch._jit_internal.boolean_dispatched[function]["if_true"]
    try:
        # A decorator may take keywords of its own, so the wrapped function counts only behind `**kwargs`.
        for follow in (False, True):
            given = list(inspect.signature(function, follow_wrapped=follow).parameters.values())[skip:]
            if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in given):
                return [p.name for p in given if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    except (TypeError, ValueError):
        pass
    return None


def _constructor_keywords(module: type) -> list[str] | None:
    """torch's `LSTM(*args, **kwargs)` passes them on to its base class. A user's class may do anything."""
    for base in module.__mro__:
        known = _python_keywords(base.__init__, skip=1)  # type: ignore[misc]
        if known is not None or not base.__module__.startswith("torch.nn."):
            return known
    return None


def _state_names(case: Case, kind: type) -> list[str] | None:
    """`functional_call` ignores a name that the module lacks, and runs with the module's random weights."""
    try:
        with torch.device("meta"):
            module = construct(case, kind)
    except Exception:
        return None
    return [
        f"{prefix}.{name}".lstrip(".")
        for prefix, part in module.named_modules(remove_duplicate=False)
        for name in (*part._parameters, *part._buffers, *(n for n, v in vars(part).items() if _is_slot(n, v)))
    ]


def _is_slot(name: str, value: object) -> bool:
    return not name.startswith("_") and (value is None or isinstance(value, torch.Tensor))


def _schema_keywords(op: Any) -> list[str]:
    overloads = [op] if isinstance(op, torch._ops.OpOverload) else [getattr(op, n) for n in op.overloads()]
    return list(dict.fromkeys(arg.name for overload in overloads for arg in overload._schema.arguments))


class _Intercepting(TorchFunctionMode):
    """torch parses a builtin's arguments first, and only then hands the call to a mode."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> None:
        return None


def _parses(case: Case, function: Callable[..., Any]) -> bool:
    tensors = placeholders(case, "meta")
    try:
        with _Intercepting():
            invoke(case, function, tensors)
    except Exception as error:
        return not isinstance(error, TypeError)
    return True
