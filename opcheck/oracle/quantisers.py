"""Finds the steps at which a reference quantises, and how far rounding can have moved the input of each.

Invariant: a step whose input was not computed has no reach, so a bare cast or `round` is held to its ties.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opcheck.core.formats import is_narrow
from opcheck.core.widening import EagerMode
from opcheck.oracle.composite import GAIN, StepRounding
from opcheck.oracle.evaluate import Slots, attempt, evaluate
from opcheck.oracle.precision import HALVES, inexact, standard
from opcheck.oracle.primitives import Args, Kwargs, Primitives, name_of_step
from opcheck.oracle.reference import Reference
from opcheck.oracle.saturation import cast_in

_WHOLE = frozenset(("round", "floor", "ceil", "trunc"))
#: Hand-written quantisers pick a level with these, but so does much else.
_CHOICES = frozenset(("gt", "ge", "lt", "le", "argmin"))
#: These scale their input themselves.
_SCALING = ("fake_quantize_", "_fake_quantize_per", "floor_divide")
#: All that it takes to work out a scale and apply it.
_OF_A_SCALE = frozenset(("mul", "div", "add", "sub", "rsub", "reciprocal", "log2", "exp2", "pow", "ldexp"))
_RUNS, _FACTOR = 16, 3
#: So many roundings cover a product with the reciprocal, or an approximate division, in place of a quotient.
_LEAST = 16


class Quantiser(NamedTuple):
    """One step of a call."""

    name: str
    #: What it is given without rounding, from the quantised operand on.
    operands: list[Any]
    #: For each element, how far that can be off.
    reach: Tensor


#: From a step's place in the call and its reach, to how far its input is moved.
Shift = Callable[[int, Tensor], Tensor]


class Quantisers:
    """The steps of one reference. Comparisons are among them only with `choices`."""

    def __init__(self, reference: Reference, backward: bool, choices: bool) -> None:
        self._choices = choices
        self._reference, self._cotangents = reference, reference.cotangents if backward else None
        self.steps: list[Quantiser] = []
        #: Whether a kernel may keep what it quantises in 16 bits.
        self.is_coarse = False
        self._measure()

    @staticmethod
    def of(reference: Reference, backward: bool, choices: bool) -> Quantisers:
        key = "quantisers", backward, choices
        if key not in reference.learnt:
            # By way of a copy, or the two would keep each other alive.
            twin = Reference(reference.case, reference.tensors, reference.cotangents, reference.updated)
            reference.learnt[key] = Quantisers(twin, backward, choices)
        return reference.learnt[key]

    def shifted(self, key: Hashable, shift: Shift) -> Slots:
        """The results with the input of each step moved."""

        def move(place: int, name: str, operands: list[Any]) -> list[Any]:
            step = self._step(place, name, operands)
            if step is None:
                return operands
            return [operands[0] + shift(place, step.reach).to(operands[0].dtype), *operands[1:]]

        return self._reference.varied(
            key, mode=_Intercepting(move, self._choices), cotangents=self._cotangents
        )

    def active(self) -> list[int]:
        """The places of the steps that have some reach."""
        return [at for at, step in enumerate(self.steps) if step.reach.any()]

    def _step(self, place: int, name: str, operands: list[Any]) -> Quantiser | None:
        """None where a change has sent the call down another path."""
        step = self.steps[place] if place < len(self.steps) else None
        return step if step and step.name == name and step.operands[0].shape == operands[0].shape else None

    def _measure(self) -> None:
        def record(place: int, name: str, operands: list[Any]) -> list[Any]:
            kept = [item.clone() if isinstance(item, Tensor) else item for item in operands]
            self.steps.append(Quantiser(name, kept, torch.zeros_like(kept[0], dtype=torch.float64)))
            return operands

        def compare(place: int, name: str, operands: list[Any]) -> list[Any]:
            if (step := self._step(place, name, operands)) is None:
                return operands
            gap = _margin(name, operands) - _margin(name, step.operands)
            torch.maximum(step.reach, gap.abs().nan_to_num(0, 0) * (_FACTOR / GAIN), out=step.reach)
            # Or a step that falls the other way would count as rounding in those after it.
            return step.operands

        if not self._run(Primitives(), record) or not self.steps:
            self.steps = []
            return
        dtype = self._working_dtype()
        self.is_coarse = dtype in HALVES
        contract = self._reference.case.contract
        for seed in range(_RUNS):
            self._run(StepRounding(seed, dtype, contract.products if contract else None), compare)
            if not self.active():
                break
        for name, (x, *_), reach in self.steps:
            is_scaling = name.startswith(_SCALING)
            reach += _LEAST * standard(dtype).roundoff * x.abs().nan_to_num(0, 0) * (is_scaling | (reach > 0))
            if name in (*_WHOLE, "integers") and not x.frac().nan_to_num(0).any():
                # As in `(round(x) + zero_point).to(int8)`: such sums are exact.
                reach.zero_()

    def _run(self, arithmetic: Primitives, change: Callable[[int, str, list[Any]], list[Any]]) -> Slots:
        sources = self._reference.tensors
        halves = [at for at, source in enumerate(sources) if source.dtype in HALVES] or range(len(sources))

        def enter(at: int, x: Tensor) -> Tensor:
            return arithmetic.reach_among(halves, at, x) if isinstance(arithmetic, StepRounding) else x

        @contextmanager
        def both() -> Iterator[None]:
            with arithmetic, _Intercepting(change, self._choices):
                yield

        return self._reference.varied(None, enter, both(), cotangents=self._cotangents)

    def _working_dtype(self) -> torch.dtype:
        """16 bits count where the reference rounds to them, or does more than scale, before it quantises."""
        reference, before = self._reference, _Before()
        with before:
            attempt(lambda: evaluate(reference.case, [t.clone() for t in reference.tensors], None))
        given = [tensor.dtype for tensor in reference.tensors if inexact(tensor.dtype)]
        dtypes = {*before.stored, *(given if before.is_fused else (d for d in given if d not in HALVES))}
        if any(dtype in HALVES for dtype in given):
            dtypes.add(torch.float32)
        return max(dtypes, key=lambda dtype: standard(dtype).eps, default=torch.float32)


def _margin(name: str, operands: list[Any]) -> Tensor:
    """A comparison is decided by the difference, in which the same error on both sides cancels."""
    x = operands[0].double()
    is_binary = name in _CHOICES and len(operands) > 1 and isinstance(operands[1], Tensor)
    return x - operands[1] if is_binary and x.shape == (x - operands[1]).shape else x


def _quantiser_in(func: Any, args: Args, kwargs: Kwargs) -> tuple[str, int] | None:
    """The kind of a step that quantises, and which of its arguments it does that to."""
    name, at = name_of_step(func), 0
    if (cast := cast_in(func, args, kwargs)) is not None:
        name, at = "float8" if is_narrow(cast.dtype) else "integers", cast.position
    elif name == "searchsorted":
        at = 1
    elif name == "div" and kwargs.get("rounding_mode"):
        name = "floor_divide"
    elif not (name in (*_WHOLE, *_CHOICES, "bucketize") or name.startswith(_SCALING)):
        return None
    x = args[at]
    return (name, at) if isinstance(x, Tensor) and inexact(x.dtype) and not x.is_complex() else None


class _Intercepting(EagerMode):
    """Lets `change` replace the operands of each quantiser. It is told the step's place and kind."""

    def __init__(self, change: Callable[[int, str, list[Any]], list[Any]], choices: bool) -> None:
        super().__init__()
        self._change, self._choices, self._count = change, choices, 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Args = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        found = _quantiser_in(func, args, kwargs)
        if found is None or (found[0] in _CHOICES and not self._choices):
            return func(*args, **kwargs)
        name, at = found
        with torch._C._DisableTorchDispatch():
            operands = list(self._change(self._count, name, [_untracked(arg) for arg in args[at:]]))
            if not at and func.overloadpacket.__name__.endswith("_"):
                _untracked(args[0]).copy_(operands[0])
                operands[0] = args[0]
        self._count += 1
        return func(*args[:at], *operands, **kwargs)


def _untracked(arg: Any) -> Any:
    return arg.data if isinstance(arg, Tensor) else arg


class _Before(Primitives):
    """What a call does at its own dtypes before its last quantiser."""

    def __init__(self) -> None:
        super().__init__()
        self.stored, self.is_fused = set[torch.dtype](), False
        self._stored, self._is_fused = set[torch.dtype](), False

    def step(self, func: Any, args: Args, kwargs: Kwargs) -> Any:
        result = func(*args, **kwargs)
        if isinstance(result, Tensor) and inexact(result.dtype) and not name_of_step(func).endswith("_like"):
            self._stored.add(result.dtype)
            self._is_fused |= name_of_step(func) not in _OF_A_SCALE
        self._is_fused |= name_of_step(func).startswith("native_")
        return result

    def __torch_dispatch__(self, func: Any, types: Any, args: Args = (), kwargs: Any = None) -> Any:
        if _quantiser_in(func, args, kwargs or {}):
            self.stored, self.is_fused = set(self._stored), self._is_fused
        elif name_of_step(func) == "_to_copy" and inexact(args[0].dtype) and kwargs.get("dtype") in HALVES:
            self._stored.add(kwargs["dtype"])
        return super().__torch_dispatch__(func, types, args, kwargs)
