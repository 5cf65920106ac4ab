"""Runs a case on the CPU for the judge's own use, and names what comes out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import methodcaller
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from opcheck.cases.data.tensors import named
from opcheck.cases.operators.resolve import resolve
from opcheck.core.call import flatten, invoke
from opcheck.core.case import Arg, Case, Constant, map_leaves
from opcheck.judge.arrays import wide_dtype

#: Tensors by the name of their check: `output`, `output[1]`, `grad[0]`, `updated[running_mean]`.
Slots = dict[str, Tensor]
Cotangents = Sequence[Tensor | None]

_WIDER = {
    **dict.fromkeys(("float32", "float16", "bfloat16"), "float64"),
    "complex64": "complex128",
}


def output_name(index: int, count: int) -> str:
    return "output" if count == 1 else f"output[{index}]"


def grad_name(label: str) -> str:
    return f"grad[{label}]"


def is_grad(name: str) -> bool:
    return name.startswith("grad")


def map_arguments(case: Case, change: Callable[[Arg], Arg]) -> Case:
    """The case with `change` applied to each argument value. The case itself if nothing changes."""
    args = map_leaves(case.args, change)
    kwargs = {name: map_leaves(arg, change) for name, arg in case.kwargs.items()}
    init = case.init and {name: map_leaves(arg, change) for name, arg in case.init.items()}
    if (args, kwargs, init) == (case.args, case.kwargs, case.init):
        return case
    return replace(case, args=args, kwargs=kwargs, init=init)


def with_wide_dtypes(case: Case) -> Case:
    """`dtype=float32` would pull the reference back down, so it becomes `dtype=float64`."""
    return map_arguments(
        case, lambda arg: Constant(_WIDER.get(arg.name, arg.name)) if isinstance(arg, Constant) else arg
    )


def widened(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Copies in float64. Integers stay integers."""
    return [tensor.to(dtype=wide_dtype(tensor.dtype), copy=True) for tensor in tensors]


class InFloat64:
    """Makes float64 the type of whatever an operator creates or promotes integers to."""

    def __init__(self, case: Case) -> None:
        # Fused float64 attention turns a NaN input into 0. The switch is slow, hence the test.
        self._may_attend = len(case.inputs) >= 3 and not case.traits.elementwise

    def __enter__(self) -> None:
        self._unfused = sdpa_kernel(SDPBackend.MATH) if self._may_attend else None
        if self._unfused is not None:
            self._unfused.__enter__()
        self._before = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)

    def __exit__(self, *_: object) -> None:
        torch.set_default_dtype(self._before)
        if self._unfused is not None:
            self._unfused.__exit__(None, None, None)


class Evaluation:
    """A forward pass, kept so that the backward pass can follow once the cotangents are known.

    It takes over `tensors`: they may be written to.
    """

    def __init__(self, case: Case, tensors: Sequence[Tensor], grad: bool) -> None:
        self.case, self.tensors = case, list(tensors)
        self._leaves: dict[str, Tensor] = {}
        has_names = False
        for (label, spec), tensor in zip(case.inputs, tensors, strict=True):
            has_names = has_names or bool(spec.names)
            if grad and spec.grad:
                self._leaves[grad_name(label)] = tensor.requires_grad_()
        for position in case.targets:
            if self.tensors[position].requires_grad:
                self.tensors[position] = self.tensors[position].clone()
        function: Any = resolve(case.reference or case.function)
        if not has_names:
            # `torch._foreach_add_` and its kin return nothing; their results are what they wrote to.
            self.outputs = flatten(invoke(case, function, self.tensors)) or self.tensors[: len(case.targets)]
            return
        given = [named(tensor, spec) for tensor, (_, spec) in zip(self.tensors, case.inputs, strict=True)]
        self.outputs = [methodcaller("rename", None)(t) for t in flatten(invoke(case, function, given))]

    def values(self) -> Slots:
        count = len(self.outputs)
        return {output_name(index, count): output.detach() for index, output in enumerate(self.outputs)}

    def gradients(self, cotangents: Cotangents) -> Slots:
        roots, seeds = [], []
        for output, cotangent in zip(self.outputs, cotangents, strict=False):
            if cotangent is not None and output.requires_grad:
                roots.append(output)
                seeds.append(cotangent.to(dtype=output.dtype))
        if not roots:
            return {}
        grads = torch.autograd.grad(roots, list(self._leaves.values()), seeds, allow_unused=True)
        return {
            name: torch.zeros_like(leaf) if grad is None else grad.to_dense()
            for (name, leaf), grad in zip(self._leaves.items(), grads, strict=True)
        }

    def updates(self, names: Sequence[str]) -> Slots:
        after = {f"updated[{label}]": t for (label, _), t in zip(self.case.inputs, self.tensors, strict=True)}
        return {name: after[name].detach() for name in names}


def evaluate(
    case: Case, tensors: Sequence[Tensor], cotangents: Cotangents | None, updated: Sequence[str] = ()
) -> Slots:
    """Outputs and gradients in the tensors' own dtypes. It takes over `tensors`."""
    run = Evaluation(case, tensors, cotangents is not None)
    slots = run.values() | run.updates(updated)
    return slots if cotangents is None else slots | run.gradients(cotangents)


def evaluate_wide(
    case: Case, tensors: Sequence[Tensor], cotangents: Cotangents | None, updated: Sequence[str] = ()
) -> Slots:
    """`evaluate` for tensors that are already float64."""
    with InFloat64(case):
        return evaluate(with_wide_dtypes(case), tensors, cotangents, updated)
