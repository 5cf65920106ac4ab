"""Values that show a detour through floating point, or a read of what should be ignored."""

from __future__ import annotations

from dataclasses import replace

from opcheck.cases.expand.derived.seeds import Derived, Seeds
from opcheck.cases.expand.generate import FULL, STANDARD
from opcheck.core.case import Data
from opcheck.spec.model import Values

#: By dtype: the powers of two past which float32 and float64 skip whole numbers.
_PAST = {"int32": (24,), "int64": (24, 53)}


def large_integers(seeds: Seeds) -> Derived:
    """Neighbours that a conversion to float32 or float64 would make equal."""
    if seeds.template.domain:
        return
    for dtype in (dtype for dtype in _PAST if dtype in seeds.spec.dtypes):
        for bits in _PAST[dtype]:
            near = [sign * (2**bits + step) for step in (1, 2, 3, 5) for sign in (1, -1)]
            calls = seeds.calls(dtype=dtype, data=Values("choice", (*near, 3, 7)))
            for position, seed in enumerate(calls):
                usual = bits == _PAST[dtype][-1] and position in (0, seeds.turn(len(calls), dtype))
                yield STANDARD if usual else FULL, seed.case


def triangles(seeds: Seeds) -> Derived:
    """An operator on a symmetric matrix reads one triangle, and which one shows only if they differ."""
    plain = seeds.plain()
    if plain is None or all(tensor.data.kind != "positive_definite" for _, tensor in plain.case.inputs):
        return
    for case in (seed.case for seed in (plain, *seeds.pairs())):
        tensors = (
            replace(tensor, data=Data("triangles")) if tensor.data.kind == "positive_definite" else tensor
            for _, tensor in case.inputs
        )
        yield STANDARD, case.with_inputs(tensors)
