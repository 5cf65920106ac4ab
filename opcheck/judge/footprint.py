"""Turns a want of memory into `skipped`, for a case that is too large for the machine. Needs no torch."""

from __future__ import annotations

from opcheck.backends.base import Refusal
from opcheck.backends.faults import lacks_memory
from opcheck.core import dtypes, memory
from opcheck.core.case import Case
from opcheck.core.layouts import placement
from opcheck.errors import CannotJudge


def footprint(case: Case) -> int:
    """A lower bound in bytes. The judge, the backend and the call each hold the inputs, which also come back.

    An elementwise reference is made in blocks. Any other takes its inputs in float64.
    """
    needed = 0
    for _, spec in case.inputs:
        itemsize, place = dtypes.itemsize(spec.dtype), placement(spec)
        needed += itemsize * (3 * spec.numel + (spec.numel if place is None else 2 * place.size))
        needed += 0 if case.traits.elementwise else 8 * spec.numel
    return needed


def require_room(case: Case) -> None:
    needed = footprint(case)
    if needed >= memory.BIG and needed > (free := memory.free_memory()):
        raise CannotJudge(memory.too_large(needed, free))


def ran_out(case: Case, place: str = "this machine") -> str | None:
    """Why a case that ran out of memory is skipped. None if it is so small that the kernel is at fault."""
    needed = 2 << case.large.bits if case.large else footprint(case)
    return memory.too_large(needed, place=place) if needed >= memory.BIG else None


def unless_too_large(case: Case, refusal: Refusal) -> Refusal:
    reason = refusal.status == "error" and lacks_memory(refusal.reason) and ran_out(case, "the backend")
    return Refusal("skipped", reason) if reason else refusal
