"""Chooses the few cases that have to be traced: in each dtype, each kind of argument once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from opcheck.core.case import Arg, Case, TensorSpec
from opcheck.report.model import Result

#: Up to this many input elements, cases are taken in their spec's order: harmless data first.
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
    chosen: list[tuple[Case, Compared]] = []
    seen: dict[Hashable, set[Hashable]] = defaultdict(set)
    for case in sorted(cases, key=_awkwardness):
        compared = Compared(True, True) if ran is None else ran.get(case.id)
        if compared is None or case.raises:
            continue
        known, features = seen[case.function, case.form, case.dtype, compared], _features(case)
        if not features <= known:
            known |= features
            chosen.append((case, compared))
    return chosen


def _awkwardness(case: Case) -> tuple[bool, bool, int]:
    specs = [spec for _, spec in case.inputs]
    return (
        any(not spec.numel for spec in specs),
        any(spec.npu_format is not None for spec in specs),
        max(case.numel, _SMALL),
    )


def _features(case: Case) -> set[Hashable]:
    """What picks an overload or a composite's branch. Sizes, layouts and the values of numbers seldom do."""

    def kind(arg: Arg) -> Hashable:
        if isinstance(arg, tuple):
            return frozenset(map(kind, arg))
        if isinstance(arg, TensorSpec):
            return "tensor" if case.traits.elementwise else (len(arg.shape), arg.dtype == "bool", arg.grad)
        return "number" if type(arg) in (int, float, complex) else arg

    named: dict[int | str, Arg] = dict(enumerate(case.args))
    named.update((case.kwargs | (case.init or {}) | case.state).items())
    # A mode has kernels of its own for each rank, and for each switch.
    modes = tuple(arg for arg in named.values() if isinstance(arg, str))
    features: set[Hashable] = {(len(case.args), bool(case.kwargs)), (tuple(map(kind, case.args[:1])), modes)}
    features |= {(name, kind(arg), modes if arg is True else ()) for name, arg in named.items()}
    return features | ({"backward"} if case.grad else set())
