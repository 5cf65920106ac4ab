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
from opcheck.oracle.arrays import Array, all_finite, equal, flat
from opcheck.oracle.definitions.formulas import AT_THE_EDGES, FORMULAS, formula_name
from opcheck.oracle.evaluate import Slots, grad_name, is_grad
from opcheck.oracle.reference import Pointwise

#: mpmath takes about 0.1 ms an element. A sample says whether float64 can be trusted with the rest.
SAMPLE = 12
_NOT_IN_FORMULAS = ("inplace", "reduction", "size_average", "reduce")


def repaired(pointwise: Callable[[], Pointwise | None], slots: Slots) -> Slots:
    """The results, with the definition's value wherever float64 is non-finite by mistake."""
    doubted = [name for name, t in slots.items() if t.dtype == torch.float64 and not all_finite(t)]
    if not doubted or (points := pointwise()) is None or _formula(points) is None:
        return slots
    slots = dict(slots)
    for name in doubted:
        shape = tuple(slots[name].shape)
        values = flat(slots[name] if shape == points.shape else points.values[name]).copy()
        index = np.flatnonzero(points.finite() & ~np.isfinite(values))
        chosen = points.select(index)
        # Spread the sample over the range of the first input: float64's faults lie in its far corners.
        order = np.argsort(np.broadcast_to(flat(chosen.tensors[0]), index.shape), kind="stable")
        sample = index[order[np.linspace(0, order.size - 1, min(SAMPLE, order.size)).astype(int)]]
        if not equal(by_definition(points.select(sample), name, values[sample]), values[sample]).all():
            values[index] = by_definition(chosen, name, values[index])
            slots[name] = points.summed(values, shape) * (1.0 if is_grad(name) else points.reduction or 1.0)
    return slots


def by_definition(points: Pointwise, name: str, values: Array) -> Array:
    """`values`, corrected wherever the definition has another."""
    values, value_at = values.copy(), _evaluator(points, name)
    for position in range(values.size) if value_at else ():
        value = value_at(position) if value_at else None
        if value is not None and not math.isclose(value, values[position], rel_tol=1e-13, abs_tol=1e-308):
            values[position] = value
    return values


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
    columns = [np.broadcast_to(flat(t), (points.size,)) for t in points.wide_inputs()]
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
