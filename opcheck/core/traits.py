"""What the judge has to know about an operator. It is data, so no module branches on a name."""

from __future__ import annotations

from typing import Literal

import msgspec


class Traits(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """A spec's `traits`. Families set most of them."""

    #: The result is selected or moved, not computed: it must be equal, down to the sign of zero.
    exact: bool = False
    #: Each output element depends only on the inputs at the same, broadcast, position.
    #: A pointwise loss counts: the judge sees from the output's shape whether it was reduced.
    elementwise: bool = False
    #: The value jumps (round, threshold, remainder), so a shaken input says nothing about accuracy.
    steps: bool = False
    #: Python numbers are rounded to the tensor's dtype before use, as in `eq(x, 0.1)`.
    rounds_scalars: bool = False
    #: The result is a sum or product of many terms whose order is free (sum, matmul, conv, cumsum).
    accumulates: bool = False
    #: Which of several equal elements is picked is left open. An int64 output, if there is one,
    #: holds positions along the `dim` argument, or within the flattened pooled axes for "window".
    ties: Literal["dim", "window"] | None = None
    #: Keyword arguments whose default is a `torch.finfo` field of the input's dtype.
    dtype_defaults: dict[str, Literal["eps", "max", "min"]] = {}
    #: The name of the operator's mpmath definition in `oracle.definitions.formulas`, if it is not
    #: the last part of the operator's own name.
    formula: str | None = None
    #: Whether a cast to float8 or to integers gives the nearest limit for a number beyond the range. If
    #: false, float8 gives an infinity or NaN there. None leaves it to the installed torch.
    saturates: bool | None = None
    #: The numbers may be of any size, as a model's gradients are. The absolute tolerance that parts
    #: `imprecise` from `mismatch` then shrinks with the tensor.
    scaled: bool = False


class Tolerance(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A spec's own limits for one dtype, in place of the judge's `rtol` and `floor`."""

    reason: str
    rtol: float | None = None
    atol: float | None = None
