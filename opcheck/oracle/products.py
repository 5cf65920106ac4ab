"""Lets a user's reference call torch's quantised and grouped products, which refuse float64."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from opcheck.cases.operators import quantised
from opcheck.core.widening import Widening

_FORMULAS: dict[str, Callable[..., Any]] = {
    "aten::_scaled_mm": quantised.scaled_mm,
    "aten::_grouped_mm": quantised.grouped_mm,
    "aten::_weight_int8pack_mm": quantised.weight_int8pack_mm,
    "aten::_weight_int4pack_mm_for_cpu": quantised.weight_int4pack_mm_for_cpu,
}


class WideningProducts(Widening):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (formula := _FORMULAS.get(func.name())) is None:
            return super().__torch_dispatch__(func, types, args, kwargs)
        # Below autograd, the formula's steps must not be recorded a second time.
        with self, torch.no_grad():
            return formula(*args, **(kwargs or {}))
