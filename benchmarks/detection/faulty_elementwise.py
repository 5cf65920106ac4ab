"""Elementwise kernels with one planted fault each. Each docstring names the fault."""

import math

import torch
import torch.nn.functional as F

HALVES = (torch.float16, torch.bfloat16)


def with_value(result, value):
    """`value`, with the gradient of `result`: a fault in the forward kernel alone."""
    return (
        Graft.apply(result, value.detach().to(result.dtype))
        if result.requires_grad
        else value.to(result.dtype)
    )


class Graft(torch.autograd.Function):
    @staticmethod
    def forward(ctx, result, value):
        return value.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad, None


class Bend(torch.autograd.Function):
    """The identity, with a fault in the backward pass."""

    @staticmethod
    def forward(ctx, x, change):
        ctx.change = change
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return ctx.change(grad), None


def bent(x, change):
    return Bend.apply(x, change) if torch.is_tensor(x) and x.requires_grad else x


def in_place(x, y, inplace):
    return x.copy_(y) if inplace else y


def elu(x, alpha=1.0, inplace=False):
    """Ignores alpha."""
    return F.elu(x, 1.0, inplace)


def celu(x, alpha=1.0, inplace=False):
    """Is ELU: does not divide by alpha."""
    return F.elu(x, alpha, inplace)


def selu(x, inplace=False):
    """Has its constants to four digits."""
    return in_place(x, 1.0507 * F.elu(x.clone(), 1.6733), inplace)


def mish(x, inplace=False):
    """Never writes in place."""
    return F.mish(x)


def relu6(x, inplace=False):
    """Turns NaN into 6."""
    y = F.relu6(x.clone())
    return in_place(x, torch.where(x.isnan(), 6.0, y), inplace)


def hardshrink(x, lambd=0.5):
    """Keeps values that equal the threshold."""
    return torch.where(x.abs() == lambd, x, F.hardshrink(x, lambd))


def hardswish(x, inplace=False):
    """Its backward lacks the factor x."""
    return in_place(x, x.clone() * F.hardsigmoid(x.detach().clone()), inplace)


def logsigmoid(x):
    """Takes the logarithm of an underflowed sigmoid."""
    return with_value(F.logsigmoid(x), torch.sigmoid(x.float()).log())


def softshrink(x, lambd=0.5):
    """Ignores the storage offset."""
    shifted = x.detach().as_strided(x.shape, x.stride(), 0)
    return with_value(F.softshrink(x, lambd), F.softshrink(shifted, lambd))


def hardsigmoid(x, inplace=False):
    """Writes a channels-last input's results in the wrong order."""
    y = F.hardsigmoid(x.clone())
    if x.dim() == 4 and x.is_contiguous(memory_format=torch.channels_last):
        y = y.permute(0, 2, 3, 1).reshape(x.shape)
    return in_place(x, y, inplace)


def exp(x):
    """Clamps its argument at 80."""
    return torch.exp(x.clamp(max=80) if x.is_floating_point() else x)


def log1p(x):
    """Adds one first."""
    return torch.log(1 + x) if x.dtype == torch.float32 else torch.log1p(x)


def log2(x):
    """Is off by 3 parts in 100,000."""
    return torch.log2(x) * 1.00003 if x.dtype == torch.float32 else torch.log2(x)


def sin(x):
    """Reduces its argument in float32."""
    return torch.sin(x.fmod(2 * math.pi) if x.dtype == torch.float32 else x)


def cos(x):
    """Its backward has the wrong sign."""
    return torch.cos(bent(x, torch.neg))


def sqrt(x):
    """Gives 0 for negative numbers."""
    return torch.sqrt(x.clamp(min=0) if x.is_floating_point() else x)


def rsqrt(x):
    """Has the 14 bits of a hardware estimate."""
    y = torch.rsqrt(x)
    if y.dtype != torch.float32:
        return y
    return with_value(y, (y.detach().contiguous().view(torch.int32) & ~0x1FF).view(torch.float32))


def erfc(x):
    """Is 1 - erf, which loses the tail."""
    return 1 - torch.erf(x) if x.dtype == torch.float32 else torch.erfc(x)


def erf(x):
    """Goes through float16."""
    return torch.erf(x.half()).float() if x.dtype == torch.float32 else torch.erf(x)


def sinh(x):
    """Subtracts two exponentials, which cancel near zero."""
    return (x.exp() - (-x).exp()) / 2 if x.dtype == torch.float32 else torch.sinh(x)


def asinh(x):
    """Squares its argument, which overflows."""
    y = torch.asinh(x)
    return torch.where((x * x).isinf(), x * math.inf, y) if x.dtype == torch.float32 else y


def atan(x):
    """Leaves the last element of a tensor past 65,536 at zero."""
    y = torch.atan(x).contiguous()
    if y.numel() <= 65536:
        return y
    return y * (torch.arange(y.numel()) < y.numel() - 1).view(y.shape)


def floor(x):
    """Goes through int32."""
    return with_value(torch.floor(x), torch.floor(x).int()) if x.is_floating_point() else torch.floor(x)


def neg(x):
    """Is 0 - x, which loses the sign of zero."""
    return 0 - x


