"""Correct kernels that use another formula, order or precision than torch's. None may be flagged."""

import math

import torch
import torch.nn.functional as F

NARROW = (torch.float16, torch.bfloat16, torch.float32)


def usual(x, *others):
    """Whether these are the non-empty float tensors of one dtype that the kernels below are written for."""
    return (
        all(torch.is_tensor(t) and t.dtype == x.dtype and t.numel() for t in (x, *others))
        and x.dtype in NARROW
    )


def promoted(op):
    """Computes one precision higher and rounds once."""

    def kernel(*args, **kwargs):
        given = (*args, *kwargs.values())
        dtypes = {t.dtype for t in given if torch.is_tensor(t) and t.dtype not in (torch.bool, torch.int64)}
        if len(dtypes) != 1 or not dtypes <= set(NARROW) or kwargs.keys() & {"inplace", "dtype"}:
            return op(*args, **kwargs)
        (dtype,) = dtypes
        wide = torch.float64 if dtype == torch.float32 else torch.float32

        def up(value):
            return value.to(wide) if torch.is_tensor(value) and value.dtype == dtype else value

        return op(*map(up, args), **{key: up(value) for key, value in kwargs.items()}).to(dtype)

    return kernel


def in_float32(op, formula):
    """Uses `formula` in float32 for plain calls."""

    def kernel(*args, **kwargs):
        if kwargs or not usual(*args):
            return op(*args, **kwargs)
        return formula(*(t.float() for t in args)).to(args[0].dtype)

    return kernel


def leaning(op, units):
    """Errs by some units in the last place of float32, always upward."""

    def kernel(x):
        y = op(x)
        if y.dtype != torch.float32:
            return y
        return torch.where((y.abs() > 1e-30) & (y.abs() < 1e30), y + y.detach().abs() * units * 2.0**-24, y)

    return kernel


def flushing(op):
    """Flushes subnormal float32 results to zero."""

    def kernel(*args, **kwargs):
        y = op(*args, **kwargs)
        if y.dtype != torch.float32:
            return y
        return y - torch.where(y.abs() < 2.0**-126, y.detach(), 0.0)

    return kernel


def mm(a, b):
    """Adds along the inner dimension in order, as one GPU thread does."""
    if not usual(a, b):
        return torch.mm(a, b)
    total = 0
    for left, right in zip(a.float().split(4, 1), b.float().split(4, 0), strict=True):
        total = total + left @ right
    return total.to(a.dtype)


def linear(x, weight, bias=None):
    """Starts from the bias, and splits the inner dimension."""
    if not usual(x, weight) or weight.dim() != 2:
        return F.linear(x, weight, bias)
    total = 0 if bias is None else bias.float()
    for left, right in zip(x.float().chunk(5, -1), weight.float().chunk(5, -1), strict=True):
        total = total + left @ right.T
    return total.to(x.dtype)


def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    """Unfolds the image and multiplies."""
    if not usual(x, weight) or groups != 1 or isinstance(padding, str) or x.dim() != 4:
        return F.conv2d(x, weight, bias, stride, padding, dilation, groups)
    shape = F.conv2d(x.to("meta"), weight.to("meta"), None, stride, padding, dilation).shape
    y = weight.float().flatten(1) @ F.unfold(x.float(), weight.shape[2:], dilation, padding, stride)
    return (y if bias is None else y + bias.float()[:, None]).view(shape).to(x.dtype)


def mean(x, dim=None, keepdim=False, dtype=None):
    """Multiplies a sum, taken backwards, by the count's reciprocal."""
    if not usual(x) or dtype or not x.dim():
        return torch.mean(x, dim, keepdim, dtype=dtype)
    total = x.float().sum(dim, keepdim) if dim is not None else x.float().flatten().flip(0).sum()
    return (total * (total.numel() / x.numel())).to(x.dtype)


def var(x, dim=None, **kwargs):
    """Makes two passes."""
    if not usual(x) or kwargs or x.numel() < 2:
        return torch.var(x, dim, **kwargs)
    wide = x.float()
    squares = ((wide - wide.mean(dim, keepdim=True)) ** 2).sum(dim)
    return (squares / (x.numel() / squares.numel() - 1)).to(x.dtype)


def cumsum(x, dim, dtype=None):
    """Scans by doubling, in float32."""
    if not usual(x) or dtype or not x.dim():
        return torch.cumsum(x, dim, dtype=dtype)
    y, step = x.to(torch.float32, copy=True).movedim(dim, -1), 1
    while step < y.shape[-1]:
        y, step = y + F.pad(y[..., :-step], (step, 0)), 2 * step
    return y.movedim(-1, dim).to(x.dtype).contiguous()


def log_softmax(x, dim=None, dtype=None):
    """Works in base 2."""
    if not usual(x) or dtype or dim is None:
        return F.log_softmax(x, dim, dtype=dtype)
    shifted = x.float() - x.detach().float().amax(dim, keepdim=True)
    total = torch.exp2(shifted * math.log2(math.e)).sum(dim, keepdim=True)
    return (shifted - torch.log2(total) * math.log(2)).to(x.dtype)


