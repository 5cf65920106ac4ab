"""Makes a reference's casts treat numbers beyond the range as the case's `saturates` says."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opcheck.core.case import Case
from opcheck.core.formats import is_narrow
from opcheck.core.widening import EagerMode

#: Halfway from e4m3fn's largest number to the next that it would have. It is the one format that some
#: releases of torch saturate.
_E4M3FN_END = 464.0


class Cast(NamedTuple):
    #: Which argument of the step is cast.
    position: int
    dtype: torch.dtype


def cast_in(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Cast | None:
    """None unless the step casts floats to float8 or to integers."""
    if func is torch.ops.aten._to_copy.default:
        cast = Cast(0, kwargs.get("dtype") or args[0].dtype)
    elif func is torch.ops.aten.copy_.default:
        cast = Cast(1, args[0].dtype)
    else:
        return None
    source, dtype = args[cast.position], cast.dtype
    if not isinstance(source, Tensor) or not source.is_floating_point() or source.dtype is dtype:
        return None
    is_whole = not (dtype.is_floating_point or dtype.is_complex or dtype is torch.bool)
    return cast if is_whole or is_narrow(dtype) else None


def stated_saturation(case: Case) -> AbstractContextManager[Any]:
    saturates = case.traits.saturates
    return nullcontext() if saturates is None else _Saturation(saturates)


class _Saturation(EagerMode):
    def __init__(self, saturates: bool) -> None:
        super().__init__()
        self._saturates = saturates

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (cast := cast_in(func, args, kwargs)) is None:
            return func(*args, **kwargs)
        at, dtype = cast
        x = args[at].double()
        if self._saturates and is_narrow(dtype):
            x = x.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
        elif self._saturates and dtype.itemsize <= 4:
            x = x.nan_to_num(0).clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        elif dtype is torch.float8_e4m3fn:
            x = x.where(x.abs() <= _E4M3FN_END, torch.nan)
        return func(*args[:at], x, *args[at + 1 :], **kwargs)
