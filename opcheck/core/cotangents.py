"""How the gradient that flows into an output lies in memory. Each layout is what some next operator gives."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from opcheck.core.case import Data, TensorSpec
from opcheck.core.layouts import dense_strides

#: The axes along which these repeat one value. `expanded_all` is the gradient of `y.sum()`.
_REPEATED = {
    "expanded": slice(0, 1),
    "expanded_rows": slice(None, -1),
    "expanded_columns": slice(-1, None),
    "expanded_all": slice(None),
}
REPEATING_COTANGENTS = tuple(_REPEATED)
COTANGENT_LAYOUTS = (
    *("contiguous", "transposed", "sliced", "offset", "channels_last", "permuted", "narrowed"),
    *REPEATING_COTANGENTS,
)


def cotangent_spec(layout: Any, shape: tuple[int, ...], dtype: str) -> TensorSpec:
    """The cotangent of an output of this shape, described as an input would be."""
    spec, axes = TensorSpec(shape, dtype, Data("cotangent")), list(range(len(shape)))
    if layout in _REPEATED:
        repeated = axes[_REPEATED[layout]]
        dense = dense_strides([1 if axis in repeated else shape[axis] for axis in axes], axes)
        strides = tuple(0 if axis in repeated else dense[axis] for axis in axes)
    elif layout == "narrowed":
        # Rows have gaps between them, as after `cat` along the last axis.
        strides = dense_strides([*shape[:-1], *(size + 3 for size in shape[-1:])], axes)
    else:
        return replace(spec, layout=layout)
    return replace(spec, layout="strided", strides=strides)
