"""Ways to make a sample simpler. None knows the operator: an edit that makes a call invalid is refused."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opcheck.core.case import BACKWARD_DEFAULTS, Case, Data, TensorSpec, map_leaves
from opcheck.core.dependent import addressed_sizes
from opcheck.core.formats import Array
from opcheck.explain.concrete import ConcreteCase
from opcheck.explain.finding import number
from opcheck.report.model import Worst

#: Axes that may have to keep one size, as (label, axis).
Group = tuple[tuple[str, int], ...]
Edit = Callable[[ConcreteCase], ConcreteCase]


def plainer_calls(sample: ConcreteCase, check: str) -> Iterator[Edit]:
    """Each edit removes one thing from the call, and applies whichever of the others were kept."""
    case = sample.case
    if case.form == "out" or (case.form == "inplace" and case.function != case.op):
        yield lambda s: s.with_case(form="plain", function=s.case.op)
    for option in case.backward_options:
        yield partial(ConcreteCase.with_case, **{option: BACKWARD_DEFAULTS[option]})
    for label, spec in case.inputs:
        if spec.grad and check != f"grad[{label}]":
            yield partial(_changed, label, {"grad": False})
        if spec.layout != "contiguous":
            yield partial(_changed, label, {"layout": "contiguous", "strides": None})
        for name in ("npu_format", "names", "memory"):
            if getattr(spec, name) is not None:
                yield partial(_changed, label, {name: None})
    for group in ("kwargs", "init"):
        for name in getattr(case, group) or ():
            yield partial(without_argument, group, name)
    for length in range(len(case.args) - 1, 0, -1):
        yield lambda s, n=length: s.with_case(args=s.case.args[:n])  # type: ignore[misc]
    if any(isinstance(arg, float) and arg != 1 for arg in (*case.args, *case.kwargs.values())):
        yield lambda s: _with_scalars(s, lambda arg: float(f"{arg:.1g}") if isinstance(arg, float) else arg)


def without_gradients(sample: ConcreteCase) -> ConcreteCase:
    return sample.with_specs({label: replace(spec, grad=False) for label, spec in sample.case.inputs})


def at_point(sample: ConcreteCase, worst: Worst, length: int) -> ConcreteCase:
    """An elementwise call on `length` copies of its worst element."""
    specs, arrays = {}, {}
    for label, spec in sample.case.inputs:
        shape = (length,) if spec.shape else ()
        specs[label] = replace(spec, shape=shape, layout="contiguous", strides=None, names=None)
        arrays[label] = np.full(shape, number(worst.inputs[label]))
    return sample.with_specs(specs).with_arrays(arrays)


def shorter_lists(sample: ConcreteCase) -> Iterator[ConcreteCase]:
    """With one stretch of each list of tensors, and of the other lists of that length, which go with it."""
    case = sample.case
    given = (*case.args, *case.kwargs.values())
    lists = (arg for arg in given if isinstance(arg, tuple))
    for size in sorted({len(arg) for arg in lists if any(isinstance(item, TensorSpec) for item in arg)}):
        for start, length in windows(size, [size - 1, 1]):
            yield _with_items(sample, size, slice(start, start + length))


def axis_groups(sample: ConcreteCase) -> list[Group]:
    """Axes of one size: all of them, then those that line up from the right or the left, then each alone."""
    pinned = addressed_sizes(sample.case)
    axes = [
        (size, label, axis, axis - len(spec.shape))
        for label, spec in sample.case.inputs
        for axis, size in enumerate(spec.shape)
        if size > 1 and size not in pinned
    ]
    groups: list[Group] = []
    for key in (lambda a: a[0], lambda a: (a[0], a[3]), lambda a: (a[0], a[2]), lambda a: a):
        found: dict[Any, list[tuple[str, int]]] = {}
        for entry in sorted(axes, key=lambda entry: -entry[0]):
            found.setdefault(key(entry), []).append(entry[1:3])
        groups += map(tuple, found.values())
    return list(dict.fromkeys(groups))


def size_of(sample: ConcreteCase, group: Group) -> int:
    """0 if the axes no longer have one size."""
    specs = dict(sample.case.inputs)
    sizes = {specs[label].shape[axis] for label, axis in group}
    return sizes.pop() if len(sizes) == 1 else 0


def windows(size: int, hints: Sequence[int]) -> list[tuple[int, int]]:
    """(start, length), shortest first. `hints` are the coordinates of the worst element."""
    near = [hint for hint in hints if hint < size]
    half = (size + 1) // 2
    found = [(start, 1) for start in (*near[:3], 0)]
    found += [(0, half), (size - half, half), ((size - half) // 2, half)]
    # Even sizes matter to some operators, and a remainder after the vector width to some bugs.
    cuts = (size // 4,) if size > 64 else (16, 2, 1)
    found += [(start, size - cut) for cut in cuts for start in (0, cut)]
    return [window for window in dict.fromkeys(found) if 0 < window[1] < size]


def narrowed(sample: ConcreteCase, group: Group, start: int, length: int) -> ConcreteCase:
    specs, arrays = dict(sample.case.inputs), dict(sample.arrays)
    for label, axis in group:
        shape = specs[label].shape
        specs[label] = replace(specs[label], shape=(*shape[:axis], length, *shape[axis + 1 :]))
        if label in arrays:
            arrays[label] = arrays[label].take(np.arange(start, start + length), axis)
    return sample.with_specs(specs).with_arrays(arrays)


def refitted(sample: ConcreteCase, size: int, length: int) -> Iterator[ConcreteCase]:
    """After an axis went from `size` to `length`: with the indices, then the arguments, that refer to it."""
    wrapped = {
        label: array % length
        for label, array in sample.arrays.items()
        if array.dtype.kind == "i" and array.size and length <= array.max() < size
    }
    if wrapped:
        sample = sample.with_arrays(wrapped)
        yield sample
    resized = _with_scalars(sample, lambda arg: length if type(arg) is int and length < arg <= size else arg)
    if resized.case != sample.case:
        yield resized


def lower_ranks(sample: ConcreteCase) -> Iterator[ConcreteCase]:
    """Without an axis of size 1: the same one in every tensor, or the first of one tensor."""
    inputs = sample.case.inputs
    rank = max((len(spec.shape) for _, spec in inputs), default=0)
    for back in range(rank, 0, -1):
        holders = [(label, spec) for label, spec in inputs if len(spec.shape) >= max(back, 2)]
        if holders and all(spec.shape[-back] == 1 for _, spec in holders):
            yield _squeezed(sample, [(label, len(spec.shape) - back) for label, spec in holders])
    for label, spec in inputs:
        if len(inputs) > 1 and len(spec.shape) > 1 and spec.shape[0] == 1:
            yield _squeezed(sample, [(label, 0)])


def rounded(array: Array, digits: int) -> Array:
    if array.dtype.kind == "c":
        result = np.empty_like(array)
        result.real, result.imag = rounded(array.real, digits), rounded(array.imag, digits)
        return result
    values = [float(f"{value:.{digits}g}") for value in array.reshape(-1).tolist()]
    return np.where(np.isfinite(array), np.array(values).reshape(array.shape), array)


def _squeezed(sample: ConcreteCase, axes: Sequence[tuple[str, int]]) -> ConcreteCase:
    specs, arrays = dict(sample.case.inputs), dict(sample.arrays)
    for label, axis in axes:
        spec = specs[label]
        per_axis = {name: getattr(spec, name) for name in ("shape", "strides", "names")}
        specs[label] = replace(spec, **{k: v and v[:axis] + v[axis + 1 :] for k, v in per_axis.items()})
        if label in arrays:
            arrays[label] = arrays[label].squeeze(axis)
    return sample.with_specs(specs).with_arrays(arrays)


def _with_items(sample: ConcreteCase, size: int, kept: slice) -> ConcreteCase:
    def cut(arg: Any) -> Any:
        return arg[kept] if isinstance(arg, tuple) and len(arg) == size else arg

    def shortened(case: Case) -> Case:
        kwargs = {name: cut(arg) for name, arg in case.kwargs.items()}
        return replace(case, args=tuple(map(cut, case.args)), kwargs=kwargs)

    # A tensor's label is its place in the call, so each takes its old label along to find its values.
    marked = sample.case.with_inputs(replace(spec, data=Data(label)) for label, spec in sample.case.inputs)
    old = {label: spec.data.kind for label, spec in shortened(marked).inputs}
    arrays = {label: sample.arrays[was] for label, was in old.items() if was in sample.arrays}
    return ConcreteCase(shortened(sample.case), arrays)


def _changed(label: str, changes: dict[str, Any], sample: ConcreteCase) -> ConcreteCase:
    specs = dict(sample.case.inputs)
    return sample.with_specs({label: replace(specs[label], **changes)}) if label in specs else sample


def without_argument(group: str, name: str, sample: ConcreteCase) -> ConcreteCase:
    if name not in (getattr(sample.case, group) or ()):
        return sample
    rest = {key: arg for key, arg in getattr(sample.case, group).items() if key != name}
    form = "plain" if name == "inplace" else sample.case.form
    return sample.with_case(**{group: rest}, form=form)


def _with_scalars(sample: ConcreteCase, change: Callable[[Any], Any]) -> ConcreteCase:
    def leaf(arg: Any) -> Any:
        return arg if isinstance(arg, TensorSpec) else change(arg)

    case = sample.case
    return sample.with_case(
        args=map_leaves(case.args, leaf),
        kwargs={name: map_leaves(arg, leaf) for name, arg in case.kwargs.items()},
        init=case.init and {name: map_leaves(arg, leaf) for name, arg in case.init.items()},
    )
