"""What definitions are made of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from opcheck.cases.operators.resolve import resolve
from opcheck.core.call import flatten
from opcheck.errors import CannotJudge

Definition = Callable[..., Any]


@dataclass(frozen=True)
class TorchCall:
    op: str
    #: All tensors are among these.
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def call(name: str, *args: Any, **kwargs: Any) -> TorchCall:
    """`name` is under `torch`, with `F` for `nn.functional`."""
    return TorchCall("torch." + name.replace("F.", "nn.functional."), args, kwargs)


def computed(result: Any) -> list[Tensor]:
    if isinstance(result, TorchCall):
        result = resolve(result.op)(*result.args, **result.kwargs)
    return flatten(result)


def require(condition: Any, form: str) -> None:
    if not condition:
        raise CannotJudge(f"opcheck has no definition of {form}")


def numbers(given: Any) -> list[Any]:
    """Many a list was an attribute first, and is an input in later opsets."""
    return given.reshape(-1).tolist() if isinstance(given, Tensor) else list(given or ())


def defining(table: dict[str, Definition]) -> Callable[..., Callable[[Definition], Definition]]:
    """A decorator that enters a function into `table`, under each name that it is given."""

    def named(*names: str) -> Callable[[Definition], Definition]:
        def enter(function: Definition) -> Definition:
            table.update(dict.fromkeys(names, function))
            return function

        return enter

    return named
