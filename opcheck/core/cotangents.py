"""How the gradient that flows into an output lies in memory. Each layout is what some next operator gives."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from opcheck.core.case import Data, TensorSpec

#: These repeat values along some axes. `expanded_all` is the gradient of `y.sum()`.
REPEATING_COTANGENTS = ("expanded", "expanded_rows", "expanded_last", "expanded_all")
COTANGENT_LAYOUTS = (
    *("contiguous", "transposed", "sliced", "offset", "channels_last"),
    *("permuted", "padded", "padded_columns"),
    *REPEATING_COTANGENTS,
)


def cotangent_spec(layout: Any, shape: tuple[int, ...], dtype: str) -> TensorSpec:
    """The cotangent of an output of this shape, described as an input would be."""
    spec = TensorSpec(shape, dtype, Data("cotangent"), layout)
    if layout in ("expanded_rows", "expanded_all"):
        strides = tuple(int(layout == "expanded_rows" and at == len(shape) - 1) for at in range(len(shape)))
        return replace(spec, layout="strided", strides=strides)
    return spec
