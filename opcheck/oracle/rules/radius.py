"""Rules that add to the radius, for the rounding that an honest kernel does before its last one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from opcheck.oracle.acceptance import Acceptance
from opcheck.oracle.arrays import Array, distance, flat, magnitude, ulp, wide_dtype
from opcheck.oracle.composite import scatter
from opcheck.oracle.evaluate import is_composite
from opcheck.oracle.noise import LIBRARY, Noise, Rounding
from opcheck.oracle.precision import HALVES, computed_in, inexact, standard
from opcheck.oracle.primitives import Primitives
from opcheck.report.model import SECOND_ORDER

_SHAKES, _SHAKE_FACTOR = 4, 32
#: The largest of this many draws is below a quarter of its range once in four billion elements.
_RUNS, FACTOR = 16, 4
#: Elements of this many ranks further up in size still lend their error.
POOL = 32


def conditioning(tensor: Acceptance) -> Iterator[Array]:
    """How far the result moves when the inputs and cotangents move by a float32 epsilon.

    A kernel may scale its input first, as exp does to reach exp2. The limit keeps zero from passing for
    sin(1e6), and large logits from excusing anything.
    """
    reference, precision = tensor.reference, computed_in(tensor.dtype)
    if _jumps(tensor):
        return
    if tensor.is_separate and not any(inexact(source.dtype) for source in reference.tensors):
        tensor = replace(
            tensor, reference=replace(reference, tensors=[t.double() for t in reference.tensors])
        )
    limit = precision.defect * _scale(tensor)
    for seed in range(_SHAKES):
        noise, by = Noise(seed, tensor.is_separate), 2 * precision.roundoff
        cotangents = reference.cotangents
        if not tensor.is_separate and tensor.is_grad and cotangents:
            cotangents = [c if c is None else noise.scaled(c.to(wide_dtype(c.dtype)), by) for c in cotangents]
        moved = tensor.varied(
            ("shaken", seed, by, tensor.is_grad),
            lambda _, x: noise.scaled(x, by),  # noqa: B023
            cotangents=cotangents if tensor.is_grad else None,
        )
        if moved is not None:
            yield np.minimum(_SHAKE_FACTOR * magnitude(moved - tensor.plain), limit)


def torch_rounding(tensor: Acceptance) -> Iterator[Array]:
    """A multiple of the error of torch's CPU kernel, where that is too small to be a defect.

    It stands for what no decomposition shows, such as the coordinates of a resampling. Where elements mix,
    one element's error is too lucky and the tensor's largest would hide a softmax's small values, so each
    gets the largest among those of its size or smaller.
    """
    scale, size = _scale(tensor), magnitude(tensor.expected)
    for answer, dtype in tensor.torch_answers():
        error = distance(answer, tensor.expected, standard(dtype))
        coarsest = tensor.dtype if dtype == tensor.slot.dtype else dtype
        defect = standard(coarsest).defect * scale
        error[~(error <= defect)] = 0.0
        yield np.minimum(FACTOR * error, defect)
        if not tensor.is_separate:
            order = np.argsort(size)
            # The final rounding is in `rtol` already, and belongs to that element alone.
            running = np.maximum.accumulate((error - ulp(size, standard(dtype)) / 2)[order])
            error[order] = running[np.minimum(np.arange(order.size) + POOL, order.size - 1)]
            yield np.minimum(FACTOR * error, defect)


def noise(tensor: Acceptance) -> Iterator[Array]:
    """A multiple of how far the result moves when every primitive and every stored step rounds.

    An elementwise formula that loses more than a quarter of its result this way is a poor formula.
    """
    if is_composite(tensor.reference.case) and not tensor.is_separate and not _jumps(tensor):
        yield from (FACTOR * moved for moved in scatter(tensor))
        return
    dtype, precision, size = tensor.dtype, standard(tensor.dtype), magnitude(tensor.plain)
    limit = np.maximum(precision.defect * _scale(tensor), size / 4) if tensor.is_separate else np.inf
    stored, contract = set[str](), tensor.reference.case.contract
    if dtype in HALVES:
        # No kernel fuses a second-order gradient, which autograd puts together from stored tensors.
        is_unfused = tensor.name.startswith(SECOND_ORDER)
        stored = {step for step, kind in tensor.context.torch_cpu.steps if kind == dtype or is_unfused}
        # A gradient's terms are made of what the forward pass saved, such as a normalised row.
        stored |= {"terms"} if tensor.is_grad else set()
    # The last rounding is in `rtol` already.
    last = size * (standard(tensor.slot.dtype).eps / 2 + LIBRARY * precision.roundoff)
    cotangents = tensor.reference.cotangents if tensor.is_grad else None
    # Where a decomposition disagrees with the kernel, that is no rounding, and must give no room.
    quiet = tensor.varied(("decomposed", tensor.is_grad), mode=Primitives(), cotangents=cotangents)
    for seed in range(0 if quiet is None else _RUNS):
        mode = Rounding(
            Noise(seed, tensor.is_separate),
            dtype,
            stored,
            _jumps(tensor),
            contract.products if contract else None,
        )
        moved = tensor.varied(
            ("noise", seed, dtype, frozenset(stored), tensor.is_grad), mode=mode, cotangents=cotangents
        )
        if moved is not None:
            yield np.minimum(FACTOR * (magnitude(moved - quiet) - last), limit)


def _jumps(tensor: Acceptance) -> bool:
    """To move the inputs of a step or a selection says nothing about accuracy. It only breaks ties."""
    return tensor.reference.case.traits.steps or tensor.reference.case.traits.exact


def _scale(tensor: Acceptance) -> Array | float:
    """The size against which an error is large or small.

    An elementwise result that cancels to nothing, as in gelu's tail, keeps errors of the size of what it is
    computed from: a gradient from its cotangent, an output from its inputs, up to 1.
    """
    reference, size = tensor.reference, magnitude(tensor.expected)
    if not tensor.is_separate:
        return float(size.max(initial=0.0))
    for source in reference.cotangents or () if tensor.is_grad else reference.tensors:
        if source is not None:
            size = np.maximum(size, np.minimum(magnitude(flat(source)), torch.inf if tensor.is_grad else 1.0))
    return size
