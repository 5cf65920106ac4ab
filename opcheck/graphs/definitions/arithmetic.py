"""Elementwise operators, casts and reductions."""

from __future__ import annotations

import functools
from typing import Any

import torch
from onnx import TensorProto
from torch import Tensor

from opcheck.core import dtypes
from opcheck.graphs.definitions.calls import Definition, call, computed, defining, numbers, require
from opcheck.graphs.model import Node

DEFINITIONS: dict[str, Definition] = {}
defines = defining(DEFINITIONS)

_SAME_NAME = """
    Abs Neg Exp Log Sqrt Reciprocal Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Erf Ceil Floor
    Round Sign Sigmoid IsNaN Add Sub Mul
    """.split()  # noqa: SIM905
_PLAIN = {
    **{name: name.lower() for name in _SAME_NAME},
    **{name: f"F.{name.lower()}" for name in ("Relu", "Softplus", "Softsign", "Mish", "HardSwish")},
    **{name: f"logical_{name.lower()}" for name in ("And", "Or", "Xor", "Not")},
    "Equal": "eq",
    "Less": "lt",
    "LessOrEqual": "le",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
    "MatMul": "matmul",
    "com.microsoft.Gelu": "F.gelu",
}
_FOLDS = {"Max": "maximum", "Min": "minimum", "Sum": "add", "Mean": "add"}
_REDUCTIONS = {"Sum": "sum", "Mean": "mean", "Max": "amax", "Min": "amin", "LogSumExp": "logsumexp"}
_OTHER_REDUCTIONS = ("Prod", "L1", "L2", "SumSquare", "LogSum")
#: ONNX writes these as float32, so they are not quite torch's.
_SELU_ALPHA, _SELU_GAMMA = 1.67326319217681884765625, 1.05070102214813232421875


@defines(*_PLAIN)
def plain(node: Node, *inputs: Tensor) -> Any:
    return call(_PLAIN[node.op], *inputs)


@defines(*_FOLDS)
def fold(node: Node, *inputs: Tensor) -> Any:
    if len(inputs) == 2 and node.op != "Mean":
        return call(_FOLDS[node.op], *inputs)
    result = functools.reduce(getattr(torch, _FOLDS[node.op]), inputs)
    return result / len(inputs) if node.op == "Mean" else result.clone()


@defines("Div")
def div(node: Node, a: Tensor, b: Tensor) -> Any:
    return call("div", a, b) if a.is_floating_point() else call("div", a, b, rounding_mode="trunc")


@defines("Mod")
def mod(node: Node, a: Tensor, b: Tensor, *, fmod: int = 0) -> Any:
    return call("fmod" if fmod else "remainder", a, b)


@defines("Pow")
def power(node: Node, x: Tensor, exponent: Tensor) -> Any:
    if x.dtype == exponent.dtype:
        return call("pow", x, exponent)
    require(x.is_floating_point() or not exponent.is_floating_point(), "an integer to a floating power")
    return torch.pow(x, exponent).to(x.dtype)


