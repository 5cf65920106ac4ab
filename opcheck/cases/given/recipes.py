"""How to draw other tensors like a given one, at any size, without leaving the domain that it shows.

Where a tensor has a structure that no recipe keeps, its elements stay, and so do the sizes they depend on.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from opcheck.core.case import Data, TensorSpec

#: Fewer elements show no distribution.
_SAMPLE = 16
#: Distinct integers are drawn by shuffling their range. Packed words and hashes have one of billions.
_MOST_SHUFFLED = 1 << 20


@dataclass(frozen=True)
class Recipe:
    data: Data
    #: Sizes that must stay as they are, and sizes that may only shrink.
    fixed: Collection[int] = ()
    capped: Collection[int] = ()
    #: For indices: the sizes of the axes that they may point into. They grow only with the first.
    bounds: tuple[int, ...] = field(default=())

    def resized(self, shape: tuple[int, ...], lengths: Mapping[int, int]) -> Data | None:
        """None if there are too few indices to go round."""
        if self.data.kind != "labels":
            return self.data
        low, high, distinct, *marked = self.data.params
        rows = shape[-1] if shape else 1
        # So many draws from that range would hardly all have differed by chance.
        must_differ = distinct and rows * rows > 8 * (high - low)
        if self.bounds:
            nearest = lengths.get(self.bounds[0], self.bounds[0])
            reach = nearest if 2 * high > self.bounds[0] else high
            high = min(reach, *(lengths.get(size, size) for size in self.bounds))
            low = min(low, high - 1)
        fits = lengths.get(rows, rows) <= high - low
        return Data("labels", (low, high, distinct and fits, *marked)) if fits or not must_differ else None


@dataclass(frozen=True)
class Surroundings:
    """What else there is in a tensor's call."""

    #: The sizes of the other tensors' axes, and the call's integer arguments.
    sizes: Collection[int]
    numbers: Collection[int]
    #: Whether it is the call's first tensor, a parameter, or needs a gradient: then it is no table or mask.
    is_operand: bool
    is_written: bool


def recipe_for(tensor: Tensor, spec: TensorSpec, around: Surroundings) -> Recipe:
    """`tensor` is on the host, and `spec` records it."""
    if not tensor.numel() or tensor.dtype == torch.bool:
        return Recipe(spec.data, capped=spec.shape)
    if around.is_written and tensor.element_size() > 1 and bool((tensor == tensor.flatten()[0]).all()):
        # A kernel may add into zeros.
        return Recipe(spec.data)
    if tensor.is_floating_point() and tensor.element_size() == 1:
        wide = tensor.float().nan_to_num(0, 0, 0)
        return Recipe(Data("uniform", (float(wide.min()), float(wide.max()))) if wide.std() else spec.data)
    if tensor.is_complex():
        return Recipe(Data("normal", (0.0, _short(tensor.abs().square().mean().sqrt()))))
    if tensor.is_floating_point():
        eps = torch.finfo(tensor.dtype).eps
        return _for_floats(tensor.double(), spec, around, max(4 * eps, 1e-5))
    return _for_integers(tensor.long(), spec, around)


def _for_floats(x: Tensor, spec: TensorSpec, around: Surroundings, slack: float) -> Recipe:
    kept = Recipe(spec.data, capped=spec.shape)
    low, high = float(x.min()), float(x.max())
    if not x.isfinite().all() or (max(-low, high) > 1e4 and _has_few_values(x)):
        return kept
    if low == high:
        # Weights start as ones and biases as zeros, and those hide a kernel that drops or misplaces them.
        if x.dim() > 1 and not around.is_operand:
            return Recipe(spec.data)
        return Recipe(Data("uniform", tuple(sorted((low / 2, low)))) if low else Data("normal", (0.0, 0.25)))
    for dim in (dim for dim in range(x.dim() - 1, -1, -1) if x.shape[dim] > 1):
        if low >= 0 and _is_near(x.sum(dim), 1, slack):
            return Recipe(Data("probabilities", (dim,))) if low > 0 or high < 1 else _pinned(spec, dim)
        if high <= 0 and _is_near(x.logsumexp(dim), 0, -low * slack):
            return Recipe(Data("log_probabilities", (dim,)))
        if _is_near(x.square().sum(dim), 1, 2 * slack):
            return _pinned(spec, dim)
    if x.numel() >= _SAMPLE:
        if _repeats_within_rows(x):
            return _pinned(spec, -1)
        if _has_few_values(x) or _is_shaped(x) or (not around.is_operand and _is_smooth(x)):
            return kept
    mean, deviation = float(x.mean()), float(x.std())
    is_flat = x.numel() >= _SAMPLE and high - low < 3.8 * deviation
    if low >= 0 or high <= 0 or is_flat:
        return Recipe(Data("uniform", (low, high)))
    return Recipe(Data("normal", (_short(mean), _short(deviation))))


