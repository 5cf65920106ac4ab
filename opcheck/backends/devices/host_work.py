"""Tells when a device's operator was computed on the host, which would make any comparison pass.

A runtime may announce that once in a process, or never. The copies that it has to make are always there to
see, and the profiler sees them inside an operator's own code without changing the path that it takes.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from opcheck.backends.base import Refusal
from opcheck.core.case import Case


class Transfer(NamedTuple):
    to_host: bool
    dtype: torch.dtype
    numel: int
    #: The ATen operator that made it, if one did.
    operator: str | None


_COPYING = ("aten::to", "aten::_to_copy", "aten::_to_cpu", "aten::copy_")


@contextmanager
def refusing_host_work(case: Case) -> Iterator[None]:
    """Raise `Refusal` after a block that computed wholly or partly on the host."""
    if torch.autograd._profiler_enabled():
        raise Refusal("skipped", "work on the host cannot be seen while torch's profiler is in use")
    # Otherwise each start and stop of the profiler prints a line.
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        yield
    assert profile.kineto_results is not None
    refuse_host_work(case, profile.kineto_results.experimental_event_tree())


def refuse_host_work(case: Case, events: Iterable[Any]) -> None:
    """`events` is the tree of a profile that recorded shapes."""
    transfers = list(_transfers(events, None))
    if culprit := _evidence(case, transfers):
        raise Refusal("fallback", f"{culprit.operator or case.function} is computed on the CPU")


def _evidence(case: Case, transfers: list[Transfer]) -> Transfer | None:
    """Kernels that do run on the device also fetch lengths and status codes, and send constants."""
    if not case.inputs:
        return next((sent for sent in transfers if not sent.to_host and sent.numel > 1), None)
    works_on_floats = any(_is_inexact(getattr(torch, spec.dtype)) for _, spec in case.inputs)
    for position, fetched in enumerate(transfers):
        returns = any(not later.to_host for later in transfers[position:])
        if _is_inexact(fetched.dtype):
            is_data = returns or fetched.numel > 1
        else:
            is_data = returns and not works_on_floats
        if fetched.to_host and is_data:
            return fetched
    return None


def _transfers(events: Iterable[Any], operator: str | None) -> Iterator[Transfer]:
    """The copies between the host and a device, in the order in which they were made."""
    for event in sorted(events, key=lambda event: event.start_time_ns):
        if event.name == "aten::copy_":
            target, source = event.extra_fields.inputs[:2]
            to_host = target.device.type == "cpu"
            if to_host != (source.device.type == "cpu") and (numel := math.prod(source.sizes)):
                yield Transfer(to_host, source.dtype, numel, operator)
                continue
        is_operator = event.name.startswith("aten::") and event.name not in _COPYING
        yield from _transfers(event.children, event.name if is_operator else operator)


def _is_inexact(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex
