"""Writes the arguments of a test's function in terms of the operator's. Tensors are told by their values."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

ARRAYS = (Tensor, np.ndarray, np.generic)
#: A longer list of numbers is data, not a setting.
_LITERAL = 256


class Unusable(Exception):
    """Why a test's function cannot be the reference."""


def as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value.detach()
    if value.dtype.kind not in "biufc":
        return torch.from_numpy(np.array(value, dtype="float32"))
    return torch.from_numpy(np.array(value))


def leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """The tensors and arrays in a value, each with the expression that reaches it."""
    if isinstance(value, ARRAYS):
        yield path, value
    elif isinstance(value, (list, tuple, dict)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}[{key!r}]")


def same_values(wide: Tensor, rounded: Tensor) -> bool:
    """Whether `rounded` is `wide`, perhaps cast or reshaped."""
    if wide.numel() != rounded.numel():
        return False
    first, second = wide.reshape(-1), rounded.reshape(-1)
    if not second.is_floating_point() and first.dtype != second.dtype:
        second = second.to(torch.promote_types(first.dtype, second.dtype))
    for part in (slice(64), slice(None)):
        ours, theirs = first[part].to(second.dtype), second[part]
        if not bool(((ours == theirs) | ((ours != ours) & (theirs != theirs))).all()):
            return False
    return True


class Translator:
    """`attributes` are those that the function reads of any object. `home` is the test file's module."""

    def __init__(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], attributes: Collection[str], home: str
    ) -> None:
        self._attributes, self._home = attributes, home
        self._given = [(f"args[{i}]", v) for i, v in enumerate(args)]
        self._given += [(f"kwargs[{key!r}]", v) for key, v in kwargs.items()]
        self.tensors = dict(leaf for path, value in self._given for leaf in leaves(value, path))
        self.used: set[str] = set()

    def expression(self, value: Any, name: str) -> str:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, ARRAYS):
            return self._tensor(value, name)
        if isinstance(value, (float, complex)) and not math.isfinite(abs(value)):
            return f"{type(value).__name__}({str(value)!r})"
        if isinstance(value, torch.device) or (isinstance(value, str) and value.partition(":")[0] == "npu"):
            return "'cpu'"
        if value is None or type(value) in (bool, int, float, complex, str, torch.dtype):
            return repr(value)
        if isinstance(value, np.dtype):
            return f"numpy.dtype({value.name!r})"
        if isinstance(value, type) and value.__module__ in ("numpy", self._home):
            return value.__name__ if value.__module__ == self._home else f"numpy.{value.__name__}"
        if isinstance(value, (list, tuple)) and not hasattr(value, "_fields") and len(value) <= _LITERAL:
            items = ", ".join(self.expression(item, name) for item in value)
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        if isinstance(value, dict):
            pairs = (f"{self.expression(k, name)}: {self.expression(v, str(k))}" for k, v in value.items())
            return "{" + ", ".join(pairs) + "}"
        if type(value) is SimpleNamespace:
            return f"types.SimpleNamespace({', '.join(self._state(value))})"
        if type(value).__module__ == self._home and hasattr(value, "__dict__"):
            return f"_instance({', '.join([type(value).__name__, *self._state(value)])})"
        raise Unusable(f"takes a {type(value).__name__} as `{name}`, which cannot be written out")

    def _state(self, owner: Any) -> list[str]:
        return [f"{k}={self.expression(v, k)}" for k, v in vars(owner).items() if k in self._attributes]

    def _tensor(self, value: Any, name: str) -> str:
        wanted, helper = as_tensor(value), "_tensor" if isinstance(value, Tensor) else "_array"
        # Equal tensors are told apart by their keyword, and failing that by their order.
        order = sorted(self.tensors, key=lambda path: (repr(name) not in path, path in self.used))
        for view in ("", ".reshape", ".mT"):
            for path in order:
                given = self.tensors[path]
                given = given.mT if view == ".mT" and given.dim() > 1 else given
                if (view == ".reshape" or given.shape == wanted.shape) and same_values(wanted, given):
                    self.used.add(path)
                    suffix = f".reshape({list(wanted.shape)})" if view == ".reshape" else view
                    return f"{helper}({path}{suffix}, {wanted.dtype})"
        for path, given in self._given if wanted.numel() <= _LITERAL else ():
            if (
                isinstance(given, (list, tuple))
                and not any(leaves(given, ""))
                and list(given) == wanted.tolist()
            ):
                return f"{helper}({path}, {wanted.dtype})"
        if not wanted.any() or (wanted == 1).all():
            return (
                f"{helper}(torch.{'ones' if wanted.any() else 'zeros'}({list(wanted.shape)}), {wanted.dtype})"
            )
        raise Unusable(f"takes a tensor `{name}` that is none of the operator's arguments")
