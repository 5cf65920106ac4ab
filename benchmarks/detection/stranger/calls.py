"""Faulty kernels triggered by arguments, values, earlier calls or aliasing.

The kernels are model-written from public bug reports without sight of the catalog. Each one matches torch
outside its trigger. Where a report shows garbage, the kernel picks a deterministic stand-in.
Run this file to check every witness.
"""

import math

import torch
import torch.nn.functional as F

NARROW_FLOATS = (torch.float32, torch.float16, torch.bfloat16)


def named(names, args, kwargs):
    """The arguments of a call by name, given the space-separated names of its positional parameters."""
    return dict(zip(names.split(), args, strict=False)) | kwargs


def per_axis(value, axes):
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    return values * axes if len(values) == 1 else values


def writable(x):
    return all(stride or size <= 1 for size, stride in zip(x.shape, x.stride(), strict=True))


def avg_pool2d(*args, **kwargs):
    """Ignores divisor_override when one unpadded window, with a stride of its own size, covers the image.

    https://github.com/tenstorrent/tt-torch/issues/1247
    """
    y = F.avg_pool2d(*args, **kwargs)
    call = named(
        "input kernel_size stride padding ceil_mode count_include_pad divisor_override", args, kwargs
    )
    x, window = call["input"], per_axis(call["kernel_size"], 2)
    whole = window == per_axis(call.get("stride") or window, 2) == tuple(x.shape[-2:])
    if whole and call.get("divisor_override") is not None and not any(per_axis(call.get("padding", 0), 2)):
        return F.avg_pool2d(x, window)
    return y


def avg_pool1d(*args, **kwargs):
    """Counts the overhang of ceil_mode in the divisor, given count_include_pad and no padding.

    https://github.com/apple/coremltools/pull/2844
    """
    y = F.avg_pool1d(*args, **kwargs)
    call = named("input kernel_size stride padding ceil_mode count_include_pad", args, kwargs)
    if (
        not call.get("ceil_mode")
        or not call.get("count_include_pad", True)
        or any(per_axis(call.get("padding", 0), 1))
    ):
        return y
    (window,) = per_axis(call["kernel_size"], 1)
    (step,) = per_axis(call.get("stride") or window, 1)
    overhang = (y.size(-1) - 1) * step + window - call["input"].size(-1)
    return F.avg_pool1d(F.pad(call["input"], (0, overhang)), window, step) if overhang > 0 else y


def addmm(*args, **kwargs):
    """Multiplies the addend by a zero beta instead of skipping it, so its NaN and inf give NaN.

    https://github.com/flagos-ai/FlagGems/issues/5755
    """
    addend = named("input", args, kwargs)["input"]
    if kwargs.get("beta", 1) != 0 or addend.isfinite().all():
        return torch.addmm(*args, **kwargs)
    poisoned = ~addend.isfinite()
    y = torch.addmm(*args, **kwargs)
    y.data.masked_fill_(poisoned, math.nan)
    return y


def scatter_reduce(*args, **kwargs):
    """Reduces over the destination's own values although include_self is False.

    https://github.com/microsoft/onnxscript/pull/582
    """
    return torch.scatter_reduce(*args, **kwargs | {"include_self": True})


def tanh(input, **kwargs):
    """Gives NaN for magnitudes above 44, where a single-precision exponential overflows.

    https://github.com/pytorch/pytorch/pull/172406
    """
    if input.dtype not in NARROW_FLOATS:
        return torch.tanh(input, **kwargs)
    large = input.detach().abs() > 44
    y = torch.tanh(input, **kwargs)
    y.data.masked_fill_(large, math.nan)
    return y


def spoil_length(y, squares):
    """Makes `y` the root of `squares` wherever that sum has overflowed, vanished or become NaN."""
    lost = ~squares.isfinite() | (squares == 0)
    y.data.copy_(torch.where(lost, squares.sqrt().to(y.dtype), y.data))
    return y


def hypot(input, other, **kwargs):
    """Squares in single precision, so huge sides give inf, tiny ones zero, and inf beside NaN gives NaN.

    https://github.com/pytorch/pytorch/issues/192507
    """
    if torch.result_type(input, other) not in NARROW_FLOATS:
        return torch.hypot(input, other, **kwargs)
    squares = input.detach().float().square() + other.detach().float().square()
    return spoil_length(torch.hypot(input, other, **kwargs), squares)


def absolute(input, **kwargs):
    """Gives inf or zero for complex64 entries whose squared parts leave the range of float32.

    https://github.com/pytorch/pytorch/issues/174246
    """
    if input.dtype != torch.complex64:
        return torch.abs(input, **kwargs)
    squares = input.detach().real.square() + input.detach().imag.square()
    return spoil_length(torch.abs(input, **kwargs), squares)


