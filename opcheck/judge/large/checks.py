"""Holds each variant of a large call's results to the small call's oracle, and adds up the checks.

Invariant: the counts and the worst element's index are those of the large tensor.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from opcheck.backends.base import Outcome, Variant, Variants
from opcheck.core.growth import Growth, Part
from opcheck.judge.properties.aliasing import check_aliasing
from opcheck.judge.tensors import TensorJudge
from opcheck.oracle.arrays import Array
from opcheck.oracle.evaluate import grad_name
from opcheck.report.model import STATUSES, Check, Worst

ESTIMATED = (
    "differs from place to place, so the extremes of each element were judged; `failed` is an estimate"
)


def check_large(judge: TensorJudge, growth: Growth, outcome: Outcome, notes: list[str]) -> list[Check]:
    assert outcome.variants is not None
    oracle, labels = judge.oracle, [label for label, _ in judge.oracle.case.inputs]
    # They may have crossed from another process as plain lists.
    given = Variants(*([[Variant(*each) for each in one] for one in group] for group in outcome.variants))
    tensors: dict[str, tuple[list[Variant], Part]] = {}
    for names, group, parts in (
        (oracle.outputs, given.outputs, growth.outputs),
        (map(grad_name, labels), given.grads, growth.inputs),
        ((f"updated[{label}]" for label in labels), given.inputs, growth.inputs),
    ):
        tensors |= {name: (one, part) for name, one, part in zip(names, group, parts, strict=False) if one}
    for name, (variants, part) in tensors.items():
        if variants[0].tensor.is_meta:
            reason = (
                f"expected shape {list(part.grown(growth.repeats))}, got {list(variants[0].tensor.shape)}"
            )
            return [
                Check(name if name in oracle.slots else "inputs", "mismatch", cause="shape", reason=reason)
            ]
        if isinstance(variants[-1].place, Tensor) and name in oracle.slots:
            notes.append(f"{name} {ESTIMATED}")

    def picked(group: Sequence[list[Variant]], parts: Sequence[Part], turn: int) -> list[Tensor]:
        chosen = [one[min(turn, len(one) - 1)].tensor for one in group]
        return [
            *(_unshifted(t, part, growth) for t, part in zip(chosen, parts, strict=False)),
            *chosen[len(parts) :],
        ]

    found: dict[str, list[Check]] = {}
    for turn in range(max((len(variants) for variants, _ in tensors.values()), default=1)):
        answer = replace(outcome, outputs=picked(given.outputs, growth.outputs, turn))
        answer.inputs = picked(given.inputs, growth.inputs, turn) or None
        if isinstance(outcome.grads, list):
            answer.grads = [one[min(turn, len(one) - 1)].tensor if one else None for one in given.grads]
        current = {name: (one[turn], part) for name, (one, part) in tensors.items() if turn < len(one)}
        judge.copies = {name: _copies(variant, part, turn) for name, (variant, part) in current.items()}
        for check in filter(None, (*judge.check(answer), check_aliasing(oracle, answer))):
            if check.name in current:
                for worst in filter(None, (check.worst, *(each.worst for each in check.regions.values()))):
                    _move(worst, *current[check.name], growth)
            if check.name in current or not turn or check.name == "inputs":
                found.setdefault(check.name, []).append(check)
    return [_sum(checks) for checks in found.values()]


def worst_of(checks: Iterable[Check]) -> Check:
    """Among equals, the largest tensor, and then the first."""
    return min(
        checks, key=lambda check: (STATUSES.index(check.status), -(check.total or 0) * (not check.worst))
    )


def _unshifted(tensor: Tensor, part: Part, growth: Growth) -> Tensor:
    """Positions in the large call as those in the small one, where the filler is a single slice."""
    if not part.is_index or tensor.is_floating_point():
        return tensor
    return torch.where(tensor > growth.pivot, (tensor - (growth.repeats - 1)).clamp(min=growth.pivot), tensor)


def _copies(variant: Variant, part: Part, turn: int) -> Array:
    """What is not repeated is the same in every variant, and counts in the first."""
    copies = np.full(part.shape, int(not turn), np.int64)
    if part.axis is not None:
        copies[part.block] = variant.blocks
    return copies.reshape(-1)


def _move(worst: Worst, variant: Variant, part: Part, growth: Growth) -> None:
    if len(worst.index) != len(part.shape):
        return
    if part.is_index and isinstance(worst.expected, int):
        worst.got = int(variant.tensor[tuple(worst.index)])
        worst.expected += (growth.repeats - 1) * (worst.expected > growth.pivot)
    repeat = variant.place
    if isinstance(repeat, Tensor):
        within = [
            min(max(at - part.start * (axis == part.axis), 0), repeat.shape[axis] - 1)
            for axis, at in enumerate(worst.index)
        ]
        repeat = int(repeat[tuple(within)])
    worst.index = part.moved(worst.index, repeat, growth.repeats)


def _sum(checks: list[Check]) -> Check:
    """The checks of one tensor's variants, as one."""
    whole = worst_of(checks)
    regions = {name: extent for check in checks if check is whole for name, extent in check.regions.items()}
    for check in checks:
        for name, extent in check.regions.items() if check is not whole else ():
            regions[name] = regions[name].joined(extent) if name in regions else extent
    for count in ("total", "failed", "open"):
        setattr(whole, count, sum(getattr(check, count) or 0 for check in checks) or None)
    for error in ("max_abs", "max_ulp"):
        errors = (getattr(check, error) for check in checks)
        setattr(whole, error, max((each for each in errors if each is not None), default=None))
    whole.excused = dict(sum((Counter(check.excused) for check in checks), Counter[str]()))
    if regions:
        whole.set_regions(regions)
    return whole
