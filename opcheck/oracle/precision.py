"""The constants of the bound, by dtype. docs/bound.md gives the reason for each."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch

from opcheck.core.dtypes import NARROW
from opcheck.core.formats import FORMATS, is_narrow
from opcheck.core.settings import Settings
from opcheck.core.traits import Tolerance

HALVES = (torch.float16, torch.bfloat16)


@dataclass(frozen=True)
class Precision:
    rtol: float
    floor: float
    eps: float
    tiny: float
    max: float
    #: An error above this share of the result's scale is a defect, whatever formula makes it.
    defect: float
    #: `torch.testing`'s default (rtol, atol), which parts `imprecise` from `mismatch`.
    lenient: tuple[float, float]
    #: The largest relative error of one rounding, in the type that a kernel computes in.
    roundoff: float = 2.0**-24

    @property
    def safe_ulps(self) -> float:
        """An error of so many units in the last place is within `rtol` and `floor` at any value."""
        return min(self.rtol, self.floor / self.tiny) / self.eps


def _of(dtype: torch.dtype, rtol: float, defect: float, lenient: tuple[float, float]) -> Precision:
    info = torch.finfo(dtype)
    floor = info.tiny * info.eps if dtype == torch.float16 else info.tiny
    return Precision(rtol, floor, info.eps, info.tiny, info.max, defect, lenient)


_PRECISIONS = {
    # The reference is no more precise than a float64 backend, so both sides' rounding needs room.
    torch.float64: replace(_of(torch.float64, 1e-12, 1e-9, (1e-7, 1e-7)), roundoff=2.0**-49),
    torch.float32: _of(torch.float32, 1.3e-6, 2e-4, (1.3e-6, 1e-5)),
    torch.float16: _of(torch.float16, 2e-3, 8e-3, (1e-3, 1e-5)),
    torch.bfloat16: _of(torch.bfloat16, 1.6e-2, 6.4e-2, (1.6e-2, 1e-5)),
}
_PRECISIONS[torch.complex128] = _PRECISIONS[torch.float64]
_PRECISIONS[torch.complex64] = _PRECISIONS[torch.float32]
_PRECISIONS[torch.complex32] = _PRECISIONS[torch.float16]
#: For integers and booleans, whose unit in the last place is 1.
EXACT = Precision(0.0, 0.0, 0.0, 0.0, torch.inf, 0.0, (0.0, 0.0))
#: Float8 must be equal too, and its errors are counted in its own steps.
_LEVELS = {
    form.name: replace(EXACT, eps=2.0 ** (1 - form.digits), tiny=2.0**form.min_exponent, max=form.highest)
    for form in map(FORMATS.__getitem__, NARROW)
}


def inexact(dtype: torch.dtype) -> bool:
    return dtype in _PRECISIONS


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def standard(dtype: torch.dtype) -> Precision:
    return _LEVELS[name_of(dtype)] if is_narrow(dtype) else _PRECISIONS.get(dtype, EXACT)


def computed_in(dtype: torch.dtype) -> Precision:
    """Kernels work on 8-bit and 16-bit floats in float32."""
    return standard(torch.float32 if dtype in HALVES or is_narrow(dtype) else dtype)


def overrides(
    dtype: torch.dtype, settings: Settings, own: Tolerance | None
) -> tuple[float | None, float | None]:
    """The (rtol, atol) that the user set: a flag wins over the spec."""
    name, rtol, atol = name_of(dtype), own.rtol if own else None, own.atol if own else None
    rtol = settings.rtol.get(name, settings.rtol.get("*", rtol))
    return rtol, settings.atol.get(name, settings.atol.get("*", atol))


def chosen(dtype: torch.dtype, settings: Settings, own: Tolerance | None) -> Precision:
    base = standard(dtype)
    rtol, atol = overrides(dtype, settings, own)
    if rtol is None and atol is None:
        return base
    return replace(base, rtol=base.rtol if rtol is None else rtol, floor=base.floor if atol is None else atol)
