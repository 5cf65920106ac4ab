"""A second opinion on the float64 reference, from an operator's mpmath definition.

It is asked where float64 is in doubt: non-finite on finite inputs, or about to decide a finding.
Where the definition has no single real answer (a kink, a pole, a zero's sign), torch's stands.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from mpmath import mp

from opcheck.core.case import Arg, TensorSpec, map_leaves
from opcheck.judge.arrays import Array, all_finite, flat
from opcheck.judge.evaluate import Slots, grad_name, is_grad
from opcheck.judge.formulas import AT_THE_EDGES, FORMULAS, formula_name
from opcheck.judge.meaning import wide_inputs
from opcheck.judge.pointwise import Pointwise

#: mpmath takes about 0.1 ms an element. A sample says whether float64 can be trusted with the rest.
_SAMPLE = 24
_MOST = 2048
_NOT_IN_FORMULAS = ("inplace", "reduction", "size_average", "reduce")


def in_doubt(slots: Slots) -> bool:
    return any(t.dtype == torch.float64 and not all_finite(t) for t in slots.values())


def repair(points: Pointwise, slots: Slots) -> dict[str, Array]:
    """Replace what float64 made non-finite by mistake. Returns the elements that remain in doubt."""
    if not in_doubt(slots) or _formula(points) is None or points.size > 1 << 22:
        return {}
    finite, unknown = points.finite(), dict[str, Array]()
    separate: Slots | None = None
    for name, tensor in slots.items():
        if tensor.dtype != torch.float64 or all_finite(tensor):
            continue
        summed = tuple(tensor.shape) != points.shape
        if summed and separate is None:
            try:
                separate = points.select(np.arange(points.size)).reference()
            except (RuntimeError, TypeError, ValueError, IndexError):
                return unknown
        values = flat(separate[name] if summed and separate else tensor).copy()
        index = np.flatnonzero(finite & ~np.isfinite(values))
        if not index.size:
            continue
        better, unsure = second_opinion(points.select(index), name, values[index])
        if np.array_equal(better, values[index], equal_nan=True) and not unsure.any():
            continue
        values[index] = better
        doubt = np.zeros(points.size)
        doubt[index] = unsure
        factor = 1.0 if is_grad(name) or points.reduction is None else points.reduction
        slots[name] = torch.from_numpy(values).view(points.shape).sum_to_size(tensor.shape) * factor
        if unsure.any():
            unknown[name] = flat(torch.from_numpy(doubt).view(points.shape).sum_to_size(tensor.shape)) > 0
    return unknown


def second_opinion(points: Pointwise, name: str, ref: Array) -> tuple[Array, Array]:
    """Better values for these elements, and a mask of those that are in doubt but were not reached."""
    ref, unsure = ref.copy(), np.zeros(ref.size, dtype=bool)
    value_at = _evaluator(points, name)
    if value_at is None:
        return ref, unsure

    def corrects(position: int) -> bool:
        value = value_at(position)
        if value is None or math.isclose(value, ref[position], rel_tol=1e-13, abs_tol=1e-308):
            return False
        ref[position] = value
        return True

    # Spread the sample over the range of the first input: float64's faults lie in its far corners.
    order = np.argsort(np.broadcast_to(flat(points.tensors[0]), ref.shape), kind="stable")
    sample = order[np.unique(np.linspace(0, order.size - 1, _SAMPLE).astype(int))]
    before = ref[sample]
    if sum(map(corrects, sample)) and not np.allclose(before, ref[sample], rtol=1e-10, atol=1e-300):
        rest = np.setdiff1d(order, sample, assume_unique=True)
        for position in rest[:_MOST]:
            corrects(position)
        unsure[rest[_MOST:]] = True
    return ref, unsure


def _formula(points: Pointwise) -> str | None:
    case = points.case
    scalars = (*case.args, *case.kwargs.values(), *(case.init or {}).values())
    if any(tensor.is_complex() for tensor in points.tensors) or any(arg != arg for arg in scalars):
        return None
    return formula_name(case.traits.formula or case.reference or case.op)


def _evaluator(points: Pointwise, name: str) -> Callable[[int], float | None] | None:
    formula, case = _formula(points), points.case
    if formula is None or not (name == "output" or is_grad(name)):
        return None
    columns = [np.broadcast_to(flat(t), (points.size,)) for t in wide_inputs(case, points.tensors)]
    wrt = next((i for i, (label, _) in enumerate(case.inputs) if grad_name(label) == name), None)
    seed = points.cotangents[0] if wrt is not None and points.cotangents else None
    cotangent = None if seed is None else np.broadcast_to(flat(seed), (points.size,))
    # Enough bits for a difference quotient at the dtype's smallest input and smallest result.
    bits = 2300 if any(tensor.dtype == torch.float64 for tensor in points.tensors) else 400
    keywords = (case.init or {}) | case.kwargs | case.state
    known: dict[str, Any] = {}

    def call(inputs: list[Any], table: dict[str, Any] = FORMULAS) -> Any:
        supply = iter(inputs)

        def number(arg: Arg) -> Any:
            return next(supply) if isinstance(arg, TensorSpec) else mp.mpf(arg) if type(arg) is float else arg

        args = map_leaves(case.args, number)
        kwargs = {
            key: map_leaves(arg, number) for key, arg in keywords.items() if key not in _NOT_IN_FORMULAS
        }
        return mp.mpf(table[formula](*args, **kwargs))

    def evaluate(inputs: tuple[float, ...]) -> Any:
        # mpmath has no -0.0, which decides atan2 and the sign of a pole.
        if any(not math.isfinite(x) or (x == 0 and math.copysign(1, x) < 0) for x in inputs):
            limit = call(list(inputs), AT_THE_EDGES) if wrt is None and formula in AT_THE_EDGES else mp.nan
            return None if mp.isnan(limit) else limit
        numbers = [mp.mpf(x) for x in inputs]
        value = call(numbers) if wrt is None else _derivative(call, numbers, wrt)
        return value if value is not None and mp.isfinite(value) else None

    def value_at(position: int) -> float | None:
        inputs = tuple(column[position].item() for column in columns)
        key = repr(inputs)
        if key not in known:
            known[key] = None
            with suppress(ArithmeticError, ValueError, TypeError, mp.NoConvergence), mp.workprec(bits):
                known[key] = evaluate(inputs)
        if known[key] is None:
            return None
        return float(known[key] if cotangent is None else known[key] * cotangent[position].item())

    return value_at


def _derivative(call: Callable[[list[Any]], Any], inputs: list[Any], wrt: int) -> Any:
    """The derivative, if it is the same from both sides."""
    x = inputs[wrt]
    step = mp.ldexp(min(abs(x), 1), -80) if x else mp.ldexp(1, -mp.prec // 2)
    left, here, right, further = (
        call([*inputs[:wrt], x + k * step, *inputs[wrt + 1 :]]) for k in (-1, 0, 1, 2)
    )
    below, above = here - left, right - here
    # A difference that is lost in the value's own last bits says nothing.
    if abs(above) < mp.ldexp(abs(here), 60 - mp.prec):
        return None
    # The third difference tells a slope from a symmetric jump, such as atan2's at the origin.
    if max(abs(above - below), abs(further - right - above)) > abs(above) * 1e-9:
        return None
    return (above + below) / (2 * step)
