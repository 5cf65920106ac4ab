"""Fills in a template's choices and `$` names. `templates.py` says what each stands for."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from random import Random

import torch
from torch import Tensor

#: Every dtype holds these, so a comparison with one means the same in all of them.
_FLOATS = (0.0, 1.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 0.25, 1.5, -1.5, 3.0, 0.75, 6.0, 0.125)
_POSITIVE = (1, 2, 0.5, 0.25, 1.5, 3, 0.125, 1.0, 8.0)
_INTEGERS = (0, 1, -1, 2, 3, -2, -3, 4, 5, 7, 100)
_LENGTHS = (1, 2, 3, 4, 5, 8, 16)
_INTEGER_DTYPES = ("int64", "int64", "int32", "int32", "int16", "int8", "uint8")
_CHOICE = re.compile(r"\{([^{}]*)\}")


def chosen(random: Random, template: str) -> str:
    while _CHOICE.search(template):
        template = _CHOICE.sub(lambda choice: random.choice(choice[1].split("|")), template)
    return template


def is_of_kind(tensor: Tensor, kind: str) -> bool:
    own = "float" if tensor.is_floating_point() else "bool" if tensor.dtype == torch.bool else "integer"
    return kind in (own, "any") or (kind == "number" and own != "bool")


class Fields:
    """`variables` are those that an operator may take, `operand` among them."""

    def __init__(
        self,
        random: Random,
        operand: str,
        variables: Mapping[str, Tensor],
        floats: Sequence[str],
        dynamic: bool,
    ) -> None:
        self._random, self._operand, self._variables = random, operand, variables
        self._tensor = x = variables[operand]
        rank = max(x.dim(), 1)
        d, e = random.sample(range(rank), 2) if rank > 1 else (0, 0)
        size = x.shape[d] if x.dim() else 1
        d, e = (axis - rank * (random.random() < 0.3) for axis in (d, e))
        numbers = _FLOATS if x.is_floating_point() and random.random() < 0.75 else _INTEGERS
        self._values: dict[str, object] = {
            "x": operand,
            "d": d,
            "e": e,
            "n": f"{operand}.shape[{d}]" if dynamic else size,
            "i": random.randrange(size),
            "k": random.choice((*_LENGTHS, size)),
            "p": random.choice(_POSITIVE),
            **{name: f"({random.choice(numbers)})" for name in "cb"},
            "keep": random.random() < 0.5,
            "axes": sorted(random.sample(range(rank), random.randint(1, rank))),
            "order": random.sample(range(x.dim()), x.dim()),
            "float": f"torch.{random.choice(floats)}",
            "int": f"torch.{random.choice(_INTEGER_DTYPES)}",
        }

    def filled(self, template: str) -> str:
        return re.sub(r"\$([a-z]+)", lambda name: self._value(name[1]), template)

    def _value(self, name: str) -> str:
        if name not in self._values:
            self._values[name] = self._other(name)
        return str(self._values[name])

    def _other(self, name: str) -> str:
        random, x = self._random, self._tensor
        fitting = [other for other, tensor in self._variables.items() if self._fits(name, other, tensor)]
        if fitting and random.random() < 0.6:
            return random.choice(fitting)
        sizes = [f"{self._operand}.shape[{axis}]" for axis in range(x.dim())]
        if name != "same" and random.random() < 0.6:
            sizes = [
                "1" if random.random() < 0.3 else size for size in sizes[random.randint(0, len(sizes)) :]
            ]
        maker = {"mask": "MASK", "same": "INPUT"}.get(name, "WEIGHT")
        return f"{maker}({', '.join([*sizes, f'key={name!r}'])})"

    def _fits(self, name: str, other: str, tensor: Tensor) -> bool:
        x = self._tensor
        if name == "same":
            return other != self._operand and (tensor.shape, tensor.dtype) == (x.shape, x.dtype)
        pairs = zip(reversed(tensor.shape), reversed(x.shape), strict=False)
        broadcasts = all(theirs == own or 1 in (theirs, own) for theirs, own in pairs)
        return other != self._operand and broadcasts and (tensor.dtype == torch.bool) == (name == "mask")
