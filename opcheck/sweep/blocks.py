"""Cuts a dtype's bit patterns into cases of bounded size."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from opcheck.cases.expand.specs import expand
from opcheck.cases.ids import identified
from opcheck.core.case import Case, Data
from opcheck.core.dtypes import FLOAT8, differentiable
from opcheck.errors import UsageError
from opcheck.runner.plan.selection import nearest
from opcheck.spec.load import builtin_traits, load_specs, parse_spec

USUAL = ("float16", "bfloat16", "float32")
BITS = {"float16": 16, "bfloat16": 16, "float32": 32, **dict.fromkeys(FLOAT8, 8)}
_BLOCK = 1 << 20
#: float32 by default: one value from every 4,096 neighbours, so 2,048 from each power of two.
_STRIDE = 1 << 12
#: Points on a sweep's plot.
CURVE = 512
#: The bins over all of float32 that those points are picked from.
_BINS = 1 << 15


@dataclass(frozen=True)
class Blocks:
    template: Case
    stride: int

    @property
    def inputs(self) -> int:
        return 2 ** BITS[self.template.dtype] // self.stride

    @property
    def count(self) -> int:
        return max(1, self.inputs // _BLOCK)

    @property
    def whole(self) -> Case:
        """The sweep as one case. It names the result, and is never run."""
        return self._case(0, self.inputs)

    def __iter__(self) -> Iterator[Case]:
        size = self.inputs // self.count
        return (self._case(first, size) for first in range(0, self.inputs, size))

    def _case(self, first: int, size: int) -> Case:
        tensor = replace(self.template.args[0], shape=(size,), data=Data("consecutive", (first, self.stride)))
        return identified(replace(self.template, args=(tensor,)))


def bins_of_block(exhaustive: bool) -> int:
    return _BINS * _BLOCK // 2**32 if exhaustive else _BINS


def operator_named(word: str) -> str:
    """A dotted name as it is; `silu` as the built-in operator that ends so."""
    if "." in word:
        return word
    known = sorted({spec.op for spec in load_specs() if spec.traits.elementwise and spec.template})
    found = [op for op in known if op.rpartition(".")[2] == word]
    if not found:
        raise UsageError(f"no built-in elementwise operator is called {word!r}{nearest(word, known)}")
    return found[0]


def blocks_of(
    op: str,
    dtype: str,
    kwargs: Mapping[str, Any],
    exhaustive: bool,
    modules: list[str],
    saturates: bool | None = None,
) -> Blocks:
    traits = builtin_traits(op)
    if traits is not None and not traits.elementwise:
        raise UsageError(f"{op} is not elementwise, so its inputs cannot be tried one by one")
    call = {"args": [{"shape": [1]}], "kwargs": dict(kwargs)}
    spec = parse_spec(
        {"op": op, "dtypes": [dtype], "grad": differentiable(dtype), "cases": [call]}, modules=modules
    )
    case = next(iter(expand(spec, "full")))
    case = replace(case, traits=msgspec.structs.replace(case.traits, elementwise=True, saturates=saturates))
    return Blocks(case, 1 if exhaustive or BITS[dtype] <= 16 else _STRIDE)