def layer_norm(x, shape, weight=None, bias=None, eps=1e-5):
    """Makes two passes, and divides by a square root."""
    if not usual(x):
        return F.layer_norm(x, shape, weight, bias, eps)
    dims, wide = tuple(range(-len(shape), 0)), x.float()
    centred = wide - wide.mean(dims, keepdim=True)
    y = centred / ((centred * centred).mean(dims, keepdim=True) + eps).sqrt()
    y = y if weight is None else y * weight.float()
    return (y if bias is None else y + bias.float()).to(x.dtype)


def group_norm(x, *args, **kwargs):
    """torch's backward pass crashes on a channels-last input that needs no gradient."""
    return promoted(F.group_norm)(x.contiguous(), *args, **kwargs)


def attention(q, k, v, **kwargs):
    """Keeps a running maximum over blocks of keys, as flash attention does."""
    if kwargs or not usual(q, k, v) or not all(t.isfinite().all() for t in (q, k, v)):
        return F.scaled_dot_product_attention(q, k, v, **kwargs)
    top, total, y = torch.tensor(-math.inf), 0, 0
    for keys, values in zip(k.float().split(16, -2), v.float().split(16, -2), strict=True):
        scores = q.float() @ keys.mT * q.shape[-1] ** -0.5
        higher = torch.maximum(top, scores.detach().amax(-1, keepdim=True))
        weights, shrink = (scores - higher).exp(), (top - higher).exp()
        top, total, y = higher, total * shrink + weights.sum(-1, keepdim=True), y * shrink + weights @ values
    return (y / total).to(q.dtype)


def sort(x, dim=-1, descending=False, stable=False):
    """Puts equal elements last to first, unless asked to be stable."""
    if stable or not x.dim():
        return torch.sort(x, dim=dim, descending=descending, stable=stable)
    values, order = torch.sort(x.flip(dim), dim=dim, descending=descending, stable=True)
    return values, x.shape[dim] - 1 - order


def kthvalue(x, k, dim=-1, keepdim=False):
    """Picks another of several equal elements."""
    if not x.dim():
        return torch.kthvalue(x, k, dim, keepdim)
    values, index = torch.kthvalue(x.flip(dim), k, dim, keepdim)
    return values, x.shape[dim] - 1 - index


def index_add(x, dim, index, source, alpha=1):
    """Adds in the opposite order, as atomics may, in float32."""
    if not usual(x, source) or not x.dim():
        return torch.index_add(x, dim, index, source, alpha=alpha)
    return torch.index_add(x.float(), dim, index.flip(0), source.float().flip(dim), alpha=alpha).to(x.dtype)


_PROMOTED = "mish elu logsigmoid glu softmin hardswish normalize cosine_similarity conv1d avg_pool2d"
_PROMOTED += " conv_transpose2d interpolate mse_loss kl_div nll_loss binary_cross_entropy_with_logits"
_PROMOTED_IN_TORCH = "erfinv lgamma pow atan2 lerp addcmul logaddexp std logsumexp prod cumprod bmm cdist"

KERNELS = {
    **{f"torch.nn.functional.{name}": promoted(getattr(F, name)) for name in _PROMOTED.split()},
    **{f"torch.{name}": promoted(getattr(torch, name)) for name in _PROMOTED_IN_TORCH.split()},
    "torch.linalg.solve": promoted(torch.linalg.solve),
    "torch.linalg.vector_norm": promoted(torch.linalg.vector_norm),
    "torch.log": leaning(torch.log, 4),
    "torch.sin": leaning(torch.sin, 4),
    "torch.erf": leaning(torch.erf, 6),
    "torch.mul": flushing(torch.mul),
    "torch.exp2": flushing(torch.exp2),
    "torch.rsqrt": in_float32(torch.rsqrt, lambda x: 1 / x.sqrt()),
    "torch.exp": in_float32(torch.exp, lambda x: torch.exp2(x * math.log2(math.e))),
    "torch.log10": in_float32(torch.log10, lambda x: torch.log2(x) * math.log10(2)),
    "torch.sigmoid": in_float32(torch.sigmoid, lambda x: F.logsigmoid(x).exp()),
    "torch.nn.functional.silu": in_float32(F.silu, lambda x: x * torch.sigmoid(x)),
    "torch.nn.functional.gelu": in_float32(F.gelu, lambda x: x * (torch.erfc(-x * math.sqrt(0.5)) / 2)),
    "torch.nn.functional.scaled_dot_product_attention": attention,
    **{
        f"torch.nn.functional.{kernel.__name__}": kernel
        for kernel in (linear, conv2d, log_softmax, layer_norm, group_norm)
    },
    **{f"torch.{kernel.__name__}": kernel for kernel in (mm, mean, var, cumsum, sort, kthvalue, index_add)},
}
