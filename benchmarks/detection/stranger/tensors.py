"""Faulty kernels triggered by a tensor's size, shape or layout, or wrong only in backward.

The kernels are model-written from public bug reports without sight of the catalog. Each one matches torch
outside its trigger. Where a report shows garbage, the kernel picks a deterministic stand-in.
Run this file to check every witness; the one for torch.cat takes 2 GB.
"""

import math

import torch
import torch.nn.functional as F


def named(names, args, kwargs):
    """The arguments of a call by name, given the space-separated names of its positional parameters."""
    return dict(zip(names.split(), args, strict=False)) | kwargs


def memory(dense):
    """The elements of a dense tensor in storage order, writable without autograd noticing."""
    return dense.data.as_strided((dense.numel(),), (1,))


def alter_gradient(y, change):
    """Applies `change` to the gradient that the node behind `y` computes for its first input."""
    if y.grad_fn is not None:
        y.grad_fn.register_hook(lambda grads, _: None if grads[0] is None else (change(grads[0]), *grads[1:]))
    return y


def conv1d(*args, **kwargs):
    """Wraps output channels past 65,536 onto the first ones and leaves their own place zero.

    https://github.com/pytorch/pytorch/issues/129207
    """
    y = F.conv1d(*args, **kwargs)
    if y.size(-2) > 2**16:
        first, *others = y.data.split(2**16, -2)
        for block in others:
            first[..., : block.size(-2), :] = block
            block.zero_()
    return y


def nonzero(input, **kwargs):
    """Passes coordinates through float32, which rounds those above 2^24.

    https://github.com/pytorch/pytorch/issues/122916 (cause: https://github.com/pytorch/pytorch/pull/123024)
    """
    result = torch.nonzero(input, **kwargs)
    if any(size > 2**24 for size in input.shape):
        for coordinates in result if isinstance(result, tuple) else (result,):
            coordinates.copy_(coordinates.float())
    return result


def pdist(*args, **kwargs):
    """Leaves distances unwritten from 2^24 pairs on, because the launch size wraps.

    https://github.com/pytorch/pytorch/pull/188006
    """
    y = F.pdist(*args, **kwargs)
    if len(y) >= 2**24:
        y.data[len(y) % 2**24 :] = 0
    return y


def cat(*args, **kwargs):
    """Writes nothing past element 2^31 of an output whose every axis is shorter than that.

    https://github.com/pytorch/pytorch/issues/189960
    """
    y = torch.cat(*args, **kwargs)
    if y.numel() > 2**31 > max(y.shape):
        memory(y)[2**31 :] = 0
    return y


def softmax(*args, **kwargs):
    """Misnormalises every second float64 row of an odd width between 512 and 1024 that is not 31 modulo 32.

    https://github.com/pytorch/pytorch/issues/147284
    """
    y = F.softmax(*args, **kwargs)
    if y.dtype != torch.float64 or y.dim() < 2:
        return y
    dim = named("input dim", args, kwargs).get("dim")
    dim = (0 if y.dim() == 3 else 1) if dim is None else dim % y.dim()
    width = y.size(dim)
    if math.prod(y.shape[dim + 1 :]) == 1 and 512 < width < 1024 and width % 2 and width % 32 != 31:
        rows = memory(y).view(-1, width)[1::2]
        rows /= 1 - rows[:, :1]
    return y


def argmin(*args, **kwargs):
    """Reads on into the next row, up to a power of two, when the reduced last axis has another length.

    https://github.com/flagos-ai/FlagGems/issues/6447
    """
    index = torch.argmin(*args, **kwargs)
    call = named("input dim", args, kwargs)
    x, dim = call["input"].detach(), call.get("dim", call.get("axis"))
    if x.dim() < 2 or not x.numel() or dim not in (-1, x.dim() - 1) or x.size(-1).bit_count() == 1:
        return index
    width, flat = x.size(-1), x.flatten()
    block = 1 << width.bit_length()
    rows = torch.cat([flat, flat[-1:].expand(block - width)]).unfold(0, block, width)
    return index.copy_(rows.argmin(1).view(index.shape))


def solve(A, B, **kwargs):
    """Solves only the first system, and gives zeros for the rest, when a batch shares one right-hand side.

    https://github.com/pytorch/pytorch/issues/189134
    """
    x = torch.linalg.solve(A, B, **kwargs)
    if A.dim() > 2 and B.dim() <= 2 and B.shape != A.shape[:-1] and x.numel():
        origin = (0,) * (A.dim() - 2)
        first = x.data[origin].clone()
        x.data.zero_()[origin] = first
    return x


