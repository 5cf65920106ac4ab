"""A layout together with a second condition: an offset, padding, one tensor alone, an axis of length 1."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

from opcheck.cases.expand.derived.seeds import Derived, Seeds
from opcheck.cases.expand.derived.sizes import roles, sized
from opcheck.cases.expand.generate import FULL, STANDARD, takes_layout
from opcheck.core.case import LITERAL_KINDS, Case
from opcheck.core.layouts import COMPOUND_LAYOUTS


def strided(seeds: Seeds) -> Derived:
    offered = seeds.template.derived_layouts
    compound = [name for name, like in COMPOUND_LAYOUTS.items() if like in offered and name not in offered]
    every = [layout for layout in (*offered, *compound) if seeds.allows_layout(layout)]
    calls = seeds.calls()
    if not calls or not every:
        return
    count = len(seeds.dtypes)

    # Each rank of call, since a kernel folds the axes before and after the one that it works along.
    by_rank = {(tuple(len(t.shape) for _, t in s.case.inputs), repr(s.axes.dim)): s for s in reversed(calls)}
    for number, seed in enumerate(reversed(by_rank.values())):
        for step, layout in enumerate(every):
            usual = layout in compound if number == 0 else (number + step) % 3 == 0 or layout == "permuted"
            for turn, dtype in enumerate(seeds.dtypes):
                is_usual = usual and turn == (number + step) % count
                if (is_usual or seeds.level == FULL) and (typed := seeds.changed(seed, dtype)):
                    yield STANDARD if is_usual else FULL, laid_out(typed.case, layout)

    # Each tensor alone, the optional ones too: a kernel makes its main input contiguous and forgets the rest.
    fullest = max(calls, key=lambda seed: len(seed.case.inputs)).case
    for position in range(min(len(fullest.inputs), 6) if len(fullest.inputs) > 1 else 0):
        for layout in every:
            usual = layout in ("sliced", "padded_columns") or (layout == "offset" and not seeds.is_flat)
            yield STANDARD if usual else FULL, laid_out(fullest, layout, [position])

    # One element of a larger tensor, as `scales[3]` is. A kernel fetches it as it would a Python number.
    plain = calls[0].case
    for position, (_, tensor) in enumerate(plain.inputs if "offset" in every else ()):
        is_operand = (
            seeds.spec.traits.elementwise and len(plain.inputs) > 1 and tensor.data.kind not in LITERAL_KINDS
        )
        if is_operand or not tensor.shape:
            tensors = [each for _, each in plain.inputs]
            tensors[position] = replace(tensor, shape=(), layout="offset")
            yield STANDARD, plain.with_inputs(tensors)

    # With an axis of length 1 two layouts look alike, and a long one takes a vectorised kernel.
    for number, places in enumerate(roles(seeds)):
        for step, layout in enumerate(every):
            is_turn = not seeds.is_flat and step == seeds.turn(len(every), number)
            for length in (1, 192):
                usual = is_turn or (layout == "channels_last" and not seeds.is_flat)
                if usual or seeds.level == FULL:
                    case = sized(seeds, places[0], length, seeds.dtypes[(number + step) % count])
                    yield STANDARD if usual else FULL, case and laid_out(case, layout)


def laid_out(case: Case, layout: str, positions: Container[int] | None = None) -> Case | None:
    """The case with the inputs at `positions`, or all, in `layout`. None if none of them can take it."""
    tensors = [tensor for _, tensor in case.inputs]
    laid = [
        replace(tensor, layout=layout)  # type: ignore[arg-type]
        if (positions is None or position in positions)
        and tensor.layout == "contiguous"
        and not (layout.startswith("expanded") and position in case.targets)
        and takes_layout(tensor.shape, tensor.data.kind, layout, even_alike=True)
        else tensor
        for position, tensor in enumerate(tensors)
    ]
    return None if laid == tensors else case.with_inputs(laid)
