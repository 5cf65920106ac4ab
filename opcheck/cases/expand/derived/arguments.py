"""Other kinds of argument: Python numbers, other dtypes, neutral values and empty lists."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from opcheck.cases.expand.derived.seeds import Derived, Seeds
from opcheck.cases.expand.generate import FULL, STANDARD
from opcheck.cases.expand.recipes import draw
from opcheck.core.case import Arg, Case, TensorSpec
from opcheck.spec.model import Tensor

#: Where an argument stands: its position, or its keyword.
Slot = int | str
#: Keywords that name dimensions, or guard a division. No value of theirs makes an operator do nothing.
_NEVER_NEUTRAL = ("dim", "dims", "eps")


def numbers(seeds: Seeds) -> Derived:
    """A Python number of each kind in the place of each operand, and a tensor in the place of each number."""
    if not seeds.spec.traits.elementwise:
        return
    whole = [dtype for dtype in ("int64", "int32") if dtype in seeds.spec.dtypes][:1]
    for dtype in dict.fromkeys((*seeds.dtypes, *whole)):
        seed = seeds.plain(dtype=dtype)
        if seed is None:
            continue
        case, level = seed.case, STANDARD if dtype in (seeds.dtypes[0], *whole) else FULL
        operands = _operands(case)
        for slot in operands if len(operands) > 1 else ():
            for number in (3, 0.9, True):
                yield FULL if number is True else level, with_argument(case, slot, number)
        for slot, arg in arguments(case):
            if type(arg) in (int, float) and seeds.spec.family == "unary":
                tensor = replace(case.inputs[0][1], shape=(), data=draw("constant", Tensor(()), dtype))
                yield level, with_argument(case, slot, tensor)


def mixed_dtypes(seeds: Seeds) -> Derived:
    """Each operand in a dtype of another kind, and with no dimensions, which counts for less in promotion."""
    seed = seeds.plain()
    if seed is None or not seeds.spec.traits.elementwise or len(operands := _operands(seed.case)) < 2:
        return
    case = seed.case
    others = [dtype for dtype in ("int32", "bool", "float64", "uint8") if dtype in seeds.spec.dtypes]
    for number, other in enumerate(others):
        if (typed := seeds.changed(seed, other)) is None:
            continue
        given = dict(arguments(typed.case))
        for slot in operands:
            yield STANDARD if number < 2 else FULL, with_argument(case, slot, given[slot])
            usual = other == "float64" and slot == operands[0]
            yield STANDARD if usual else FULL, with_argument(case, slot, replace(given[slot], shape=()))


def identities(seeds: Seeds) -> Derived:
    """Arguments that leave nothing to do, with which a kernel may return its input and not a copy."""
    seen: set[tuple[Any, ...]] = set()
    for seed in seeds.calls():
        case = seed.case
        if not case.inputs:
            continue
        shape = case.inputs[0][1].shape
        dim = seed.axes.dim
        slots = {slot: arg for slot, arg in arguments(case) if slot not in _NEVER_NEUTRAL and arg != dim}
        for slot, arg in slots.items():
            # Once for each argument, and again beside each mode of the operator.
            key = (slot, type(arg), *(word for _, word in arguments(case) if isinstance(word, str)))
            if key not in seen:
                seen.add(key)
                for neutral in _neutral(arg, shape):
                    yield STANDARD, with_argument(case, slot, neutral)
    yield from _whole_windows(seeds)
    if (plain := seeds.plain()) and seeds.spec.traits.elementwise:
        for slot in _operands(plain.case)[1:]:
            for neutral in (0, 1):
                yield STANDARD, with_argument(plain.case, slot, neutral)


def _whole_windows(seeds: Seeds) -> Derived:
    """A window that covers the input takes a global kernel, which may know none of the options."""
    calls = seeds.calls()
    own = {
        slot: size
        for seed in calls
        for slot, arg in enumerate(seed.case.args)
        if seed.case.inputs and (size := _own_size(arg, seed.case.inputs[0][1].shape))
    }
    for slot, size in own.items():
        for seed in seeds.each_option():
            if slot < len(seed.case.args):
                yield STANDARD, with_argument(seed.case, slot, size)


def no_dims(seeds: Seeds) -> Derived:
    """An empty list of dimensions means all of them to some operators and none to others."""
    seen = set()
    for seed in seeds.calls():
        for slot, arg in arguments(seed.case):
            if slot in ("dim", "dims") and isinstance(arg, tuple):
                key = tuple(name for name in seed.case.kwargs if name in ("keepdim", "dim", "dims"))
                if key not in seen:
                    seen.add(key)
                    yield STANDARD, with_argument(seed.case, slot, ())
                    yield (
                        STANDARD,
                        with_argument(seed.case, slot, tuple(range(len(seed.case.inputs[0][1].shape)))),
                    )


def arguments(case: Case) -> Iterator[tuple[Slot, Arg]]:
    yield from enumerate(case.args)
    yield from case.kwargs.items()


def with_argument(case: Case, slot: Slot, value: Arg) -> Case:
    if isinstance(slot, str):
        return replace(case, kwargs={**case.kwargs, slot: value})
    return replace(case, args=(*case.args[:slot], value, *case.args[slot + 1 :]))


def _operands(case: Case) -> list[Slot]:
    return [slot for slot, arg in arguments(case) if isinstance(arg, TensorSpec) and arg.dtype == case.dtype]


def _neutral(arg: Arg, shape: tuple[int, ...]) -> list[Arg]:
    """Nothing added, a factor of one, the size that the input has already, and its order of dimensions."""
    if type(arg) in (int, float) and math.isfinite(arg):
        return [type(arg)(0), type(arg)(1)]
    if not isinstance(arg, tuple) or not arg or any(type(item) not in (int, float) for item in arg):
        return []
    if arg == shape[-len(arg) :]:
        return []
    if sorted(item % len(arg) for item in arg) == list(range(len(shape))):
        return [tuple(range(len(shape)))]
    kind = type(arg[0])
    return [(kind(0),) * len(arg), (kind(1),) * len(arg), *filter(None, [_own_size(arg, shape)])]


def _own_size(arg: Arg, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """The input's innermost sizes, in place of an argument that may be a window or an output's size."""
    if isinstance(arg, tuple) and 0 < len(arg) < len(shape) and all(type(n) is int and n for n in arg):
        return shape[-len(arg) :]
    return None