@defines("IsInf")
def is_inf(node: Node, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return (x.isneginf() & bool(detect_negative)) | (x.isposinf() & bool(detect_positive))


@defines("Clip")
def clip(
    node: Node, x: Tensor, low: Any = None, high: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    low, high = (given if bound is None else bound.item() for bound, given in ((low, min), (high, max)))
    if x.is_floating_point():
        # Its defaults are the largest finite numbers.
        limit = torch.finfo(x.dtype).max
        low, high = -limit if low is None else low, limit if high is None else high
    return call("clone", x) if low is None and high is None else call("clamp", x, low, high)


@defines("Elu", "Celu")
def elu(node: Node, x: Tensor, *, alpha: float = 1.0) -> Any:
    return call(f"F.{node.op.lower()}", x, alpha=alpha)


@defines("Selu")
def selu(node: Node, x: Tensor, *, alpha: float = _SELU_ALPHA, gamma: float = _SELU_GAMMA) -> Any:
    return gamma * torch.nn.functional.elu(x, alpha)


@defines("LeakyRelu")
def leaky_relu(node: Node, x: Tensor, *, alpha: float = 0.01) -> Any:
    return call("F.leaky_relu", x, negative_slope=alpha)


@defines("PRelu")
def prelu(node: Node, x: Tensor, slope: Tensor) -> Any:
    return torch.where(x < 0, x * slope, x)


@defines("ThresholdedRelu")
def thresholded_relu(node: Node, x: Tensor, *, alpha: float = 1.0) -> Any:
    return torch.where(x > alpha, x, 0)


@defines("HardSigmoid")
def hard_sigmoid(node: Node, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return (alpha * x + beta).clamp(0, 1)


@defines("Gelu")
def gelu(node: Node, x: Tensor, *, approximate: str = "none") -> Any:
    return call("F.gelu", x, approximate=approximate)


@defines("com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def biased_gelu(node: Node, x: Tensor, bias: Tensor | None = None) -> Any:
    approximate = "tanh" if node.op.endswith("FastGelu") else "none"
    return torch.nn.functional.gelu(x if bias is None else x + bias, approximate=approximate)


@defines("Swish", "com.microsoft.QuickGelu")
def swish(node: Node, x: Tensor, *, alpha: float | None = None) -> Any:
    alpha = (1.0 if node.op == "Swish" else 1.702) if alpha is None else alpha
    return call("F.silu", x) if alpha == 1 else x * torch.sigmoid(alpha * x)


@defines("Range")
def arange(node: Node, start: Tensor, limit: Tensor, delta: Tensor) -> Any:
    return call("arange", start.item(), limit.item(), delta.item(), dtype=start.dtype)


@defines("Cast")
def cast(node: Node, x: Tensor, *, to: int, saturate: int = 1) -> Any:
    return call("Tensor.to", x, cast_dtype(to))


@defines("CastLike")
def cast_like(node: Node, x: Tensor, like: Tensor, *, saturate: int = 1) -> Any:
    return call("Tensor.to", x, like.dtype)


@defines("DequantizeLinear")
def dequantise(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1) -> Any:
    levels = x.long() if zero is None else x.long() - _along(zero, axis, x)
    return levels.to(scale.dtype) * _along(scale, axis, x)


@defines("QuantizeLinear")
def quantise(
    node: Node, x: Tensor, scale: Tensor, zero: Any = None, *, axis: int = 1, saturate: int = 1
) -> Any:
    dtype = torch.uint8 if zero is None else zero.dtype
    levels = (x / _along(scale, axis, x)).round() + (0 if zero is None else _along(zero, axis, x))
    return levels.clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max).to(dtype)


@defines("DynamicQuantizeLinear")
def quantise_dynamically(node: Node, x: Tensor) -> Any:
    low, high = x.min().clamp(max=0), x.max().clamp(min=0)
    require(high > low, "the scale of a tensor of zeros")
    scale = (high - low) / 255
    zero = (-low / scale).clamp(0, 255).round()
    return ((x / scale).round() + zero).clamp(0, 255).to(torch.uint8), scale, zero.to(torch.uint8)


@defines(*(f"Reduce{name}" for name in (*_REDUCTIONS, *_OTHER_REDUCTIONS)))
def reduce(
    node: Node,
    x: Tensor,
    given: Any = None,
    *,
    axes: Any = (),
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Any:
    name, dims, keep = node.op.removeprefix("Reduce"), numbers(given) or axes, bool(keepdims)
    if not x.dim() or (noop_with_empty_axes and not dims):
        # Over an axis of length 1, since the squares and logarithms are still taken.
        x, dims, keep = x.unsqueeze(-1), [-1], False
    dims = sorted(dim % x.dim() for dim in dims or range(x.dim()))
    require(x.is_floating_point() or name in ("Sum", "Max", "Min", "Prod"), f"{node.op} of integers")
    if name == "Sum" and not x.is_floating_point():
        return call("sum", x, dim=dims, keepdim=keep, dtype=x.dtype)
    if name in _REDUCTIONS:
        return call(_REDUCTIONS[name], x, dim=dims, keepdim=keep)
    if name in ("L1", "L2"):
        return call("linalg.vector_norm", x, ord=int(name[1]), dim=dims, keepdim=keep)
    if name == "Prod":
        return functools.reduce(lambda x, dim: x.prod(dim, keep, dtype=x.dtype), reversed(dims), x)
    return x.square().sum(dims, keep) if name == "SumSquare" else x.sum(dims, keep).log()


@defines("ArgMax", "ArgMin")
def arg_extreme(
    node: Node, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Any:
    if not select_last_index:
        return call(node.op.lower(), x, dim=axis, keepdim=bool(keepdims))
    return x.shape[axis] - 1 - getattr(torch, node.op.lower())(x.flip(axis), axis, bool(keepdims))


@defines("TopK")
def top_k(
    node: Node, x: Tensor, count: Any = None, *, k: int = 0, axis: int = -1, largest: int = 1, sorted: int = 1
) -> Any:
    require(sorted, "TopK in an order that is left open")
    return call("topk", x, k if count is None else int(count), dim=axis, largest=bool(largest))


@defines("CumSum")
def cumsum(node: Node, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Any:
    dim = int(axis)
    if not exclusive and not reverse:
        return call("cumsum", x, dim, **({} if x.is_floating_point() else {"dtype": x.dtype}))
    x = x.flip(dim) if reverse else x
    if exclusive:
        x = torch.cat([torch.zeros_like(x.narrow(dim, 0, 1)), x.narrow(dim, 0, x.shape[dim] - 1)], dim)
    sums = x.cumsum(dim, dtype=x.dtype)
    return sums.flip(dim) if reverse else sums


@defines("Softmax", "LogSoftmax")
def softmax(node: Node, x: Tensor, *, axis: int | None = None) -> Any:
    name = "F.softmax" if node.op == "Softmax" else "F.log_softmax"
    if node.opset >= 13:
        return call(name, x, -1 if axis is None else axis)
    # Before that, over all the axes from `axis` on.
    rows = x.flatten(1 if axis is None else axis)
    return call(name, x, -1) if rows.dim() == x.dim() else computed(call(name, rows, -1))[0].reshape(x.shape)


def cast_dtype(number: int) -> torch.dtype:
    word = TensorProto.DataType.Name(number).lower()
    name = dtypes.canonical(word) or word
    require(name in dtypes.ORDINARY, f"a cast to {name}")
    return getattr(torch, name)


def _along(parameter: Tensor, axis: int, x: Tensor) -> Tensor:
    if parameter.numel() == 1:
        return parameter.reshape(())
    return parameter.reshape(-1, *[1] * (x.dim() - axis % x.dim() - 1))
