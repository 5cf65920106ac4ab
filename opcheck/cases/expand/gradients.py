"""A case without its backward pass."""

from __future__ import annotations

from dataclasses import replace

from opcheck.cases.ids import identified
from opcheck.core.case import Case


def without_gradients(case: Case) -> Case:
    if case.after:
        case = replace(case, after=tuple(map(without_gradients, case.after)))
    return identified(case.with_inputs(replace(tensor, grad=False) for _, tensor in case.inputs))
