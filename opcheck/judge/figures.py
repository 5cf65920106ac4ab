"""Numbers and elements as a report holds them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opcheck.oracle.arrays import flat, take
from opcheck.oracle.oracle import Oracle
from opcheck.report.model import Element, Worst


def element(value: Any) -> Element:
    """One element as strict JSON can hold it."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value


def figure(value: float) -> float | None:
    """An error figure, to the four digits that mean something."""
    return float(f"{min(value, 1e308):.4g}") if math.isfinite(value) else None


def worst_at(oracle: Oracle, name: str, position: int, expected: object, got: object) -> Worst:
    """One element, with the inputs that stand at the same place."""
    shape, points = oracle.slots[name].shape, oracle.pointwise()
    aligned = points if points is not None and points.shape == shape else None
    inputs = {
        label: element(flat(take(tensor, np.array([position if tensor.shape == shape else 0])))[0])
        for (label, _), tensor in zip(oracle.case.inputs, (aligned or oracle.reference).tensors, strict=True)
        if tensor.shape == shape or aligned
    }
    return Worst([int(i) for i in np.unravel_index(position, shape)], element(expected), element(got), inputs)