def _for_integers(x: Tensor, spec: TensorSpec, around: Surroundings) -> Recipe:
    marker = _marker(x, around)
    plain = x if marker is None else x[x != marker]
    low, high = int(plain.min()), int(plain.max())
    if spec.dtype not in ("int32", "int64") and not _has_few_values(x):
        return Recipe(Data("integers", (int(x.min()), int(x.max()) + 1)))
    sizes = sorted({*around.sizes})
    bounds = tuple(size for size in sizes if size > high and size not in spec.shape)
    bounds = bounds or tuple(size for size in sizes if size > high)
    steps = x.diff() if x.dim() else x.new_zeros(0)
    if steps.numel() > 1 and bool((steps == 1).all()):
        # Positions, which stay valid when they are cut short.
        return Recipe(spec.data, fixed=bounds[:1], capped=spec.shape)
    totals = {high, *x.sum(-1).flatten().unique()[:2].tolist()} if x.dim() == 1 else {high}
    is_sorted = bool((steps >= 0).all()) and x.numel() > 1
    if low >= 0 and high <= 1 and x.numel() >= _SAMPLE and 2 not in sizes:
        return Recipe(spec.data, capped=spec.shape)
    # An index stays below the size of its axis. Lengths and offsets reach it, or add up to it.
    counts = totals.intersection(sizes) - {1}
    if (
        (counts and marker is None and not (bounds and x.numel() >= _SAMPLE and not is_sorted))
        or is_sorted
        or not x.dim()
    ):
        near = {x.numel() - 1} if is_sorted else set[int]()
        return Recipe(spec.data, fixed={*spec.shape, *counts, *near, *(() if counts else bounds[:1])})
    rows = x.sort().values
    repeats = (rows.diff() == 0) & (rows[..., 1:] != (low - 1 if marker is None else marker))
    marked = () if marker is None else (marker, _short((x == marker).double().mean()))
    # Lengths are never 0, and of few indices the least is seldom.
    is_distinct = not repeats.any() and (high - low < _MOST_SHUFFLED or (low >= 0 and bool(bounds)))
    params = (low, high + 1, is_distinct, *marked)
    fixed = () if marker is None else (marker,)
    return Recipe(Data("labels", params), fixed=fixed, bounds=bounds if low >= 0 else ())


def _marker(x: Tensor, around: Surroundings) -> int | None:
    """The value that stands for "none": the one negative value, or one that an argument names."""
    values, counts = x.unique(return_counts=True)
    if len(values) < 2:
        return None
    if values[0] < 0 <= values[1]:
        return int(values[0])
    named = [number for number in around.numbers if int(counts[values == number].sum()) > 2 * counts.median()]
    beyond = int(values[-1]) in around.numbers and values[-1] >= max(around.sizes, default=0)
    return named[0] if named else int(values[-1]) if beyond else None


def _pinned(spec: TensorSpec, dim: int) -> Recipe:
    return Recipe(spec.data, fixed=(spec.shape[dim],), capped=spec.shape)


def _is_near(x: Tensor, value: float, slack: float) -> bool:
    return bool(((x - value).abs() <= slack).all())


def _has_few_values(x: Tensor) -> bool:
    return x.numel() >= _SAMPLE and len(x.flatten()[:: 1 + x.numel() // 4099].unique()) <= 3


def _repeats_within_rows(x: Tensor) -> bool:
    """As in a table of rotary angles, of which a kernel may read one half."""
    half, odd = divmod(x.shape[-1], 2)
    return not odd and (x[..., :half].equal(x[..., half:]) or x[..., ::2].equal(x[..., 1::2]))


def _is_shaped(x: Tensor) -> bool:
    """Sorted along its rows, triangular or symmetric."""
    if x.shape[-1] > 1 and bool((x.diff() >= 0).all() or (x.diff() <= 0).all()):
        return True
    if x.dim() < 2 or min(x.shape[-2:]) < 2:
        return False
    return x.equal(x.tril()) or x.equal(x.triu()) or x.equal(x.mT)


def _is_smooth(x: Tensor) -> bool:
    """Whether neighbours along some axis are much more alike than independent draws, as in a table."""
    return any(x.diff(dim=dim).square().mean() < x.var() for dim in range(x.dim()) if x.shape[dim] > 3)


def _short(value: Tensor | float) -> float:
    """Sums differ in their last digits between machines, and a recipe is part of a case's id."""
    return float(f"{float(value):.3g}")
