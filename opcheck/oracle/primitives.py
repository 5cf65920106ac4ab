"""Follows a float64 call down to its arithmetic, so that a rule can act on each primitive.

A step is an ATen operator that the call, or its backward pass, launches: in eager torch, one kernel.
A primitive is a sum or an elementwise function inside a step, as torch's decompositions spell it out.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from opcheck.core.widening import EagerMode
from opcheck.oracle.precision import inexact

aten = torch.ops.aten
Args = Sequence[Any]
Kwargs = dict[str, Any]

#: Matrix units take 16-bit operands.
PRODUCTS = frozenset(("mm", "bmm", "mv", "dot", "vdot", "convolution"))
#: These add into their result in no fixed order, which accelerators do with atomic additions in its dtype.
SCATTERS = re.compile(
    r"index_add|index_put|scatter_(add|reduce)|col2im"
    r"|(embedding_dense|unfold|upsample_.*|adaptive_avg_pool.*|pool2d_with_indices|pad\dd)_backward"
)
#: Linear in each operand, so that on the operands' magnitudes they give the size of their terms.
_SUMS = re.compile(rf"^(sum|cumsum|trace|convolution_backward)$|avg_pool|upsample_|{SCATTERS.pattern}")
#: These select or move numbers, or give whole ones.
_EXACT = frozenset(
    """abs neg sign sgn copysign floor ceil round trunc clamp clamp_min clamp_max maximum minimum fmax fmin
    relu threshold threshold_backward hardtanh hardtanh_backward hardshrink where masked_fill nan_to_num amax
    amin max min median kthvalue sort topk cummax cummin clone copy _to_copy _unsafe_view fill zero cat stack
    flip roll repeat tril triu gather scatter index index_select embedding masked_select masked_scatter
    constant_pad_nd im2col diag_embed select_backward slice_backward diagonal_backward squeeze _conj_physical
    """.split()  # noqa: SIM905
)
_SPELT_OUT = (
    *("gelu", "_softmax", "_log_softmax", "addmm", "linalg_vector_norm"),
    *("native_layer_norm", "native_group_norm", "native_batch_norm"),
)


def name_of_step(func: Any) -> str:
    """An operator on lists of tensors has the name of the one that it applies to each."""
    return func.overloadpacket.__name__.rstrip("_").removeprefix("_foreach_")


def is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and inexact(value.dtype)


def each(change: Callable[..., Tensor], result: Any, *beside: Any) -> Any:
    """An operator's result, with each floating tensor changed."""
    if isinstance(result, (tuple, list)):
        changed = [each(change, *items) for items in zip(result, *beside, strict=True)]
        return changed if isinstance(result, list) else tuple(changed)
    return change(result, *beside) if is_float(result) else result


class StepRecorder(EagerMode):
    def __init__(self) -> None:
        super().__init__()
        self.steps: set[tuple[str, torch.dtype]] = set()
        self.shapes: set[tuple[int, ...]] = set()
        #: The steps that draw random numbers.
        self.draws: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Args = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        first = result[0] if isinstance(result, (tuple, list)) and result else result
        if isinstance(first, Tensor):
            self.steps.add((name_of_step(func), first.dtype))
            self.shapes.add(tuple(first.shape))
        if torch.Tag.nondeterministic_seeded in func.tags:
            self.draws.add(name_of_step(func))
        return result


class Primitives(EagerMode):
    """Subclasses say what becomes of the result of a `step`, of a `sum` and of any other `function`."""

    def __init__(self) -> None:
        super().__init__()
        #: How many decompositions deep the present operator lies; 0 for a step.
        self.depth = 0

    def step(self, func: Any, args: Args, kwargs: Kwargs) -> Any:
        name = name_of_step(func)
        if name in PRODUCTS or _SUMS.search(name):
            result = func(*args, **kwargs)
            sizes = func(
                *[arg.abs().nan_to_num(0, 0).to(arg.dtype) if is_float(arg) else arg for arg in args],
                **kwargs,
            )
            operands = [arg for arg in args if is_float(arg)]
            return each(lambda total, size: self.sum(name, total, size.abs(), operands), result, sizes)
        if (decomposition := _decompositions().get(func)) is not None:
            self.depth += 1
            try:
                with self:
                    result = decomposition(*args, **kwargs)
            finally:
                self.depth -= 1
            if result is not NotImplemented:
                return result
        return each(lambda value: self.function(name, value), func(*args, **kwargs))

    def sum(self, name: str, total: Tensor, size: Tensor, operands: list[Tensor]) -> Tensor:
        """`size` is the sum of the finite terms' magnitudes."""
        return total

    def function(self, name: str, value: Tensor) -> Tensor:
        return value

    def __torch_dispatch__(self, func: Any, types: Any, args: Args = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        selects = name_of_step(func) in _EXACT or any(a in ("amax", "amin") for a in args if type(a) is str)
        on_lists = func.__name__.startswith("_foreach_")
        operands = args[0] if on_lists and not func._schema.is_mutable else args
        if selects or func.is_view or not any(map(is_float, operands)):
            return func(*args, **kwargs)
        if not func._schema.is_mutable:
            return self.step(func, args, kwargs)
        plain = None if on_lists else _out_of_place(func)
        return func(*args, **kwargs) if plain is None else args[0].copy_(self.step(plain, args, kwargs))


@cache
def _out_of_place(func: Any) -> Any:
    if torch.Tag.inplace_view in func.tags or not func.overloadpacket.__name__.endswith("_"):
        return None
    return getattr(getattr(aten, name_of_step(func), None), func._overloadname, None)


def _mean(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    total = x.sum(dim, keepdim, dtype=dtype)
    return total / (x.numel() // max(total.numel(), 1))


def _var_mean(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    mean = _mean(x, dim, True)
    squares = (x - mean).abs().square().sum(dim, keepdim)
    count = x.numel() // max(squares.numel(), 1) - (1 if correction is None else correction)
    return squares / max(count, 0), mean.view(squares.shape)


def _weight_norm_backward(grad: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int) -> Any:
    sums = (grad * v).sum_to_size(norms.shape)
    return g / norms * (grad - v * sums / norms.square()), sums / norms


def terms_in(name: str, total: Tensor, operands: list[Tensor]) -> float:
    """About how many terms each element of a sum has."""
    sizes = [operand.numel() / max(total.numel(), 1) for operand in operands]
    if name == "cumsum":
        return max(total.shape, default=1)
    if (name in PRODUCTS or name == "convolution_backward") and len(sizes) > 1:
        return max(*sizes, math.sqrt(sizes[0] * operands[1].numel()))
    return max(sizes)


@cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    from torch._decomp import core_aten_decompositions, get_decompositions

    return {
        **core_aten_decompositions(),
        **get_decompositions([getattr(aten, name) for name in _SPELT_OUT]),
        **dict.fromkeys((aten.mean.default, aten.mean.dim), _mean),
        aten.var_mean.correction: _var_mean,
        aten._weight_norm_interface_backward.default: _weight_norm_backward,
        aten.var.correction: lambda *args, **kwargs: _var_mean(*args, **kwargs)[0],
    }
