"""Reads a call's arguments: scalars, lists, tensors, and `$name` variables."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from opcheck.core import dtypes
from opcheck.errors import did_you_mean
from opcheck.spec.fields import Field
from opcheck.spec.model import TORCH_NAMES, Arguments, Bindings, Tensor, TorchName
from opcheck.spec.sharing import check_sharing
from opcheck.spec.tensors import read_tensor
from opcheck.userfiles import MAX_DEPTH, MAX_VALUES, DottedThousands, YamlList, YamlMap, line_of, separator_in

CALL_KEYS = ("args", "kwargs", "init", "state")
#: As an argument or a tensor's key, this leaves it out.
DEFAULT = "default"

_VARIABLE = re.compile(r"\$\w+")
_SEPARATED_NUMBER = re.compile(
    r"[-+]?(\d+,\d+(e[-+]?\d+)?|\d{1,3}([,.'\s]\d{3})+[,.'\s]\d+|\d{1,3}['\s]\d{3})"
)


def read_arguments(
    call: Mapping[str, Field], bindings: Bindings, keywords: Bindings | None = None
) -> Arguments:
    """`keywords` are further keyword arguments, which yield to the call's own."""
    substitution = _Substitution(bindings)
    fill = substitution.field
    origins: dict[str, Field] = {}

    def named(fields: Mapping[str, Field]) -> dict[str, Any]:
        filled = {name: fill(fields[name]) for name in sorted(fields)}
        for name, field in filled.items():
            if not all(part.isidentifier() or part.isdigit() for part in name.split(".")):
                raise field.error(f"{name!r} is not the name of an argument")
        kept = {name: field for name, field in filled.items() if field.value != DEFAULT}
        origins.update(kept)
        return {name: _argument(field, name) for name, field in kept.items()}

    given = {key: call[key].mapping() for key in CALL_KEYS[1:] if key in call}
    args = fill(call["args"]).items() if "args" in call else []
    state = named(given.get("state", {}))
    for name, value in state.items():
        if not isinstance(value, Tensor):
            raise given["state"][name].expected("a tensor")
    init = named(given["init"]) if "init" in given else None
    if init and any(isinstance(leaf, Tensor) for leaf in leaves(tuple(init.values()))):
        raise call["init"].error("'init' takes no tensors; give parameters and buffers under 'state'")
    arguments = Arguments(
        tuple(_argument(item) for item in args if item.value != DEFAULT),
        named({**(keywords or {}), **given.get("kwargs", {})}),
        init,
        state,
        "dtype" in substitution.used,
        origins,
    )
    tensors = tensors_of(arguments)
    if any(tensor.memory or tensor.mirrored for tensor in tensors):
        check_sharing(tensors, next(call[key] for key in CALL_KEYS if key in call))
    return arguments


def leaves(argument: Any) -> list[Any]:
    return [leaf for item in argument for leaf in leaves(item)] if isinstance(argument, tuple) else [argument]


def leaves_of(arguments: Arguments) -> list[Any]:
    named = (*arguments.kwargs.values(), *arguments.state.values(), *(arguments.init or {}).values())
    return leaves((*arguments.args, *named))


def tensors_of(arguments: Arguments) -> list[Tensor]:
    return [leaf for leaf in leaves_of(arguments) if isinstance(leaf, Tensor)]


def _argument(field: Field, name: str = "") -> Any:
    value = field.value
    if isinstance(value, Mapping):
        return read_tensor(field)
    if isinstance(value, (list, tuple)):
        return tuple(_argument(item) for item in field.items())
    if isinstance(value, str):
        if _SEPARATED_NUMBER.fullmatch(value):
            raise field.error(separator_in(value))
        bare = value.removeprefix("torch.")
        if bare in TORCH_NAMES:
            return TorchName(bare)
        # A bare `half` can be an operator's own word, so an alias counts only where a dtype is due.
        if value in dtypes.ALL or bare != value or name.endswith("dtype"):
            return TorchName(field.dtype())
        return value
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise field.error(f"{value} does not fit in 64 bits; write it as a float")
    if isinstance(value, DottedThousands):
        return float(value)
    if value is None or isinstance(value, (bool, int, float, complex)):
        return math.nan if value != value and isinstance(value, float) else value
    raise field.expected("a number, text, a list or a tensor")


class _Substitution:
    """Replaces variables. They may name each other, so depth and size are limited as for aliases."""

    def __init__(self, bindings: Bindings) -> None:
        self.bindings = bindings
        self.count = 0
        self.used: set[str] = set()

    def field(self, field: Field) -> Field:
        return field.holding(self.value(field.value, field, 0))

    def inner(self, parent: Any, key: Any, origin: Field, depth: int) -> Any:
        item = parent[key]
        if isinstance(item, str):
            origin = origin._replace(line=line_of(parent, key) or origin.line)
        return self.value(item, origin, depth + 1)

    def value(self, value: Any, origin: Field, depth: int) -> Any:
        self.count += 1
        if depth > MAX_DEPTH or self.count > MAX_VALUES:
            raise origin.error("variables refer to each other without end, or expand past the limit")
        if isinstance(value, str) and _VARIABLE.fullmatch(value):
            if value[1:] not in self.bindings:
                hint = did_you_mean(value, [f"${name}" for name in self.bindings])
                raise origin.error(f"{value} is not set under 'matrix'{hint}")
            self.used.add(value[1:])
            return self.value(self.bindings[value[1:]].value, origin, depth + 1)
        copy: Any
        if isinstance(value, Mapping):
            copy = YamlMap({key: self.inner(value, key, origin, depth) for key in value})
        elif isinstance(value, (list, tuple)):
            copy = YamlList([self.inner(value, position, origin, depth) for position in range(len(value))])
        else:
            return value
        copy.line, copy.lines = getattr(value, "line", None), getattr(value, "lines", {})
        return copy
