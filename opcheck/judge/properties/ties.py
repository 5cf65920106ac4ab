"""What torch leaves open among equal elements: which one is picked, and so where its gradient goes.

A backend's picks are checked for being valid, then rewritten as the reference's own, so that the
ordinary comparison can follow and every other fault still shows.
"""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.operator_schemas import normalize_function

from opcheck.cases.operators.resolve import resolve
from opcheck.core.call import bind
from opcheck.oracle.arrays import equal, flat
from opcheck.oracle.evaluate import Slots, grad_name
from opcheck.oracle.oracle import Oracle
from opcheck.oracle.precision import standard


def settle(oracle: Oracle, got: Slots) -> Slots:
    """`got`, with every valid choice among ties replaced by the reference's."""
    case, ref, tensors = oracle.case, oracle.values, oracle.reference.tensors
    if not ref or not tensors or not tensors[0].dim() or not tensors[0].numel():
        return got
    named = _arguments(oracle)
    if named.get("stable"):
        return got
    got = dict(got)
    picks = next((name for name in reversed(oracle.outputs) if ref[name].dtype == torch.int64), None)
    if picks == oracle.outputs[0] and len(oracle.outputs) == 1 and "descending" not in named:
        picks = None  # The values of an integer input, not positions.
    gradient = grad_name(case.inputs[0][0])
    if picks is None or picks not in got:
        if gradient in got and gradient in ref:
            got[gradient] = _pooled_over_ties(oracle.reference.tensors[0], got[gradient], ref[gradient])
        return got
    if torch.equal(got[picks], ref[picks]):
        return got
    source, dim = oracle.reference.tensors[0], named.get("dim")
    dim = dim if isinstance(dim, int) else -1
    if case.traits.ties == "window":
        if not _inside_windows(oracle, got[picks]):
            return got
        axes = _pooled_axes(source, ref[picks], flat(ref[oracle.outputs[0]]))
        source, dim = source.flatten(-axes), -1

        def lined_up(tensor: Tensor) -> Tensor:
            return tensor.flatten(-axes)
    else:

        def lined_up(tensor: Tensor) -> Tensor:
            return tensor if tensor.dim() == source.dim() else tensor.unsqueeze(dim)

    mine, theirs = lined_up(ref[picks]), lined_up(got[picks])
    if bool(((theirs < 0) | (theirs >= source.shape[dim])).any()):
        return got
    arrival = theirs
    if named.get("sorted") is False:
        order = torch.empty_like(mine).scatter_(dim, _ranks(source, mine, dim), _ranks(source, theirs, dim))
        got |= {name: got[name].gather(dim, order) for name in oracle.outputs if name in got}
        theirs = got[picks]
    picked, right = (flat(source.gather(dim, indices)) for indices in (theirs, mine))
    valid = torch.from_numpy(equal(picked, right)).view(mine.shape)
    if case.traits.ties == "dim":
        is_scan = mine.shape == source.shape and not named.keys() & {"descending", "k"}
        valid &= _keeps_the_pattern(source, theirs, dim, is_scan)
    if gradient in got and gradient in ref and bool(valid.all()) and oracle.reference.cotangents:
        got[gradient] = _rerouted(oracle, got[gradient], ref[gradient], lined_up, arrival, dim, source)
    got[picks] = torch.where(valid, mine, theirs).view(ref[picks].shape)
    return got


def _arguments(oracle: Oracle) -> dict[str, Any]:
    """The call's arguments by name, as far as torch can tell them."""
    case = oracle.case
    args, kwargs, *_ = bind(case, oracle.reference.tensors)
    name = (case.reference or case.function).replace("torch.Tensor.", "torch.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            types: Any = tuple(Tensor if isinstance(arg, Tensor) else type(arg) for arg in args)
            keyword_types = {key: type(arg) for key, arg in kwargs.items()}
            bound = normalize_function(resolve(name), args, kwargs, types, keyword_types, True)
    except Exception:
        bound = None
    return {**(bound.kwargs if bound else {}), **kwargs}


def _ranks(source: Tensor, picks: Tensor, dim: int) -> Tensor:
    return source.gather(dim, picks).argsort(dim=dim, stable=True)


def _keeps_the_pattern(source: Tensor, picks: Tensor, dim: int, is_scan: bool) -> Tensor:
    """A scan never looks ahead, and nothing else picks an element twice."""
    if is_scan:
        return picks.movedim(dim, -1).le(torch.arange(picks.shape[dim])).movedim(-1, dim)
    counts = torch.zeros_like(source, dtype=picks.dtype).scatter_add_(dim, picks, torch.ones_like(picks))
    return counts.gather(dim, picks) == 1


def _pooled_axes(source: Tensor, picks: Tensor, values: np.ndarray[Any, Any]) -> int:
    """The most trailing axes over which torch's own flat positions select torch's own values."""
    for axes in range(min(3, source.dim() - 1), 1, -1):
        rows, at = source.flatten(-axes), picks.flatten(-axes)
        if rows.shape[:-1] == at.shape[:-1] and equal(flat(rows.gather(-1, at)), values).all():
            return axes
    return 1


def _inside_windows(oracle: Oracle, picks: Tensor) -> bool:
    """Pooling a tensor that is 1 at the picks, and 0 elsewhere, must give 1 in every window."""
    source, first = oracle.reference.tensors[0], oracle.outputs[0]
    axes = _pooled_axes(source, oracle.values[oracle.outputs[-1]], flat(oracle.values[first]))
    marks = torch.zeros(source.shape, dtype=torch.float64).flatten(-axes)
    marks.scatter_(-1, picks.flatten(-axes).clamp(0, marks.shape[-1] - 1), 1.0)
    marked = replace(oracle.reference, tensors=[marks.view(source.shape), *oracle.reference.tensors[1:]])
    slots = marked.varied("marks", cotangents=None)
    return bool(slots) and bool((slots[first] == 1).all())


def _rerouted(
    oracle: Oracle, got: Tensor, ref: Tensor, lined_up: Any, picks: Tensor, dim: int, source: Tensor
) -> Tensor:
    """The gradient must follow the backend's own picks. Where it does, it counts as the reference's."""
    assert oracle.reference.cotangents is not None
    cotangent = next(c for c in oracle.reference.cotangents if c is not None).double()
    zeros = torch.zeros(source.shape, dtype=torch.float64)
    owed = zeros.scatter_add(dim, picks, lined_up(cotangent)).view(ref.shape)
    scale = zeros.scatter_add(dim, picks, lined_up(cotangent).abs()).view(ref.shape)
    miss = got.double() - owed
    return torch.where(miss.abs() <= standard(got.dtype).rtol * 4 * scale, ref, ref + miss).to(got.dtype)


def _pooled_over_ties(source: Tensor, got: Tensor, ref: Tensor) -> Tensor:
    """With no positions to go by, equal elements must together receive what they are owed."""
    _, group, count = np.unique(flat(source), return_inverse=True, return_counts=True)
    mine, theirs = flat(ref), flat(got)
    miss = np.bincount(group, theirs - mine)
    scale = np.bincount(group, np.abs(mine) + np.abs(theirs))
    settled = (count > 1) & (np.abs(miss) <= standard(got.dtype).rtol * 4 * scale)
    return torch.where(torch.from_numpy(settled[group]).view(got.shape), ref.to(got.dtype), got)
