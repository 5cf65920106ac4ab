"""The calls of a program on a backend that compiles it, where each new signature costs a compilation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from opcheck.backends.base import Backend
from opcheck.backends.tracing import signature
from opcheck.cases.given.variations import Variation, left_out, named
from opcheck.cases.unfit import Unfit
from opcheck.core.case import Case

#: The layouts and sizes that are compiled one by one, by level.
_MOST_COMPILED = {"smoke": 2, "standard": 8}
_TOO_MANY = "it needs a compilation of its own, so this variation is left to the full level"


def for_compiler(
    given: Case, variations: Iterable[Variation], backend: Backend, level: str
) -> Iterator[Variation]:
    """Adds the other graphs that a compiler makes of one function: for inference, and for any size."""
    if backend.exports:
        yield from variations
        return
    if given.grad:
        inference = given.with_inputs(replace(spec, grad=False) for _, spec in given.inputs)
        yield named(replace(inference, derived="inference"), "no input requiring a gradient")
    if backend.has_dynamic_shapes:
        yield _dynamic(given, "the given inputs")
    compiled = {_signature(given)}
    for case, description in variations:
        if isinstance(case, Unfit):
            yield Variation(case, description)
            continue
        if case.derived in ("redrawn", "values") or len(compiled) <= _MOST_COMPILED.get(level, len(compiled)):
            compiled.add(_signature(case))
        if is_dynamic := case.derived == "size" and backend.has_dynamic_shapes:
            yield _dynamic(case, description)
        if _signature(case) in compiled:
            yield Variation(case, description)
        elif not is_dynamic:
            yield Variation(left_out(case, _TOO_MANY), description)


def _dynamic(case: Case, description: str) -> Variation:
    return named(replace(case, derived="dynamic", dynamic=True), f"dynamic shapes, {description}")


def _signature(case: Case) -> str:
    return signature(case, layouts=True, grad=case.grad)