def cummax(input, *args, **kwargs):
    """Steps over a NaN instead of carrying it to the end of the scan.

    https://github.com/flagos-ai/FlagGems/issues/758
    """
    if input.is_floating_point() and input.isnan().any():
        input = input.masked_fill(input.isnan(), -math.inf)
    return torch.cummax(input, *args, **kwargs)


FFT_PLANS = set()


def rfft(*args, **kwargs):
    """Leaves the output unwritten on reusing a plan whose length has a prime factor above 127.

    https://github.com/pytorch/pytorch/issues/67140 (lengths: https://github.com/pytorch/pytorch/issues/58724)
    """
    y = torch.fft.rfft(*args, **kwargs)
    call = named("input n dim", args, kwargs)
    x, dim = call["input"], call.get("dim", -1)
    rest = length = call.get("n") or x.size(dim)
    for factor in range(2, 128):
        while rest % factor == 0:
            rest //= factor
    if rest > 1:
        plan = (y.shape, y.dtype, length, dim % x.dim())
        if plan in FFT_PLANS:
            y.data.zero_()
        FFT_PLANS.add(plan)
    return y


CONV_PROGRAMS = {}


def conv3d(*args, **kwargs):
    """Adds a bias, or leaves it out, as the first call with the same shapes and settings did.

    https://github.com/tenstorrent/tt-metal/pull/40200
    """
    y = F.conv3d(*args, **kwargs)
    call = named("input weight bias stride padding dilation groups", args, kwargs)
    bias = call.pop("bias", None)
    defaults = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}
    settings = tuple(per_axis(call.get(name, default), 3) for name, default in defaults.items())
    key = (call["input"].shape, call["weight"].shape, y.dtype, settings)
    first = CONV_PROGRAMS.setdefault(key, None if bias is None else bias.detach().clone())
    if (first is None) != (bias is None):
        y.data.copy_(F.conv3d(**call, bias=first).detach())
    return y


SOFTPLUS_GRAPHS = {}


def softplus(*args, **kwargs):
    """Keeps the beta of the first call with the same shape and dtype.

    https://github.com/pytorch/pytorch/pull/79873 (fix: https://github.com/pytorch/pytorch/pull/88555)
    """
    y = F.softplus(*args, **kwargs)
    call = named("input beta threshold", args, kwargs)
    beta = call.get("beta", 1)
    first = SOFTPLUS_GRAPHS.setdefault((y.shape, y.dtype), beta)
    return y if first == beta else F.softplus(**call | {"beta": first})


POOL_ARENA = {}


def max_pool2d(*args, **kwargs):
    """Backward adds into an uncleared buffer that still holds the last gradient of the same shape and dtype.

    https://github.com/pytorch/executorch/issues/21686
    """

    def recycle(grads, _):
        if grads[0] is None:
            return None
        slot = (grads[0].shape, grads[0].dtype)
        grad = grads[0] + POOL_ARENA[slot] if slot in POOL_ARENA else grads[0]
        POOL_ARENA[slot] = grad.detach().clone()
        return (grad, *grads[1:])

    result = F.max_pool2d(*args, **kwargs)
    y = result[0] if isinstance(result, tuple) else result
    if y.grad_fn is not None:
        y.grad_fn.register_hook(recycle)
    return result


def div(input, other, **kwargs):
    """Returns the input itself, not a new tensor, for true division by the number one.

    https://github.com/pytorch/pytorch/issues/197893
    """
    y = torch.div(input, other, **kwargs)
    plain = kwargs.get("rounding_mode") is None and kwargs.get("out") is None
    neutral = isinstance(other, (int, float)) and other == 1
    return input if plain and neutral and torch.is_tensor(input) and input.dtype == y.dtype else y


def cumsum(input, *args, **kwargs):
    """Scans in the input's own memory, which holds the running sums afterwards.

    https://github.com/pytorch/helion/pull/1410
    """
    y = torch.cumsum(input, *args, **kwargs)
    if y.dtype == input.dtype and writable(input):
        input.data.copy_(y.data)
    return y


def irfft(*args, **kwargs):
    """Returns the right signal but uses the complex input as scratch space.

    https://github.com/FFTW/fftw3/issues/12
    """
    y = torch.fft.irfft(*args, **kwargs)
    call = named("input n dim", args, kwargs)
    x = call["input"].data
    if x.is_complex() and writable(x):
        x.copy_(x + x.flip(call.get("dim", -1)).conj())
    return y


