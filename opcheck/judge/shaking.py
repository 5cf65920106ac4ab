"""How far a result moves when its inputs are shaken. The same case always gets the same shakes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from opcheck.judge.arrays import Array, flat, magnitude
from opcheck.judge.evaluate import Cotangents, Slots
from opcheck.judge.precision import inexact
from opcheck.judge.twins import attempt

TRIES = 4
_BLOCK = 1 << 20


class Shaker:
    def __init__(self) -> None:
        self._random = np.random.Generator(np.random.PCG64(0))

    def shake(self, tensor: Tensor, by: float, inward: bool = False, full: bool = False) -> Tensor:
        """Scale each element of a float64 tensor by its own factor within `by` of 1. Takes over `tensor`."""
        if not inexact(tensor.dtype) or not by:
            return tensor
        tensor = tensor.resolve_conj().contiguous()
        values = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).numpy().reshape(-1)
        for start in range(0, values.size, _BLOCK):
            part = values[start : start + _BLOCK]
            share = self._random.uniform(-1, 0 if inward else 1, part.size)
            part *= 1 + by * (np.sign(share) if full else share)
        return tensor

    def cotangents(self, cotangents: Cotangents | None, by: float) -> Cotangents | None:
        return cotangents and [
            c if c is None else self.shake(c.to(torch.promote_types(c.dtype, torch.float64), copy=True), by)
            for c in cotangents
        ]


def shaken_results(
    run: Callable[[Sequence[Tensor], Cotangents | None], Slots],
    inputs: Callable[[], list[Tensor]],
    cotangents: Cotangents | None,
    by: float,
    inputs_too: bool = True,
    tries: int = TRIES,
) -> Iterator[Slots]:
    shaker = Shaker()

    def once(inward: bool, full: bool) -> Slots:
        tensors = [shaker.shake(tensor, by if inputs_too else 0.0, inward, full) for tensor in inputs()]
        return run(tensors, shaker.cotangents(cotangents, by))

    # Among a million elements some draw only small shakes, so one more try moves each by the full amount.
    for full in (*[False] * tries, True):
        # An operator may refuse a probability that was shaken past 1.
        yield attempt(partial(once, False, full)) or attempt(partial(once, True, full))


def spreads(results: Iterator[Slots], unshaken: Slots) -> dict[str, Array]:
    """The largest finite move of each element."""
    largest = {name: np.zeros(tensor.numel()) for name, tensor in unshaken.items()}
    for slots in results:
        for name, before in unshaken.items():
            if name in slots and slots[name].shape == before.shape:
                moved = flat(slots[name].to(torch.promote_types(before.dtype, torch.float64))) - flat(before)
                np.maximum(largest[name], magnitude(moved), out=largest[name])
    return largest
