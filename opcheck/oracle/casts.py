"""Pins down what a call means at its own dtype, before float64 can change that meaning."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from opcheck.core.case import Arg, Case, Constant
from opcheck.core.formats import is_narrow
from opcheck.oracle.arrays import same_bits
from opcheck.oracle.evaluate import Evaluation, map_arguments, widened
from opcheck.oracle.precision import HALVES, inexact


def pinned(case: Case, tensors: Sequence[Tensor]) -> Case:
    """The case with dtype-dependent defaults written out, and compared scalars rounded."""
    traits = case.traits
    if not (traits.dtype_defaults or traits.rounds_scalars):
        return case
    dtype = common_dtype(tensors)
    if not dtype.is_floating_point:
        # An integer tensor meets a Python float in float32.
        return with_scalars_in(case, torch.float32) if traits.rounds_scalars else case
    if traits.dtype_defaults:
        case = _with_defaults(case, tensors, dtype)
    return with_scalars_in(case, dtype) if traits.rounds_scalars else case


def _with_defaults(case: Case, tensors: Sequence[Tensor], dtype: torch.dtype) -> Case:
    def filled(eps: float) -> Case:
        fields = {"eps": eps, "max": torch.finfo(dtype).max, "min": torch.finfo(dtype).min}
        given = case.kwargs if case.init is None else case.init
        defaults = case.traits.dtype_defaults.items()
        given = given | {name: fields[field] for name, field in defaults if given.get(name) is None}
        return replace(case, kwargs=given) if case.init is None else replace(case, init=given)

    stored, computed = filled(torch.finfo(dtype).eps), filled(torch.finfo(torch.float32).eps)
    if dtype not in HALVES or stored == computed:
        return stored

    # Older torch takes epsilon from the dtype, and newer from the float32 that it computes in. Ask it,
    # with an input so small that epsilon decides the result.
    def answer(call: Case) -> Tensor:
        probe = [torch.full_like(tensors[0], 2.0**-12), *(tensor.clone() for tensor in tensors[1:])]
        return Evaluation(call, probe, grad=False).outputs[0]

    with contextlib.suppress(RuntimeError, TypeError, ValueError):
        if same_bits(answer(case), answer(stored)):
            return stored
    return computed


def with_scalars_in(case: Case, dtype: torch.dtype) -> Case:
    def rounded(arg: Arg) -> Arg:
        return torch.tensor(arg, dtype=torch.float64).to(dtype).item() if isinstance(arg, float) else arg

    return map_arguments(case, rounded)


def common_dtype(tensors: Sequence[Tensor]) -> torch.dtype:
    """The dtype that torch promotes these operands to. A rank-0 tensor yields to others of its kind."""
    if not tensors:
        return torch.float32
    # torch promotes no float8.
    tensors = [tensor for tensor in tensors if not is_narrow(tensor.dtype)] or tensors[:1]
    ranked = [t for t in tensors if t.dim()] or list(tensors)
    dtype = ranked[0].dtype
    for tensor in tensors:
        if tensor.dtype != dtype:
            dtype = torch.result_type(torch.empty((1,) * ranked[0].dim(), dtype=dtype), tensor.detach())
    return dtype


def wide_inputs(case: Case, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Float64 copies, taken after the casts that are part of the call's meaning."""
    asked = case.kwargs.get("dtype")
    if isinstance(asked, Constant) and tensors and tensors[0].is_floating_point():
        # `dtype=` casts the input before the operation.
        dtype = getattr(torch, asked.name)
        if inexact(dtype) and dtype.is_floating_point:
            tensors = [tensors[0].to(dtype), *tensors[1:]]
    elif case.traits.elementwise and len({tensor.dtype for tensor in tensors}) > 1:
        dtype = common_dtype(tensors)
        if dtype.is_floating_point and (case.traits.rounds_scalars or case.traits.steps):
            tensors = [t if t.dtype == torch.bool else t.to(dtype) for t in tensors]
    return widened(tensors)
