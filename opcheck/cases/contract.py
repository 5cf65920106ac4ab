"""Whether a case is inside its kernel's contract."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from opcheck.core.case import Arg, Case, Constant, TensorSpec
from opcheck.core.contract import COTANGENT, DENSE_ROWS, LEFT_OUT, Contract, Size, spelt_out
from opcheck.core.cotangents import cotangent_spec
from opcheck.core.layouts import placement


def bound_by(case: Case, contract: Contract) -> Case:
    """The same call, to be judged on the contract's terms."""
    if contract.saturates is not None:
        case = replace(case, traits=msgspec.structs.replace(case.traits, saturates=contract.saturates))
    return replace(case, contract=contract)


def breach(case: Case) -> str | None:
    """In what way the case is outside its contract, if it is."""
    return next(_breaches(case, case.contract), None) if case.contract else None


def allows_layout(contract: Contract, label: str, tensor: TensorSpec) -> bool:
    names: tuple[Any, ...] = contract.layouts_of(label)
    place = placement(tensor)
    if place is None:
        return not (names and tensor.mirrored)
    if label in contract.overwrites and label != COTANGENT and 0 in place.strides:
        return False
    if not names or tensor.layout in names or (DENSE_ROWS in names and place.strides[-1:] in ((), (1,))):
        return True
    # A user's own tensor has strides, and no name for them.
    named = (placement(replace(tensor, layout=name)) for name in names if name != DENSE_ROWS)
    return tensor.layout == "strided" and any(other and other.strides == place.strides for other in named)


def allows_backward(case: Case) -> bool:
    """An input that the kernel has written over is not there for a second pass."""
    contract = case.contract
    if contract is None or not case.grad:
        return True
    names = contract.layouts_of(COTANGENT)
    if names and case.cotangent not in ("contiguous", *names):
        place = placement(cotangent_spec(case.cotangent, (2, 3, 4, 5), case.dtype))
        if DENSE_ROWS not in names or place is None or place.strides[-1] != 1:
            return False
    return case.backward == "once" or not contract.overwrites_inputs


def allows_value(allowed: tuple[Any, ...], arg: Arg) -> bool:
    return (arg.name if isinstance(arg, Constant) else arg) in allowed


def arguments_of(case: Case) -> dict[str, Arg]:
    return {**{str(at): arg for at, arg in enumerate(case.args)}, **(case.init or {}), **case.kwargs}


def _breaches(case: Case, contract: Contract) -> Iterator[str]:
    if contract.dtypes and case.dtype not in contract.dtypes:
        yield f"the dtype is {case.dtype}, not {' or '.join(contract.dtypes)}"
    lengths: dict[str, int] = {}
    for label, tensor in case.inputs:
        if not allows_layout(contract, label, tensor):
            yield f"input {label} is {tensor.layout}"
        if (shape := contract.shapes.get(label)) is None:
            continue
        words = f"input {label} is {list(tensor.shape)}"
        if (axes := spelt_out(shape, len(tensor.shape))) is None:
            yield f"{words}, not [{', '.join(map(str, shape))}]"
        for axis, length in zip(axes or (), tensor.shape, strict=False):
            if isinstance(axis, int) and axis != length:
                yield f"{words}, with {length} in the place of {axis}"
            elif isinstance(axis, str) and lengths.setdefault(axis, length) != length:
                yield f"{words}, so {axis} is both {lengths[axis]} and {length}"
            elif isinstance(axis, str) and not (size := contract.sizes.get(axis, Size())).allows(length):
                yield f"{words}, so {axis} is {length}, and not {size}"
    given = arguments_of(case)
    for name, allowed in contract.arguments.items():
        if not allows_value(allowed, given.get(name, LEFT_OUT)):
            yield f"argument {name} is not {' or '.join(map(str, allowed))}"
    if not allows_backward(case):
        yield "its backward pass is of another kind"
