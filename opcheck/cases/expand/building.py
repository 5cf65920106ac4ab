"""Turns the arguments that a spec gives into a Case, settling what the spec left open."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

from opcheck.cases.contract import bound_by
from opcheck.cases.expand.recipes import draw
from opcheck.cases.ids import identified
from opcheck.core import dtypes
from opcheck.core.case import Case, Constant, Data, TensorSpec, map_leaves
from opcheck.spec.model import Spec, Tensor, TorchName, WrittenCase
from opcheck.spec.parse import short_name

#: Given a tensor, its dtype and its position among the call's tensors: its data and its layout.
Settle = Callable[[Tensor, str, int], tuple[Data, Any]]
#: Torch refuses to differentiate a normalisation with respect to these.
_STATISTICS = ("running_mean", "running_var")


def _as_written(tensor: Tensor, dtype: str, position: int) -> tuple[Data, Any]:
    return draw("normal", tensor, dtype), tensor.layout or "contiguous"


def _for_operator(spec: Spec, op: str) -> Spec:
    return spec if op == spec.op else Spec(short_name(op), op, spec.path, spec.line, spec.dtypes)


def build(spec: Spec, call: WrittenCase, settle: Settle = _as_written) -> Case:
    given, positions = call.arguments, itertools.count()
    # Autograd refuses `out=`, and an invalid call never gets as far as a gradient.
    differentiate = call.form != "out" and call.raises is None
    memories: dict[str | None, TensorSpec] = {}

    def leaf(value: Any) -> Any:
        if isinstance(value, TorchName):
            return Constant(value.name)
        if not isinstance(value, Tensor):
            return value
        dtype = value.dtype or call.dtype
        data, layout = settle(value, dtype, next(positions))
        grad = (
            (call.grad if value.grad is None else value.grad)
            and differentiate
            and dtypes.differentiable(dtype)
        )
        if first := memories.get(value.memory):
            return TensorSpec(
                value.shape, first.dtype, first.data, memory=value.memory, mirrored=value.mirrored
            )
        tensor = TensorSpec(
            value.shape, dtype, data, layout, value.strides, value.npu_format, value.names, grad, value.memory
        )
        if value.memory:
            memories[value.memory] = tensor
        return tensor

    def named(mapping: dict[str, Any]) -> dict[str, Any]:
        built = {name: map_leaves(value, leaf) for name, value in mapping.items()}
        for name, value in built.items():
            if isinstance(value, TensorSpec) and name.endswith(_STATISTICS):
                built[name] = dataclasses.replace(value, grad=False)
        return built

    args, kwargs, state = map_leaves(given.args, leaf), named(given.kwargs), named(given.state)
    name = short_name(spec.op)
    is_module = given.init is not None or (spec.op.startswith("torch.nn.") and name[0].isupper())
    init = named(given.init or {}) if is_module else None
    function, form = spec.op, call.form
    if spec.program:
        function = spec.program
    elif (name.endswith("_") and not name.endswith("__")) or {**kwargs, **(init or {})}.get(
        "inplace"
    ) is True:
        form = "inplace"
    elif form == "inplace":
        if spec.inplace:
            function = spec.inplace
        elif spec.op.startswith("torch.nn."):
            (kwargs if init is None else init)["inplace"] = True
        else:
            head, _, tail = spec.op.rpartition(f".{name}")
            is_method = head == "torch" and not name.startswith("_foreach_")
            function = f"{'torch.Tensor' if is_method else head}.{name}_{tail}"
    case = Case(
        id="",
        op=spec.op,
        function=function,
        dtype=call.dtype,
        args=args,
        kwargs=kwargs,
        form=form,
        init=init,
        state=state,
        reference=call.reference,
        raises=call.raises,
        traits=spec.traits,
        tolerance=call.tolerances.get(call.dtype) or call.tolerances.get("*"),
        spec=spec.name,
        large=call.large,
        seed=call.seed,
        dynamic=spec.dynamic,
        after=tuple(build(_for_operator(spec, op), earlier) for op, earlier in call.after),
        **call.backward,
    )
    return identified(bound_by(case, spec.contract) if spec.contract else case)
