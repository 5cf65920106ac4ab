"""Finds the one draw of a random reference, and runs that reference with given numbers in its place."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from msgspec import structs
from torch import Tensor

from opcheck.cases.operators.resolve import lending, resolve
from opcheck.core.call import as_function, call_module, construct, makes_module
from opcheck.core.case import Case
from opcheck.core.widening import EagerMode
from opcheck.errors import CannotJudge
from opcheck.oracle.arrays import Array
from opcheck.oracle.chance.laws import LAWS
from opcheck.oracle.evaluate import Slots, attempt
from opcheck.oracle.reference import Reference

#: Not a name of torch's, so it gets the radius of a function of several steps.
_NAME = "given_the_draw.reference"


class Primitive(NamedTuple):
    """A step that drew random numbers."""

    name: str
    arguments: dict[str, Any]
    result: Tensor


def find_draw(reference: Reference) -> tuple[Primitive, Slots]:
    """The draw, and the results that came of it. Raises `CannotJudge` unless there is one, of a known law."""
    recorder = _Recorder()
    with _under(reference.case, lambda: recorder) as case:
        values = attempt(lambda: replace(reference, case=case).values)
    if not values or not recorder.found:
        raise CannotJudge("they are not drawn in the call itself, but are a module's parameters, say")
    if len(recorder.found) > 1:
        raise CannotJudge(f"the reference draws {len(recorder.found)} times, and not once")
    (found,) = recorder.found
    if found.name not in LAWS or found.result.is_complex():
        raise CannotJudge(f"the distribution of this {found.name} is not known")
    return found, values


def given(case: Case, draw: Array) -> AbstractContextManager[Case]:
    """The case with a reference that draws just these numbers. It can be evaluated inside the block."""
    values = torch.from_numpy(draw)
    return _under(case, lambda: _Replay(values))


def results_given(reference: Reference, draw: Array) -> Slots:
    """Empty if the reference refuses these numbers."""
    with given(reference.case, draw) as case:
        return attempt(lambda: replace(reference, case=case).values)


@contextmanager
def _under(case: Case, mode: Callable[[], EagerMode]) -> Iterator[Case]:
    function = resolve(case.reference or case.function)

    def call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with torch.random.fork_rng(devices=()), mode():
            return function(*args, **kwargs)

    def forward(*parts: Any) -> Any:
        # A module may draw its initial parameters, which are not the draw in question.
        return call(call_module, construct(case, function), *parts)

    def plain(*args: Any, **kwargs: Any) -> Any:
        return call(function, *args, **kwargs)

    with lending(_NAME, as_function(case, forward) if makes_module(case, function) else plain):
        # No element can be evaluated without the rest of the draw.
        yield replace(case, reference=_NAME, traits=structs.replace(case.traits, elementwise=False))


def _name(func: Any) -> str:
    return str(func.overloadpacket.__name__).rstrip("_")


def _arguments(func: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    schema = func._schema.arguments
    defaults = {each.name: each.default_value for each in schema if each.has_default_value()}
    return defaults | {each.name: arg for each, arg in zip(schema, args, strict=False)} | kwargs


class _Recorder(EagerMode):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[Primitive] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return func(*args, **(kwargs or {}))
        named = _arguments(func, args, kwargs or {}).items()
        arguments = {name: arg.clone() if isinstance(arg, Tensor) else arg for name, arg in named}
        stream, result = torch.get_rng_state(), func(*args, **(kwargs or {}))
        if not torch.equal(stream, torch.get_rng_state()):
            first = result if isinstance(result, Tensor) else result[0]
            self.found.append(Primitive(_name(func), arguments, first.clone()))
        return result


class _Replay(EagerMode):
    def __init__(self, values: Tensor) -> None:
        super().__init__()
        self._values = values

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = _name(func), kwargs or {}
        if name == "rrelu_with_noise" and _arguments(func, args, kwargs)["training"]:
            x, slopes = args[:2]
            slopes.copy_(torch.where(x <= 0, self._values.view(x.shape), 1.0))
            return x.mul_(slopes) if func.overloadpacket.__name__.endswith("_") else x * slopes
        if name not in LAWS or name == "rrelu_with_noise":
            return func(*args, **kwargs)
        result = args[0] if func.overloadpacket.__name__.endswith("_") else func(*args, **kwargs)
        return result.copy_(self._values.view(result.shape)) if result.numel() else result
