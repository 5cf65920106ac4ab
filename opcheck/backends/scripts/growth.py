"""The lines of a script that make a large tensor of a small one."""

from __future__ import annotations

from opcheck.core.case import Case
from opcheck.core.growth import GrownCase, Growth, Part

_GROWN = [
    "def grown(small, axis, start, length, repeats):",
    "    # Along `axis`, the `length` slices from `start` are repeated.",
    "    shape = list(small.shape)",
    "    shape[axis] += (repeats - 1) * length",
    "    large = small.new_empty(shape)",
    "    before, block, behind = small.tensor_split([start, start + length], axis)",
    "    head, body, tail = large.tensor_split([start, start + repeats * length], axis)",
    "    head.copy_(before), tail.copy_(behind)",
    "    body.unflatten(axis, (repeats, length)).copy_(block.unsqueeze(axis))",
    "    return large",
]


def definition(case: Case) -> list[str]:
    return ["", *_GROWN, ""] if isinstance(case, GrownCase) and case.growth.repeats > 1 else []


def grow_input(name: str, case: Case, position: int) -> list[str]:
    return _grow(name, case.growth.inputs[position], case.growth) if isinstance(case, GrownCase) else []


def grow_cotangent(name: str, case: Case, position: int) -> list[str]:
    return _grow(name, case.growth.outputs[position], case.growth) if isinstance(case, GrownCase) else []


def _grow(name: str, part: Part, growth: Growth) -> list[str]:
    """`name` holds the small tensor, on its device."""
    lines = []
    if part.is_index:
        lines.append(f"{name}[{name} > {growth.pivot}] += {growth.repeats - 1}  # behind the repeated slice")
    if part.strides is not None:
        view = f"as_strided({part.shape}, {part.strides})"
        lines.append(f"{name} = {name}.new_empty({part.reach(1)}).{view}.copy_({name})")
    if part.axis is not None:
        how = f"axis={part.axis}, start={part.start}, length={part.length}, repeats={growth.repeats}"
        lines.append(f"{name} = grown({name}, {how})  # {list(part.grown(growth.repeats))}")
    return lines
