"""Moves a spec's case to the nearest call inside a contract, which still tries what the case was for."""

from __future__ import annotations

import math
from dataclasses import replace

from opcheck.cases.contract import allows_backward, allows_layout, allows_value, arguments_of, breach
from opcheck.cases.expand.derived.axes import Axes
from opcheck.cases.ids import identified
from opcheck.core import dtypes
from opcheck.core.case import LITERAL_KINDS, Case, Constant, TensorSpec
from opcheck.core.contract import ANY_AXES, LEFT_OUT, Contract, Shape, Size, spelt_out
from opcheck.spec.model import Lengths, Sizing

#: A case may grow to so many input elements, or so many times its own.
_ROOM, _GROWTH = 1 << 18, 4


def fitted(case: Case) -> Case | None:
    """None if there is no such call."""
    if (contract := case.contract) is None:
        return case
    after = [fitted(call) for call in case.after]
    case = replace(case, after=tuple(filter(None, after)))
    mixes_others = case.derived == "mixed" and contract.dtypes
    if (case.large and (contract.shapes or contract.layouts)) or mixes_others or None in after:
        return None
    if breach(case) is None:
        return identified(case)
    moved = _reshaped(_with_arguments(case, contract), contract)
    if moved is None or moved.numel > max(_ROOM, _GROWTH * case.numel):
        return None
    moved = moved.with_inputs(
        tensor
        if allows_layout(contract, label, tensor)
        else replace(tensor, layout="contiguous", strides=None)
        for label, tensor in moved.inputs
    )
    if not allows_backward(moved):
        moved = replace(moved, cotangent="contiguous", backward="once")
    # The reference may refuse what has come of it, which is no fault of the spec.
    return None if breach(moved) else identified(replace(moved, derived=case.derived or "fitted"))


def _with_arguments(case: Case, contract: Contract) -> Case:
    given = arguments_of(case)
    args, kwargs, init = list(case.args), dict(case.kwargs), case.init and dict(case.init)
    for name, allowed in contract.arguments.items():
        if allows_value(allowed, given.get(name, LEFT_OUT)):
            continue
        value = Constant(allowed[0]) if allowed[0] in dtypes.ALL else allowed[0]
        named = init if init and name in init else kwargs
        if not name.isdecimal():
            named.pop(name) if value == LEFT_OUT else named.update({name: value})
        elif int(name) < len(args):
            args[int(name) :] = [] if value == LEFT_OUT else [value, *args[int(name) + 1 :]]
    return replace(case, args=tuple(args), kwargs=kwargs, init=init)


def _reshaped(case: Case, contract: Contract) -> Case | None:
    """An axis that the contract does not name follows the named one whose length it had."""
    named: dict[str, int] = {}
    changes: dict[int, int] = {}
    shapes: dict[str, list[int | None]] = {}
    case = case.with_inputs(_in_rank(tensor, contract.shapes.get(label)) for label, tensor in case.inputs)
    for label, tensor in case.inputs:
        axes = spelt_out(contract.shapes.get(label, (ANY_AXES,)), len(tensor.shape))
        if axes is None:
            return None
        shapes[label] = []
        for axis, old in zip(axes, tensor.shape, strict=True):
            if isinstance(axis, str):
                axis = named.setdefault(axis, contract.sizes.get(axis, Size()).nearest(old) or old)
            shapes[label].append(axis)
            if axis is not None:
                changes.setdefault(old, axis)
    sizes = {size: Lengths() for _, tensor in case.inputs for size in tensor.shape}
    free = Axes(case, Sizing(lengths=sizes))
    resized = free.resize({old: new for old, new in changes.items() if old in free.lengths})
    if resized is None:
        return None
    tensors = []
    for label, tensor in resized.inputs:
        pairs = zip(shapes[label], tensor.shape, strict=True)
        shape = tuple(size if wanted is None else wanted for wanted, size in pairs)
        if shape != tensor.shape and _is_rigid(tensor):
            return None
        tensors.append(replace(tensor, shape=shape))
    return resized.with_inputs(tensors)


def _in_rank(tensor: TensorSpec, shape: Shape | None) -> TensorSpec:
    """Leading axes are folded into one, or axes of length 1 put in front."""
    if shape is None or spelt_out(shape, len(tensor.shape)) is not None or _is_rigid(tensor):
        return tensor
    spare = len(tensor.shape) - len(shape) + (ANY_AXES in shape)
    if spare < 0:
        return replace(tensor, shape=(1,) * -spare + tensor.shape)
    return replace(tensor, shape=(math.prod(tensor.shape[: spare + 1]), *tensor.shape[spare + 1 :]))


def _is_rigid(tensor: TensorSpec) -> bool:
    return tensor.data.kind in LITERAL_KINDS or any(x is not None for x in (tensor.strides, tensor.names))