def adaptive_avg_pool2d(input, output_size):
    """Rounds the end of each window down for a 4-D input whose size is no multiple of the output's.

    https://github.com/flagos-ai/FlagGems/issues/4915
    """
    y = F.adaptive_avg_pool2d(input, output_size)
    if input.dim() != 4 or not y.numel() or not any(input.size(axis) % y.size(axis) for axis in (2, 3)):
        return y
    pooled = input.detach().double()
    for axis in (2, 3):
        edges = [i * input.size(axis) // y.size(axis) for i in range(y.size(axis) + 1)]
        windows = [
            pooled.narrow(axis, edges[i], max(edges[i + 1] - edges[i], 1)) for i in range(y.size(axis))
        ]
        pooled = torch.stack([window.mean(axis) for window in windows], axis)
    y.data.copy_(pooled)
    return y


def searchsorted(sorted_sequence, *args, **kwargs):
    """Searches from the start of the storage when the sorted sequence is a slice with an offset.

    https://github.com/pytorch/pytorch/issues/182343
    """
    if sorted_sequence.storage_offset():
        sorted_sequence = sorted_sequence.detach().as_strided(
            sorted_sequence.shape, sorted_sequence.stride(), 0
        )
    return torch.searchsorted(sorted_sequence, *args, **kwargs)


def bucketize(*args, **kwargs):
    """Reads adjacent elements of the storage when the boundaries are a slice with a step.

    https://github.com/pytorch/pytorch/issues/135873
    """
    call = named("input boundaries", args, kwargs)
    boundaries = call.pop("boundaries")
    if boundaries.dim() == 1 and boundaries.stride(0) > 1:
        boundaries = boundaries.detach().as_strided(boundaries.shape, (1,))
    return torch.bucketize(call.pop("input") if "input" in call else call.pop("self"), boundaries, **call)


def mul(input, other, **kwargs):
    """Uses element 0 of the storage when an array is scaled by a 0-dim float view with an offset.

    https://github.com/pytorch/pytorch/issues/191929
    """

    def fetched(scalar, array):
        if not (torch.is_tensor(scalar) and torch.is_tensor(array) and scalar.dim() == 0 < array.dim()):
            return scalar
        if not scalar.is_floating_point() or not scalar.storage_offset():
            return scalar
        misread = scalar.clone()
        misread.data.copy_(scalar.data.as_strided((), (), 0))
        return misread

    return torch.mul(fetched(input, other), fetched(other, input), **kwargs)


def mse_loss(*args, **kwargs):
    """Stores unreduced losses in row-major order although the output takes a non-contiguous input's strides.

    https://github.com/pytorch/pytorch/pull/125696
    """
    y = F.mse_loss(*args, **kwargs)
    if not y.is_contiguous():
        memory(y).copy_(y.data.contiguous().view(-1))
    return y


def cumprod(input, *args, **kwargs):
    """Backward gives zero at the positions where the input is zero.

    https://github.com/pytorch/pytorch/issues/174016
    """
    y = torch.cumprod(input, *args, **kwargs)
    if not y.requires_grad or not (zeros := input == 0).any():
        return y
    return alter_gradient(y, lambda grad: grad.masked_fill(zeros, 0))


def prod(input, *args, **kwargs):
    """Has a second derivative of zero for a full product with two or more zero factors.

    https://github.com/pytorch/pytorch/issues/106789
    """
    y = torch.prod(input, *args, **kwargs)
    if args or kwargs.keys() & {"dim", "axis"} or not y.requires_grad or (input == 0).sum() < 2:
        return y
    # The first derivative is zero already, so this changes only what is derived from it.
    return alter_gradient(y, lambda grad: grad * 0)


def embedding_bag(*args, **kwargs):
    """Backward spreads the gradient over the bag in max mode, as it does in mean mode.

    https://github.com/flagos-ai/FlagGems/issues/5220
    """
    y = F.embedding_bag(*args, **kwargs)
    names = "input weight offsets max_norm norm_type scale_grad_by_freq mode sparse per_sample_weights"
    call = named(f"{names} include_last_offset padding_idx", args, kwargs)
    if call.get("mode") != "max" or not y.requires_grad:
        return y
    mean = F.embedding_bag(**call | {"mode": "mean", "max_norm": None})
    mean.data.copy_(y.data)
    return mean


def hardswish(input, inplace=False):
    """Backward mixes up the two element orders when the input is channels-last.

    https://github.com/pytorch/pytorch/issues/107214
    """
    y = F.hardswish(input, inplace)
    if (
        input.dim() != 4
        or input.is_contiguous()
        or not input.is_contiguous(memory_format=torch.channels_last)
    ):
        return y
    shape = input.shape
    return alter_gradient(y, lambda grad: grad.movedim(1, -1).reshape(shape) if grad.shape == shape else grad)


def ramp(*shape):
    return torch.arange(1.0, math.prod(shape) + 1).view(shape)


def result_differs(kernel, operator, *args, **kwargs):
    ours, theirs = kernel(*args, **kwargs), operator(*args, **kwargs)
    return not (torch.allclose if ours.is_floating_point() else torch.equal)(ours, theirs)


def derivative_differs(kernel, operator, x, run=lambda fn, x: fn(x), order=1):
    """Whether the derivative of this order is the first, counting the result as order zero, to differ."""

    def derivatives(fn):
        leaf = x.clone().requires_grad_()
        chain = [run(fn, leaf)]
        for step in range(1, order + 1):
            chain += torch.autograd.grad(chain[-1].sum(), leaf, create_graph=step < order)
        return chain

    return list(map(torch.allclose, derivatives(kernel), derivatives(operator))) == [True] * order + [False]


def far_coordinate_rounds():
    mask = torch.zeros(2**24 + 2, dtype=torch.bool)
    mask[-1] = True
    return result_differs(nonzero, torch.nonzero, mask)


def last_row_is_lost():
    """Compares the last row alone, which saves a second 2 GB output."""
    half = torch.ones(1, 2**15, dtype=torch.int8).expand(2**15 + 1, -1)
    return not torch.equal(cat([half, half], 1)[-1], torch.cat([half[-1], half[-1]]))


TABLE = {
    "torch.nn.functional.conv1d": (
        conv1d,
        "size",
        lambda: result_differs(conv1d, F.conv1d, ramp(1, 1, 3), ramp(2**16 + 1, 1, 3)),
    ),
    "torch.nonzero": (nonzero, "size", far_coordinate_rounds),
    "torch.nn.functional.pdist": (pdist, "size", lambda: result_differs(pdist, F.pdist, ramp(5794, 1))),
    "torch.cat": (cat, "size", last_row_is_lost),
    "torch.nn.functional.softmax": (
        softmax,
        "shape",
        lambda: result_differs(softmax, F.softmax, torch.zeros(2, 781, dtype=torch.float64), 1),
    ),
    "torch.argmin": (argmin, "shape", lambda: result_differs(argmin, torch.argmin, -ramp(32, 20), 1)),
    "torch.linalg.solve": (
        solve,
        "shape",
        lambda: result_differs(solve, torch.linalg.solve, torch.eye(3) * ramp(2, 1, 1), ramp(3, 1)),
    ),
    "torch.nn.functional.adaptive_avg_pool2d": (
        adaptive_avg_pool2d,
        "shape",
        lambda: result_differs(adaptive_avg_pool2d, F.adaptive_avg_pool2d, ramp(1, 2, 10, 10), 3),
    ),
    "torch.searchsorted": (
        searchsorted,
        "layout",
        lambda: result_differs(searchsorted, torch.searchsorted, ramp(6)[1:], ramp(4) + 0.5),
    ),
    "torch.bucketize": (
        bucketize,
        "layout",
        lambda: result_differs(bucketize, torch.bucketize, ramp(6) + 0.5, ramp(9)[::2]),
    ),
    "torch.mul": (mul, "layout", lambda: result_differs(mul, torch.mul, ramp(2, 2), ramp(3)[1])),
    "torch.nn.functional.mse_loss": (
        mse_loss,
        "layout",
        lambda: result_differs(mse_loss, F.mse_loss, ramp(2, 3).T, -ramp(2, 3).T, reduction="none"),
    ),
    "torch.cumprod": (
        cumprod,
        "backward",
        lambda: derivative_differs(cumprod, torch.cumprod, torch.tensor([2.0, 0, 3]), lambda fn, x: fn(x, 0)),
    ),
    "torch.prod": (
        prod,
        "backward",
        lambda: derivative_differs(prod, torch.prod, torch.tensor([5.0, 0, 0]), order=2),
    ),
    "torch.nn.functional.embedding_bag": (
        embedding_bag,
        "backward",
        lambda: derivative_differs(
            embedding_bag,
            F.embedding_bag,
            ramp(4, 3),
            lambda fn, table: fn(torch.tensor([[0, 2]]), table, mode="max"),
        ),
    ),
    "torch.nn.functional.hardswish": (
        hardswish,
        "backward",
        lambda: derivative_differs(hardswish, F.hardswish, (ramp(1, 2, 2, 3) / 5).movedim(-1, 1)),
    ),
}
KERNELS = {operator: kernel for operator, (kernel, _, _) in TABLE.items()}
KINDS = {operator: kind for operator, (_, kind, _) in TABLE.items()}
WITNESS = {operator: witness for operator, (_, _, witness) in TABLE.items()}

if __name__ == "__main__":
    silent = [operator for operator in KERNELS if not WITNESS[operator]()]
    if silent:
        raise SystemExit(f"witnesses that show nothing: {silent}")
    print(f"{len(KERNELS)} witnesses hold")
