"""The constants of the bound, by dtype. docs/bound.md gives the reason for each."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch

from opcheck.core.settings import Settings
from opcheck.core.traits import Tolerance

SPREAD_FACTOR = 32
BASELINE_FACTOR = 4
FLOAT32_EPS = 2.0**-23
FLOAT32_MAX = torch.finfo(torch.float32).max
HALVES = (torch.float16, torch.bfloat16)


@dataclass(frozen=True)
class Precision:
    rtol: float
    floor: float
    eps: float
    tiny: float
    max: float
    #: An error of torch CPU above this share of the result's scale is a defect, not rounding.
    defect: float
    #: `torch.testing`'s default (rtol, atol), which parts `imprecise` from `mismatch`.
    lenient: tuple[float, float]
    #: The relative shake behind `spread`: one epsilon of the type that a kernel computes in.
    shake: float = FLOAT32_EPS


def _of(dtype: torch.dtype, rtol: float, defect: float, lenient: tuple[float, float]) -> Precision:
    info = torch.finfo(dtype)
    floor = info.tiny * info.eps if dtype == torch.float16 else info.tiny
    return Precision(rtol, floor, info.eps, info.tiny, info.max, defect, lenient)


_PRECISIONS = {
    # The reference is no more precise than a float64 backend, so both sides' rounding needs room.
    torch.float64: replace(_of(torch.float64, 1e-12, 1e-9, (1e-7, 1e-7)), shake=2.0**-48),
    torch.float32: _of(torch.float32, 1.3e-6, 2e-4, (1.3e-6, 1e-5)),
    torch.float16: _of(torch.float16, 2e-3, 8e-3, (1e-3, 1e-5)),
    torch.bfloat16: _of(torch.bfloat16, 1.6e-2, 6.4e-2, (1.6e-2, 1e-5)),
}
_PRECISIONS[torch.complex128] = _PRECISIONS[torch.float64]
_PRECISIONS[torch.complex64] = _PRECISIONS[torch.float32]
_PRECISIONS[torch.complex32] = _PRECISIONS[torch.float16]


def inexact(dtype: torch.dtype) -> bool:
    return dtype in _PRECISIONS


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def standard(dtype: torch.dtype) -> Precision:
    return _PRECISIONS[dtype]


def overrides(
    dtype: torch.dtype, settings: Settings, own: Tolerance | None
) -> tuple[float | None, float | None]:
    """The (rtol, atol) that the user set: a flag wins over the spec."""
    rtol, atol = (own.rtol, own.atol) if own else (None, None)
    if settings.rtol or settings.atol:
        name = name_of(dtype)
        rtol = settings.rtol.get(name, settings.rtol.get("*", rtol))
        atol = settings.atol.get(name, settings.atol.get("*", atol))
    return rtol, atol


def chosen(dtype: torch.dtype, settings: Settings, own: Tolerance | None) -> Precision:
    base = _PRECISIONS[dtype]
    rtol, atol = overrides(dtype, settings, own)
    if rtol is None and atol is None:
        return base
    return replace(base, rtol=base.rtol if rtol is None else rtol, floor=base.floor if atol is None else atol)
