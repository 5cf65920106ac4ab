"""One tensor in several places of a call: `x * x`, `a @ a.T`, `x.add_(x)`, `out=x`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from opcheck.cases.expand.derived.seeds import Derived, Seed, Seeds
from opcheck.cases.expand.generate import FULL, STANDARD
from opcheck.core.case import OUT, Case, TensorSpec
from opcheck.core.dtypes import differentiable

#: Only so many of a call's tensors are paired, and only so many of its calls at the standard level.
_MOST_TENSORS, _MOST_CALLS = 4, 3
#: The sizes of more tensors than these, such as a recurrent layer's, follow rules that `Axes` does not know.
_MOST_RESIZED = 3


def same_memory(seeds: Seeds) -> Derived:
    """A product takes a shortcut, in some dtypes, for an operand that is the other one's transpose."""
    calls = {tuple(len(t.shape) for _, t in s.case.inputs): s for s in reversed(seeds.calls())}
    is_product, seen = seeds.spec.family == "contraction", set()
    for number, seed in enumerate(seed for seed in reversed(calls.values()) if _groups(seed.case)):
        for group in _groups(seed.case):
            for mirrored in (False, True):
                is_new = (group, mirrored) not in seen or (is_product and number < _MOST_CALLS)
                usual = seeds.turn(len(seeds.dtypes), group, mirrored)
                for turn, dtype in enumerate(seeds.dtypes):
                    is_usual = is_new and (turn == usual or (turn == 0 and not mirrored) or is_product)
                    typed = seeds.changed(seed, dtype) if is_usual or seeds.level == FULL else None
                    if typed and (case := _shared(typed, group, mirrored)):
                        seen.add((group, mirrored))
                        yield STANDARD if is_usual else FULL, case


def overwritten_operands(seeds: Seeds) -> Derived:
    """An elementwise kernel may be asked to write over what it reads. For others that is undefined."""
    if not seeds.spec.traits.elementwise:
        return
    for turn, dtype in enumerate(seeds.dtypes):
        for form in seeds.template.forms if turn == 0 or seeds.level == FULL else ():
            # Floats that get no gradient mostly give booleans, and so cannot be the result too.
            fits = form != "out" or seeds.spec.grad or not differentiable(dtype)
            if fits and (seed := seeds.plain(dtype=dtype, form=form)):
                yield from ((FULL if turn else STANDARD, case) for case in _overwriting(seed))


def _overwriting(seed: Seed) -> Iterator[Case]:
    case = seed.case
    tensors = [replace(tensor, grad=False) for _, tensor in case.inputs]
    if case.form == "inplace":
        # Autograd refuses most of these: what it saved has changed.
        plain = replace(seed, case=case.with_inputs(tensors))
        groups = (group for group in _groups(plain.case) if group[0] == 0)
        yield from filter(None, (_shared(plain, group, mirrored=False) for group in groups))
    elif case.form == "out":
        widest = max((tensor.shape for tensor in tensors), key=len, default=None)
        for at, tensor in enumerate(tensors):
            if (tensor.shape, tensor.dtype) == (widest, case.dtype):
                yield case.with_inputs([*tensors[:at], replace(tensor, memory=OUT), *tensors[at + 1 :]])


def _groups(case: Case) -> list[tuple[int, ...]]:
    """Positions of inputs that could be one tensor: all of one rank, and each two of those."""
    if case.form == "inplace" and not case.traits.elementwise:
        return []
    by_rank: dict[int, list[int]] = {}
    for at, (_, tensor) in enumerate(case.inputs):
        # Where others have a gradient, a tensor with none is state that the call may write to.
        if tensor.dtype == case.dtype and tensor.grad == case.grad and tensor.shape and not tensor.memory:
            by_rank.setdefault(len(tensor.shape), []).append(at)
    alike = [tuple(positions[:_MOST_TENSORS]) for positions in by_rank.values() if len(positions) > 1]
    return list(dict.fromkeys(group for whole in alike for group in (whole, *combinations(whole, 2))))


def _shared(seed: Seed, group: Sequence[int], mirrored: bool) -> Case | None:
    """The call with the inputs at `group` made one, or None if no lengths of its axes allow that."""
    case: Case | None = seed.case
    first, *others = (seed.case.inputs[at][1] for at in group)
    if mirrored and (len(first.shape) < 2 or len(others) > 1):
        return None
    lengths = _unified([pair for t in others for pair in zip(_view(first, mirrored), t.shape, strict=True)])
    arguments = [label.partition(".")[0] for label, _ in seed.case.inputs]
    if lengths and len(arguments) > _MOST_RESIZED and len(set(arguments)) > 1:
        return None
    if lengths:
        case = seed.axes.resize(lengths) if lengths.keys() <= seed.axes.lengths.keys() else None
    if case is None:
        return None
    tensors = [tensor for _, tensor in case.inputs]
    # The data has to suit every place, so a recipe of its own goes before the usual one.
    data = next(
        (tensors[at].data for at in reversed(group) if tensors[at].data.kind != "normal"),
        tensors[group[0]].data,
    )
    if case.dtype == "float16" and case.traits.elementwise:
        # Each operand's gradient may overflow by right, though their sum would not.
        tensors = [replace(tensor, grad=False) for tensor in tensors]
    first = tensors[group[0]] = replace(tensors[group[0]], data=data, memory="x")
    for at in group[1:]:
        if tensors[at].shape != _view(first, mirrored):
            return None
        tensors[at] = TensorSpec(tensors[at].shape, first.dtype, data, memory="x", mirrored=mirrored)
    return case.with_inputs(tensors)


def _view(tensor: TensorSpec, mirrored: bool) -> tuple[int, ...]:
    return (*tensor.shape[:-2], *tensor.shape[-2:][::-1]) if mirrored else tensor.shape


def _unified(pairs: Sequence[tuple[int, int]]) -> dict[int, int]:
    """New lengths for the axes that must change so that each pair is equal. Each takes the least."""
    lengths = {axis: axis for pair in pairs for axis in pair}
    for one, other in pairs:
        low, high = sorted((lengths[one], lengths[other]))
        lengths = {axis: low if length == high else length for axis, length in lengths.items()}
    return {axis: length for axis, length in lengths.items() if length != axis}
