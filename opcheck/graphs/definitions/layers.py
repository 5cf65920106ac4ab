"""Products, convolution, pooling, normalisation and resampling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from opcheck.graphs.definitions.calls import Definition, call, computed, defining, numbers, require
from opcheck.graphs.model import Node

DEFINITIONS: dict[str, Definition] = {}
defines = defining(DEFINITIONS)

#: 1e-5 as the float32 that an attribute is.
_EPSILON = 9.999999747378752e-06
Sizes = Sequence[int]


@defines("Gemm")
def gemm(
    node: Node,
    a: Tensor,
    b: Tensor,
    c: Any = None,
    *,
    alpha: Any = 1,
    beta: Any = 1,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    a, b = a.T if transA else a, b.T if transB else b
    if c is None:
        c, beta = a.new_zeros(()), 0
    return call("addmm", c, a, b, alpha=alpha, beta=beta)


@defines("Einsum")
def einsum(node: Node, *operands: Tensor, equation: str) -> Any:
    return call("einsum", equation, *operands)


class _Window:
    """The attributes that convolution and pooling share."""

    def __init__(self, x: Tensor, kernel: Sizes, attributes: dict[str, Any]) -> None:
        self.rank, self.kernel = len(kernel), list(kernel)
        require(1 <= self.rank <= 3, f"a window of {self.rank} dimensions")
        self.strides, self.dilations = (attributes.pop(n, [1] * self.rank) for n in ("strides", "dilations"))
        pads, mode = attributes.pop("pads", [0] * 2 * self.rank), attributes.pop("auto_pad", "NOTSET")
        attributes.pop("kernel_shape", None)
        require(not attributes, f"the attribute {', '.join(attributes)}")
        self.is_same = mode.startswith("SAME")
        self.before, self.after = pads[: self.rank], pads[self.rank :]
        if self.is_same:
            axes = zip(x.shape[2:], kernel, self.strides, self.dilations, strict=True)
            totals = [max((math.ceil(n / s) - 1) * s + (k - 1) * d + 1 - n, 0) for n, k, s, d in axes]
            less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
            self.before, self.after = (less, more) if mode == "SAME_UPPER" else (more, less)

    @property
    def suits_torchs_pooling(self) -> bool:
        return self.before == self.after and all(
            2 * p <= k for p, k in zip(self.before, self.kernel, strict=True)
        )

    def padded(self, x: Tensor, value: float = 0) -> Tensor:
        pairs = reversed(list(zip(self.before, self.after, strict=True)))
        return F.pad(x, [pad for pair in pairs for pad in pair], value=value)


@defines("Conv")
def conv(
    node: Node, x: Tensor, weight: Tensor, bias: Any = None, *, group: int = 1, **attributes: Any
) -> Any:
    window = _Window(x, weight.shape[2:], attributes)
    x, padding = (x, window.before) if window.before == window.after else (window.padded(x), 0)
    return call(f"F.conv{window.rank}d", x, weight, bias, window.strides, padding, window.dilations, group)


@defines("ConvTranspose")
def conv_transpose(
    node: Node,
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    *,
    group: int = 1,
    output_padding: Any = 0,
    **attributes: Any,
) -> Any:
    window = _Window(x, weight.shape[2:], attributes)
    require(not window.is_same and window.before == window.after, "ConvTranspose with uneven padding")
    sizes = window.strides, window.before, output_padding, group, window.dilations
    return call(f"F.conv_transpose{window.rank}d", x, weight, bias, *sizes)


@defines("MaxPool")
def max_pool(node: Node, x: Tensor, *, ceil_mode: int = 0, storage_order: int = 0, **attributes: Any) -> Any:
    window = _Window(x, attributes["kernel_shape"], attributes)
    padding: Any = window.before
    if not window.suits_torchs_pooling:
        require(not ceil_mode, "MaxPool with both ceil_mode and uneven padding")
        x, padding = window.padded(x, x.nan_to_num(0, 0, -math.inf).min().item()), 0
    sizes = window.kernel, window.strides, padding, window.dilations
    return call(f"F.max_pool{window.rank}d", x, *sizes, ceil_mode=bool(ceil_mode))


@defines("AveragePool")
def average_pool(
    node: Node, x: Tensor, *, ceil_mode: int = 0, count_include_pad: int = 0, **attributes: Any
) -> Any:
    window = _Window(x, attributes["kernel_shape"], attributes)
    require(set(window.dilations) == {1}, "AveragePool with dilations")
    name, sizes = f"F.avg_pool{window.rank}d", (window.kernel, window.strides)
    if window.suits_torchs_pooling:
        return call(name, x, *sizes, window.before, bool(ceil_mode), bool(count_include_pad))
    require(not ceil_mode, "AveragePool with both ceil_mode and uneven padding")
    if count_include_pad:
        return call(name, window.padded(x), *sizes)
    means, shares = (computed(call(name, window.padded(each), *sizes))[0] for each in (x, torch.ones_like(x)))
    return means / shares


@defines("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node, x: Tensor) -> Any:
    return call("amax" if "Max" in node.op else "mean", x, dim=list(range(2, x.dim())), keepdim=True)


@defines("BatchNormalization")
def batch_norm(
    node: Node,
    x: Tensor,
    *parameters: Tensor,
    epsilon: float = _EPSILON,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> Any:
    require(spatial and not training_mode and len(node.writes) == 1, "BatchNormalization in training")
    weight, bias, mean, variance = parameters
    return call("F.batch_norm", x, mean, variance, weight, bias, eps=epsilon)


@defines("InstanceNormalization")
def instance_norm(node: Node, x: Tensor, weight: Tensor, bias: Tensor, *, epsilon: float = _EPSILON) -> Any:
    return call("F.instance_norm", x, None, None, weight, bias, eps=epsilon)


@defines("GroupNormalization")
def group_norm(
    node: Node,
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = _EPSILON,
    stash_type: int = 1,
) -> Any:
    # Before opset 21 there is one of each for a group.
    weight, bias = (each.repeat_interleave(x.shape[1] // len(each)) for each in (weight, bias))
    return call("F.group_norm", x, num_groups, weight, bias, eps=epsilon)


@defines("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_norm(
    node: Node, x: Tensor, *parameters: Any, axis: int = -1, epsilon: float = _EPSILON, stash_type: int = 1
) -> Any:
    shape = list(x.shape[axis:])
    spread = (each if each is None else each.expand(shape) for each in parameters)
    return call(
        "F.layer_norm" if node.op == "LayerNormalization" else "F.rms_norm", x, shape, *spread, eps=epsilon
    )


@defines("LpNormalization")
def lp_normalise(node: Node, x: Tensor, *, axis: int = -1, p: int = 2) -> Any:
    norm = torch.linalg.vector_norm(x, p, axis, keepdim=True)
    return x / torch.where(norm == 0, 1, norm)


@defines("LRN")
def local_response(
    node: Node, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Any:
    require(size % 2, "LRN of an even size")
    return call("F.local_response_norm", x, size, alpha=alpha, beta=beta, k=bias)


@defines("GridSample")
def grid_sample(
    node: Node,
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Any:
    require("cubic" not in mode, "cubic GridSample")
    mode = "nearest" if mode == "nearest" else "bilinear"
    return call(
        "F.grid_sample", x, grid, mode=mode, padding_mode=padding_mode, align_corners=bool(align_corners)
    )


@defines("Resize")
def resize(
    node: Node,
    x: Tensor,
    region: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    antialias: int = 0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Any:
    """The forms that torch has. In the others, rounding in float32 may decide which element is read."""
    grid, old = coordinate_transformation_mode, list(x.shape)
    require(
        node.opset > 10 and not antialias and keep_aspect_ratio_policy == "stretch", "this form of Resize"
    )
    exact = numbers(sizes) or [n * round(scale, 6) for n, scale in zip(old, numbers(scales), strict=True)]
    new = list(map(int, exact))
    require(new == exact and new[:2] == old[:2] and 3 <= x.dim() <= 5, "Resize to such a size")
    is_centred = grid == "half_pixel" or (grid == "pytorch_half_pixel" and 1 not in new[2:])
    if mode == "nearest":
        repeats = (grid, nearest_mode) == ("asymmetric", "floor") or (is_centred and "round" in nearest_mode)
        require(repeats and not any(a % b for a, b in zip(new, old, strict=True)), "this nearest Resize")
        return call("F.interpolate", x, size=new[2:], mode="nearest-exact")
    require(is_centred or grid == "align_corners", f"Resize on the grid {grid}")
    require(mode == "linear" or (cubic_coeff_a, exclude_outside) == (-0.75, 0), "this cubic Resize")
    prefix = ("", "bi", "tri")[x.dim() - 3]
    return call("F.interpolate", x, size=new[2:], mode=prefix + mode, align_corners=not is_centred)
