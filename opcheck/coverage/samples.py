"""Chooses the few cases that have to be traced: one for each way of calling an operator."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from opcheck.core.case import Arg, Case, TensorSpec, map_leaves
from opcheck.report.model import Result

#: Up to this many input elements, the first case is taken, which has the most harmless data.
_SMALL = 20_000


class Compared(NamedTuple):
    """Whether the values that each pass of a case gives are compared with a reference."""

    forward: bool
    backward: bool


def compared_in(result: Result) -> Compared:
    """A mismatch was compared too. A refusal, a crash and a tensor left open as a whole were not."""
    names = [
        check.name
        for check in result.checks
        if check.status in ("pass", "imprecise", "mismatch") and (check.total or 0) > (check.open or 0)
    ]
    backward = [name.startswith("grad") for name in names]
    return Compared(not all(backward), any(backward))


def choose(cases: Iterable[Case], ran: Mapping[str, Compared] | None) -> list[tuple[Case, Compared]]:
    """`ran` holds what a report compared, by case id. Without one, both passes may be."""
    best: dict[Hashable, tuple[tuple[bool, bool, int], Case, Compared]] = {}
    for case in cases:
        compared = Compared(True, True) if ran is None else ran.get(case.id)
        if compared is None or case.raises:
            continue
        specs = [spec for _, spec in case.inputs]
        awkward = (
            any(not spec.numel for spec in specs),
            any(spec.npu_format is not None for spec in specs),
            max(case.numel, _SMALL),
        )
        key = (_signature(case), compared)
        if key not in best or awkward < best[key][0]:
            best[key] = awkward, case, compared
    return [(case, compared) for _, case, compared in best.values()]


def _signature(case: Case) -> Hashable:
    """What picks an overload or a composite's branch: all but sizes, layouts and the values of numbers."""

    def kind(arg: Arg) -> Hashable:
        if isinstance(arg, TensorSpec):
            return arg.dtype, arg.grad, bool(arg.shape) if case.traits.elementwise else len(arg.shape)
        return type(arg) if type(arg) in (int, float, complex) else arg

    named = (*case.kwargs.items(), *(case.init or {}).items(), *case.state.items())
    return case.function, case.form, case.dtype, map_leaves((*case.args, *named), kind)
