"""A user's call as a flat set of named tensors and numbers, which is what a case can hold."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from opcheck.errors import UsageError

#: Is given the label and the value of something in a call, and returns what stands in its place.
Change = Callable[[str, Any], Any]


class Arguments:
    """Labels are the reference's parameter names: `x`, `weight`, and for what is nested `state.0`."""

    def __init__(self, inputs: Any, kwargs: Mapping[str, Any], reference: Callable[..., Any]) -> None:
        if isinstance(inputs, Mapping):
            inputs, kwargs = (), {**inputs, **kwargs}
        if isinstance(inputs, Tensor):
            inputs = (inputs,)
        if not isinstance(inputs, (tuple, list)):
            kind = type(inputs).__name__
            raise UsageError(f"inputs: expected the call's arguments, as in inputs=(x, w), not a {kind}")
        self._positional = dict(zip(_names(reference, len(inputs), kwargs), inputs, strict=True))
        self._keywords = dict(kwargs)
        #: The tensors and numbers, and the modules that are arguments, by label.
        self.values: dict[str, Any] = {}
        self.modules: dict[str, torch.nn.Module] = {}
        self._mapped(self._note)

    def rebuilt(self, values: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments, with `values` in the place of the given ones."""
        return self._mapped(values.get)

    def _note(self, label: str, value: Any) -> Any:
        if isinstance(value, torch.nn.Module):
            self.modules[label] = value
        elif isinstance(value, Tensor) or type(value) in (bool, int, float):
            self.values[label] = value
        return value

    def _mapped(self, change: Change) -> tuple[list[Any], dict[str, Any]]:
        args = [_mapped(name, value, change) for name, value in self._positional.items()]
        return args, {name: _mapped(name, value, change) for name, value in self._keywords.items()}


def _mapped(label: str, value: Any, change: Change) -> Any:
    """Containers are made anew, so that no call can change the user's."""
    if isinstance(value, (tuple, list)):
        items = [_mapped(f"{label}.{at}", item, change) for at, item in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, dict):
        other = copy.copy(value)
        other.update({key: _mapped(f"{label}.{key}", item, change) for key, item in value.items()})
        return other
    if _is_record(value):
        other = copy.copy(value)
        fields = vars(value) if hasattr(value, "__dict__") else (f.name for f in dataclasses.fields(value))
        for name in fields:
            if isinstance(item := getattr(value, name), (Tensor, tuple, list, dict, int, float)):
                object.__setattr__(other, name, _mapped(f"{label}.{name}", item, change))
        return other
    return change(label, value)


def _is_record(value: Any) -> bool:
    """A dataclass, or a plain object with tensors among its attributes."""
    if isinstance(value, Tensor) or callable(value) or inspect.ismodule(value):
        return False
    held = getattr(value, "__dict__", {}).values()
    return dataclasses.is_dataclass(value) or any(isinstance(item, Tensor) for item in held)


def _names(reference: Callable[..., Any], count: int, keywords: Mapping[str, Any]) -> Sequence[str]:
    names: list[str] = []
    function = reference.forward if isinstance(reference, torch.nn.Module) else reference
    # A function that is written in C has no signature.
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[at] if at < len(names) and names[at] not in keywords else f"arg{at}" for at in range(count)]