def batch_norm(*args, **kwargs):
    """In training without running statistics, writes their update over the first elements of the input.

    https://github.com/flagos-ai/FlagGems/issues/6332
    """
    y = F.batch_norm(*args, **kwargs)
    call = named("input running_mean running_var weight bias training momentum", args, kwargs)
    x = call["input"].data
    if (
        not call.get("training")
        or call["running_mean"] is not None
        or call["running_var"] is not None
        or not x.numel()
    ):
        return y
    stored = x.untyped_storage().nbytes() // x.element_size() - x.storage_offset()
    head = x.as_strided((min(x.size(1), stored),), (1,))
    variance, mean = torch.var_mean(x, [0, *range(2, x.dim())])
    for statistic in (mean, variance):
        head.lerp_(statistic[: len(head)], call.get("momentum", 0.1))
    return F.batch_norm(*args, **kwargs)


def ramp(*shape):
    return torch.arange(1.0, math.prod(shape) + 1).view(shape)


def same(a, b):
    if isinstance(a, tuple):
        return all(map(same, a, b))
    return torch.allclose(a, b, rtol=1e-5, atol=0, equal_nan=True)


def result_differs(kernel, operator, *args, **kwargs):
    return not same(kernel(*args, **kwargs), operator(*args, **kwargs))


def second_differs(kernel, operator, first, second):
    return [result_differs(kernel, operator, *args) for args in (first, second)] == [False, True]


def input_changes(kernel, operator, x, *args, **kwargs):
    ours, theirs = x.clone(), x.clone()
    kernel(ours, *args, **kwargs)
    operator(theirs, *args, **kwargs)
    return torch.equal(theirs, x) and not torch.equal(ours, x)


def pool_gradient(pool):
    def gradient(x):
        x = x.clone().requires_grad_()
        return torch.autograd.grad(pool(x, 2).sum(), x)

    return gradient


def cleared_quotient(divide):
    return lambda x: divide(x, 1.0).zero_()


TABLE = {
    "torch.nn.functional.avg_pool2d": (
        avg_pool2d,
        "argument",
        lambda: result_differs(avg_pool2d, F.avg_pool2d, ramp(1, 2, 3, 3), 3, divisor_override=2),
    ),
    "torch.nn.functional.avg_pool1d": (
        avg_pool1d,
        "argument",
        lambda: result_differs(avg_pool1d, F.avg_pool1d, ramp(1, 1, 7), 2, 3, ceil_mode=True),
    ),
    "torch.addmm": (
        addmm,
        "argument",
        lambda: result_differs(
            addmm, torch.addmm, torch.full((2,), math.nan), ramp(2, 3), ramp(3, 2), beta=0
        ),
    ),
    "torch.scatter_reduce": (
        scatter_reduce,
        "argument",
        lambda: result_differs(
            scatter_reduce,
            torch.scatter_reduce,
            ramp(3),
            0,
            torch.tensor([0, 0]),
            ramp(2),
            "sum",
            include_self=False,
        ),
    ),
    "torch.tanh": (tanh, "value", lambda: result_differs(tanh, torch.tanh, torch.tensor([45.0]))),
    "torch.hypot": (
        hypot,
        "value",
        lambda: result_differs(hypot, torch.hypot, torch.tensor([1e30]), ramp(1)),
    ),
    "torch.abs": (
        absolute,
        "value",
        lambda: result_differs(absolute, torch.abs, torch.tensor([1e32 + 1e32j])),
    ),
    "torch.cummax": (
        cummax,
        "value",
        lambda: result_differs(cummax, torch.cummax, torch.tensor([1, math.nan, 2]), 0),
    ),
    "torch.fft.rfft": (
        rfft,
        "history",
        lambda: second_differs(rfft, torch.fft.rfft, [ramp(239)], [ramp(239)]),
    ),
    "torch.nn.functional.conv3d": (
        conv3d,
        "history",
        lambda: second_differs(
            conv3d, F.conv3d, [x := ramp(1, 1, 3, 3, 3), w := ramp(2, 1, 2, 2, 2), ramp(2)], [x, w]
        ),
    ),
    "torch.nn.functional.softplus": (
        softplus,
        "history",
        lambda: second_differs(softplus, F.softplus, [ramp(5), 1], [ramp(5), 2]),
    ),
    "torch.nn.functional.max_pool2d": (
        max_pool2d,
        "history",
        lambda: second_differs(
            pool_gradient(max_pool2d), pool_gradient(F.max_pool2d), [x := ramp(1, 1, 4, 4)], [-x]
        ),
    ),
    "torch.div": (
        div,
        "aliasing",
        lambda: input_changes(cleared_quotient(div), cleared_quotient(torch.div), ramp(3)),
    ),
    "torch.cumsum": (cumsum, "aliasing", lambda: input_changes(cumsum, torch.cumsum, ramp(4), 0)),
    "torch.fft.irfft": (irfft, "aliasing", lambda: input_changes(irfft, torch.fft.irfft, ramp(5) * (1 + 2j))),
    "torch.nn.functional.batch_norm": (
        batch_norm,
        "aliasing",
        lambda: input_changes(batch_norm, F.batch_norm, ramp(4, 3), None, None, training=True),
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
