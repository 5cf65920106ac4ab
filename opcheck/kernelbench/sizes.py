"""Sizes at which a problem can be judged. They are tried on meta tensors, which take no memory."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opcheck.core.widening import EagerMode
from opcheck.errors import FileError, UsageError, did_you_mean
from opcheck.kernelbench.files import Problem, Sizes, SourceFile

#: A smaller number is more likely a stride, a window or an axis than a size.
_LEAST, _LEAST_BATCH = 8, 4
#: By that least: the values near it, where a size stops short of one that has stopped before.
_LAST_STEPS = {_LEAST: range(33), _LEAST_BATCH: range(8)}
#: These change shapes too, but a solution is written for the values that they have.
_NO_SIZE = re.compile("kernel|stride|pad|dilation|window|patch", re.IGNORECASE)


class Load(NamedTuple):
    """Of one forward pass."""

    #: In the inputs, the weights and the result of every step.
    elements: int
    #: What was raised, if it did not get to its end. A step that depends on values never does.
    stopped: type | None


class _Counting(EagerMode):
    elements = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            return torch.ones((), dtype=args[0].dtype, device="cpu").item()
        kwargs = {**kwargs, "device": torch.device("meta")} if kwargs and "device" in kwargs else kwargs
        result = func(*args, **(kwargs or {}))
        if not (func.is_view or func._schema.is_mutable):
            results = result if isinstance(result, (tuple, list)) else [result]
            self.elements += sum(each.numel() for each in results if isinstance(each, Tensor))
        return result


def load_of(file: SourceFile, sizes: Sizes) -> Load:
    counting = _Counting()
    try:
        with torch.no_grad(), torch.device("meta"), counting:
            problem = Problem(file, sizes)
            inputs = problem.inputs()
            problem.model()(*inputs)
    except Exception as error:
        return Load(counting.elements, type(error.__cause__ or error))
    return Load(counting.elements, None)


def written_sizes(file: SourceFile) -> Sizes:
    try:
        with torch.device("meta"):
            return Problem(file, {}).written
    except FileError:
        # Its top level needs real tensors, or it is wrong and raises again.
        return Problem(file, {}).written


def stated_sizes(file: SourceFile, written: Sizes, stated: dict[str, list[int]]) -> Sizes:
    """Each in the form that the file gives it."""
    sizes = {}
    for name, numbers in stated.items():
        if name not in written:
            hint = did_you_mean(name, written) or f"; it has {', '.join(written) or 'none'}"
            raise UsageError(f"--size {name}: {file.path} assigns no such size at its top level{hint}")
        if type(written[name]) is int and len(numbers) > 1:
            raise UsageError(f"--size {name}: expected one number, as {file.path} has {written[name]}")
        sizes[name] = numbers[0] if type(written[name]) is int else type(written[name])(numbers)
    return sizes


def reduced(file: SourceFile, written: Sizes, stated: Sizes, most: float) -> tuple[Sizes, Load]:
    """Halve sizes until the problem has at most `most` elements, or none can be halved.

    The batch goes first, since a solution is least likely to depend on it. The others go together, which
    keeps their ratios, such as that of channels to groups. Those that are `stated` stay.
    """
    sizes, load = dict(stated), load_of(file, stated)

    def halve(names: list[str], least: int) -> tuple[dict[str, Any], Load] | None:
        halves = {name: _halved(sizes.get(name, written[name]), least) for name in names}
        after = {**written, **sizes, **halves}
        tried = dict(sizes)
        for name, half in halves.items():
            # Sizes that end up equal would hide a solution that mixes them up.
            meets = any(size == half and written[other] != written[name] for other, size in after.items())
            if half != written[name] and not (meets and half in _LAST_STEPS[least]):
                tried[name] = half
        return None if tried == sizes else (tried, load_of(file, tried))

    def take(names: list[str], least: int) -> bool:
        nonlocal sizes, load
        found = halve(names, least)
        if not found or found[1].stopped != load.stopped or found[1].elements >= load.elements:
            return False
        sizes, load = found
        return True

    free = [
        name for name in written if file.assigned[name] and name not in stated and not _NO_SIZE.search(name)
    ]
    while load.elements > most and take([name for name in free if "batch" in name.lower()], _LEAST_BATCH):
        pass
    if load.elements > most:
        # A number that changes no shape, such as a scale, is part of what the problem computes.
        free = [name for name in free if (found := halve([name], _LEAST)) and found[1] != load]
    while load.elements > most and free:
        if not take(free, _LEAST):
            free = [name for name in free if take([name], _LEAST)]
    return sizes, load


def _halved(size: Any, least: int) -> Any:
    """An odd size stays odd: a problem may be about just that."""
    if type(size) is not int:
        return type(size)(_halved(each, least) for each in size)
    return size // 2 | size % 2 if size >= 2 * least else size