def sign(x):
    """Gives 1 at zero."""
    return torch.where(x == 0, torch.ones_like(x), torch.sign(x))


def square(x):
    """Truncates float16 results."""
    y = torch.square(x)
    if x.dtype != torch.float16:
        return y
    near = y.detach()
    down = (near.contiguous().view(torch.int16) - 1).view(torch.float16)
    return with_value(y, torch.where((near > x.detach().double() ** 2) & near.isfinite(), down, near))


def reciprocal(x):
    """Returns float32 for bfloat16."""
    return torch.reciprocal(x.float() if x.dtype == torch.bfloat16 else x)


def absolute(x):
    """Overwrites its input."""
    y = torch.abs(x.clone())
    if x.is_contiguous() and not x.is_complex():
        x.detach().copy_(y.detach())
    return y


def isinf(x):
    """Misses negative infinity."""
    return torch.isinf(x) & (x > 0) if x.is_floating_point() else torch.isinf(x)


def signbit(x):
    """Misses -0.0."""
    return x < 0


def nan_to_num(x, nan=0.0, posinf=None, neginf=None):
    """Ignores neginf."""
    return torch.nan_to_num(x, nan, posinf)


def sub(a, b, alpha=1):
    """Does not sum the gradient of a broadcast operand."""
    if torch.is_tensor(b) and b.requires_grad and b.numel():
        copies = math.prod(torch.broadcast_shapes(a.shape, b.shape)) // b.numel()
        b = bent(b, lambda grad: grad / max(copies, 1))
    return torch.sub(a, b, alpha=alpha)


def div(a, b, rounding_mode=None):
    """Truncates where it should floor."""
    return torch.div(a, b, rounding_mode=rounding_mode and "trunc")


def floor_divide(a, b):
    """Sends int64 through float64."""
    y = torch.floor_divide(a, b)
    return y.double().long() if y.dtype == torch.int64 else y


def power(a, b):
    """Is exp(b log a), which fails on a negative base."""
    y = torch.pow(a, b)
    return torch.where(a < 0, math.nan, y) if torch.is_tensor(a) and y.is_floating_point() else y


def atan2(a, b):
    """Loses the quadrant."""
    return with_value(torch.atan2(a, b), torch.atan(a / b))


def hypot(a, b):
    """Squares its operands, which overflows."""
    return with_value(torch.hypot(a, b), (a.float() ** 2 + b.float() ** 2).sqrt())


def logaddexp(a, b):
    """Exponentiates without a shift."""
    y = torch.logaddexp(a, b)
    return with_value(y, (a.float().exp() + b.float().exp()).log()) if y.dtype in HALVES else y


def minimum(a, b):
    """Gives all the gradient of a tie to the first operand."""
    return torch.where(a == b, a, torch.minimum(a, b)) if a.dtype == b.dtype else torch.minimum(a, b)


def xlogy(a, b):
    """Gives NaN for 0 log 0."""
    y = torch.xlogy(a, b)
    return torch.where(torch.as_tensor((a == 0) & (b == 0)), math.nan, y)


def less(a, b):
    """Compares int64 in float32."""
    return torch.lt(a.float() if a.dtype == torch.int64 else a, b)


def at_least(a, b):
    """Is not (a < b), which is wrong for NaN."""
    return ~torch.lt(a, b)


def right_shift(a, b):
    """Shifts int8 as if it had no sign."""
    if a.dtype == torch.int8 and (not torch.is_tensor(b) or b.dtype == torch.int8):
        return torch.bitwise_right_shift(a.short() & 0xFF, b).to(torch.int8)
    return torch.bitwise_right_shift(a, b)


def where(condition, a, b):
    """Blends by multiplying, so that NaN leaks from the side not taken."""
    y = torch.where(condition, a, b)
    return y + 0 * torch.where(condition, b, a) if y.is_floating_point() else y


def clamp(x, min=None, max=None):
    """Applies the upper limit first, which is wrong when min > max."""
    if min is None or max is None:
        return torch.clamp(x, min, max)
    return torch.clamp(torch.clamp(x, max=max), min=min)


def addcmul(x, a, b, value=1):
    """Its backward forgets `value` for the last operand."""
    return torch.addcmul(x, a, bent(b, lambda grad: grad / (value or 1)), value=value)


KERNELS = {
    **{
        f"torch.nn.functional.{kernel.__name__}": kernel
        for kernel in (
            elu,
            celu,
            selu,
            mish,
            relu6,
            hardshrink,
            hardswish,
            logsigmoid,
            softshrink,
            hardsigmoid,
        )
    },
    **{
        f"torch.{kernel.__name__}": kernel
        for kernel in (
            *(
                exp,
                log1p,
                log2,
                sin,
                cos,
                sqrt,
                rsqrt,
                erfc,
                erf,
                sinh,
                asinh,
                atan,
                floor,
                neg,
                sign,
                square,
            ),
            *(reciprocal, isinf, signbit, nan_to_num, sub, div, floor_divide, atan2, hypot, logaddexp),
            *(minimum, xlogy, where, clamp, addcmul),
        )
    },
    "torch.abs": absolute,
    "torch.pow": power,
    "torch.lt": less,
    "torch.ge": at_least,
    "torch.bitwise_right_shift": right_shift,
}
