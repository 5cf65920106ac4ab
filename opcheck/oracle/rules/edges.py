"""Rules that add a value where the inputs stand at an edge, so that the last bit of one decides."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from opcheck.oracle.acceptance import Acceptance
from opcheck.oracle.arrays import Array, equal, flat, magnitude
from opcheck.oracle.casts import with_scalars_in
from opcheck.oracle.evaluate import attempt, evaluate_wide, grad_name, is_composite
from opcheck.oracle.precision import computed_in, inexact, standard

#: Stand-ins for -0.0 and 0.0 that are far below any input, and can be told apart in a result.
_MARKS = (2.0**-1060, 2.0**-1061)


def rounded_operand(tensor: Acceptance) -> Iterator[Array]:
    """An operand may be rounded to a tensor's dtype before it is used, or not.

    torch's own kernels disagree on the 0.3 in hardshrink(x, 0.3), and promotion makes sin(2**24) of
    sin(2**24 + 1). An operator that must be exact has no such choice.
    """
    reference, written = tensor.reference, tensor.context.written
    if tensor.is_exact:
        return
    case = reference.case
    unrounded = (
        replace(case, args=written.args, kwargs=written.kwargs) if case.traits.rounds_scalars else case
    )
    floats = (t.dtype for t in reference.tensors if t.is_floating_point() and inexact(t.dtype))
    dtypes = dict.fromkeys([torch.float32, *floats])
    for number, other in enumerate([unrounded, *(with_scalars_in(unrounded, dtype) for dtype in dtypes)]):
        if other != case and (values := tensor.varied(("scalars", number), case=other)) is not None:
            yield np.where(np.isfinite(values), values, tensor.expected)
    result = next(iter(tensor.context.slots.values())).dtype
    if case.traits.elementwise and result.is_floating_point:
        cast = [t if t.dtype == torch.bool or t.is_complex() else t.to(result) for t in reference.tensors]
        if any(a is not b for a, b in zip(cast, reference.tensors, strict=True)):
            values = replace(tensor, reference=replace(reference, tensors=cast)).varied("promoted")
            if values is not None:
                yield np.where(np.isfinite(values), values, tensor.expected)


def kink(tensor: Acceptance) -> Iterator[Array]:
    """The value beyond a jump that is within rounding of an input: hardswish's 2.9999998 + 3 is 6.

    An input that lies on the jump itself needs no rounding, and gets torch's convention alone. To find
    the jump is the whole job of an operator such as `floor`, though not of its gradient.
    """
    steps = tensor.reference.case.traits.steps
    if not tensor.is_separate or tensor.is_exact or (steps and not tensor.is_grad):
        return

    def moved(position: int, by: float) -> Array:
        values = tensor.varied(("moved", position, by), lambda at, x: x * (1 + by) if at == position else x)
        return tensor.plain if values is None else values

    for position, source in enumerate(tensor.reference.tensors):
        if source.is_floating_point():
            eps = (computed_in if steps else standard)(source.dtype).eps
            for by in (2 * eps, -2 * eps):
                far, near, back = (moved(position, step) for step in (by, by * 2.0**-20, -by))
                others = np.maximum(np.abs(near - tensor.plain), np.abs(back - tensor.plain))
                jumps = np.isfinite(far) & (np.abs(far - tensor.plain) > 16 * others)
                yield np.where(jumps, far, tensor.expected)


def competing_zeros(tensor: Acceptance) -> Iterator[Array]:
    """Either zero, where the result is one of several that compare equal, as in maximum(-0.0, 0.0).

    The zeros are marked and ordered one way, then the other. If the mark that comes out changes, the
    operator chose between them, and torch leaves that choice open.
    """
    if not tensor.is_exact or not inexact(tensor.slot.dtype) or tensor.expected.dtype.kind != "f":
        return
    compete = tensor.expected == 0
    if not tensor.reference.case.traits.ties:

        def marked(sign: float) -> Array | None:
            def mark(_: int, x: Tensor) -> Tensor:
                marks = x.new_tensor([sign * _MARKS[1], -sign * _MARKS[0]])
                return x if x.is_complex() else x.where(x != 0, marks[x.signbit().long()])

            return tensor.varied(("zeros", sign), mark, cotangents=None)

        one, other = marked(1.0), marked(-1.0)
        if one is None or other is None:
            return
        compete &= (np.abs(one) != np.abs(other)) & (np.maximum(np.abs(one), np.abs(other)) <= _MARKS[0])
    yield np.where(compete, -tensor.expected, tensor.expected)


def subnormal(tensor: Acceptance) -> Iterator[Array]:
    """Hardware may flush a subnormal result or slope to zero, and read a subnormal input as zero.

    It may not where zero is a singularity, as for log and sqrt: the result must be constant there, or
    approach its value at zero at least linearly. float16's subnormals are normal numbers to a kernel.
    """
    expected, sources = tensor.expected, tensor.reference.tensors
    if expected.dtype.kind == "f":
        tiny = computed_in(tensor.slot.dtype).tiny
        # No cotangent is as large as 2.
        small = np.abs(expected) < tiny * (2 if tensor.is_grad else 1)
        yield from (np.where(small & (expected != 0), zero, expected) for zero in (0.0, -0.0))
        for other in map(flat, sources) if tensor.is_exact and tensor.is_separate else ():
            # A selection that reads both of its operands as zero may return either.
            yield np.where(small & (np.abs(other) < tiny) & (other != expected), other, expected)

    def scaled(by: float) -> Array | None:
        def scale(position: int, x: Tensor) -> Tensor:
            return x.where(x.abs() >= computed_in(sources[position].dtype).tiny, x * by)

        return tensor.varied(("subnormals", by), scale)

    if not any((np.abs(flat(x)[flat(x) != 0]) < computed_in(x.dtype).tiny).any() for x in sources):
        return
    zero, half = scaled(0.0), scaled(0.5)
    if zero is not None and half is not None:
        linear = np.isfinite(zero) & (np.abs(half * 1.0 - zero) <= 0.55 * np.abs(tensor.plain * 1.0 - zero))
        yield np.where(equal(half, tensor.plain) | linear, zero, expected)


def true_slope(tensor: Acceptance) -> Iterator[Array]:
    """The slope of the forward pass, where that is smooth and torch's backward formula is not its slope."""
    reference, names = tensor.reference, [grad_name(label) for label, _ in tensor.reference.case.inputs]
    if tensor.name not in names or reference.case.traits.elementwise or tensor.expected.size > 1 << 13:
        return
    if is_composite(reference.case):
        # Its `detach` and its straight-through steps are meant.
        return
    x = reference.wide_inputs()[at := names.index(tensor.name)]
    step = 1e-6 * float(magnitude(flat(x)).mean())

    def loss(shift: Array, part: Callable[[Tensor], Tensor] = torch.real) -> float:
        inputs = reference.wide_inputs()
        inputs[at] = x + step * torch.from_numpy(shift).view(x.shape)
        outputs = attempt(lambda: evaluate_wide(reference.case, inputs, None)).values()
        pairs = zip(outputs, reference.cotangents or (), strict=False)
        return sum(float(part(out * seed.conj()).sum()) for out, seed in pairs if seed is not None)

    way = np.cos(np.arange(x.numel()))
    left, right = np.diff([loss(-way), loss(0 * way), loss(way)]) / step
    # Beside much larger terms the step is lost in rounding, and any slope would look like zero.
    least = 1e-6 * abs(left) + np.divide(1e-15 * loss(0 * way, torch.abs), step)
    formula = tensor.plain @ way
    gap = abs(left - formula) if np.isfinite(formula) else abs(left)
    if x.is_floating_point() and abs(left - right) < 1e-3 * gap > least:
        units = (np.eye(1, x.numel(), position) for position in range(x.numel()))
        yield np.array([loss(unit) - loss(-unit) for unit in units]) / (2 * step)


def same_as_torch(tensor: Acceptance) -> Iterator[Array]:
    """To share a defect of torch's CPU kernel is no fault of a backend. `--backend cpu` reports it."""
    for answer, _ in tensor.torch_answers():
        yield answer
    yield tensor.plain
