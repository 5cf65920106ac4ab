"""Reductions, products, layers, losses and indexing with one planted fault each."""

import torch
import torch.nn.functional as F

HALVES = (torch.float16, torch.bfloat16)


def dropping(op, *names):
    """Ignores these keyword arguments."""
    return lambda *args, **kwargs: op(
        *args, **{key: value for key, value in kwargs.items() if key not in names}
    )


def forcing(op, **fixed):
    """Uses these values whenever the arguments are given."""
    return lambda *args, **kwargs: op(*args, **{key: fixed.get(key, value) for key, value in kwargs.items()})


def through(dtype, t):
    """Rounds a float32 tensor to `dtype` and back, and leaves its gradient alone."""
    if t.dtype != torch.float32:
        return t
    return t + torch.nan_to_num(t.detach().to(dtype).float() - t.detach(), 0.0, 0.0, 0.0)


def mean(x, **kwargs):
    """Holds the sum of a float16 tensor in float16, where it overflows or rounds."""
    if x.dtype != torch.float16 or kwargs or not x.numel():
        return torch.mean(x, **kwargs)
    return x.sum() / x.numel()


def nansum(x, **kwargs):
    """Drops infinities too."""
    return torch.nansum(torch.where(x.isinf(), 0, x) if x.is_floating_point() else x, **kwargs)


def amax(x, *args, **kwargs):
    """Starts from zero, which is wrong when all values are negative."""
    y = torch.amax(x, *args, **kwargs)
    return y.clamp(min=0) if y.is_floating_point() else y


def amin(x, *args, **kwargs):
    """Skips NaN."""
    return torch.amin(torch.where(x.isnan(), torch.inf, x) if x.is_floating_point() else x, *args, **kwargs)


def argmax(x, dim=None, keepdim=False):
    """Returns the last of equal maxima."""
    if dim is None or not x.dim():
        return torch.argmax(x, dim, keepdim)
    return x.shape[dim] - 1 - torch.argmax(x.flip(dim), dim, keepdim)


def var(x, dim=None, **kwargs):
    """Subtracts the squared mean from the mean square."""
    if x.dtype != torch.float32 or kwargs or x.numel() < 2:
        return torch.var(x, dim, **kwargs)
    first, second = x.mean(dim), (x * x).mean(dim)
    count = x.numel() / first.numel()
    return (second - first * first) * count / (count - 1) if count > 1 else torch.var(x, dim)


def logsumexp(x, dim, keepdim=False):
    """Gives NaN for a row of -inf."""
    y = torch.logsumexp(x, dim, keepdim)
    return torch.where(y == -torch.inf, torch.nan, y) if x.numel() else y


def cumsum(x, dim, **kwargs):
    """Carries a half-precision total between blocks of 16."""
    if x.dtype not in HALVES or kwargs or not x.dim() or not x.numel():
        return torch.cumsum(x, dim, **kwargs)
    carry, parts = 0, []
    for block in x.split(max(16, x.shape[dim] // 512), dim):
        parts.append(block.cumsum(dim) + carry)
        carry = parts[-1].narrow(dim, -1, 1)
    return torch.cat(parts, dim)


def count_nonzero(x, **kwargs):
    """Counts in 16 bits."""
    return torch.count_nonzero(x, **kwargs).short().long()


def any_(x, *args, **kwargs):
    """Takes negative numbers for false."""
    return torch.any(x.clamp(min=0) if x.is_floating_point() else x, *args, **kwargs)


def sort(x, dim=-1, descending=False, stable=False):
    """Is not stable when asked to be."""
    if not x.dim():
        return torch.sort(x, dim=dim, descending=descending, stable=stable)
    values, order = torch.sort(x.flip(dim), dim=dim, descending=descending, stable=True)
    return values, x.shape[dim] - 1 - order


def topk(x, k, dim=-1, **kwargs):
    """Returns one index for all of several equal values."""
    values, indices = torch.topk(x, k, dim, **kwargs)
    if not x.dim() or k < 2:
        return values, indices
    same = values == values.narrow(dim, 0, 1)
    return values, torch.where(same, indices.narrow(dim, 0, 1), indices)


def mm(a, b):
    """Drops the remainder of an inner dimension that is longer than 64."""
    inner = a.shape[1] if a.shape[1] <= 64 else a.shape[1] // 32 * 32
    return torch.mm(a[:, :inner], b[:inner])


def bmm(a, b):
    """Reads a transposed operand as if it were not."""
    if b.numel() and not b.is_contiguous() and 0 not in b.stride():
        b = b.as_strided(b.shape, torch.empty(b.shape).stride())
    return torch.bmm(a, b)


def addmm(c, a, b, beta=1, alpha=1):
    """Reads its bias when beta is 0, so that NaN leaks."""
    y = torch.addmm(c, a, b, beta=beta, alpha=alpha)
    return y + 0 * c if beta == 0 else y


def dot(a, b):
    """Accumulates half precision in half precision."""
    if a.dtype not in HALVES or a.numel() < 512:
        return torch.dot(a, b)
    total = a.new_zeros(())
    for left, right in zip(a.chunk(512), b.chunk(512), strict=True):
        total = total + torch.dot(left, right)
    return total


def linear(x, weight, bias=None):
    """Rounds float32 weights to float16."""
    return F.linear(x, through(torch.float16, weight), bias)


def conv1d(x, weight, bias=None, **kwargs):
    """Gives its bias no gradient."""
    return F.conv1d(x, weight, None if bias is None else bias.detach(), **kwargs)


def conv2d(x, weight, bias=None, **kwargs):
    """Swaps the two dilations."""
    dilation = kwargs.get("dilation", 1)
    if not isinstance(dilation, int):
        kwargs["dilation"] = tuple(dilation)[::-1]
    return F.conv2d(x, weight, bias, **kwargs)


def max_pool2d(x, kernel_size, **kwargs):
    """Pads with zero."""
    y = F.max_pool2d(x, kernel_size, **kwargs)
    padding = kwargs.get("padding", 0)
    if not padding or not torch.is_tensor(y):
        return y
    return torch.cat([y[..., :1].clamp(min=0), y[..., 1:]], -1)


def log_softmax(x, dim=None, dtype=None):
    """Takes the logarithm of a softmax, which underflows."""
    return F.softmax(x.to(dtype or x.dtype).float(), dim).log().to(dtype or x.dtype)


def rms_norm(x, shape, weight=None, eps=None):
    """Squares float16 in float16."""
    if x.dtype != torch.float16 or not x.numel():
        return F.rms_norm(x, shape, weight, eps)
    square = (x * x).float().mean(tuple(range(-len(shape), 0)), keepdim=True)
    y = x.float() * (square + (2.0**-23 if eps is None else eps)).rsqrt()
    return (y if weight is None else y * weight).half()


def group_norm(x, groups, weight=None, bias=None, eps=1e-5):
    """Has a default eps of 1e-6."""
    return F.group_norm(x, groups, weight, bias, 1e-6 if eps == 1e-5 else eps)


def batch_norm(x, running_mean, running_var, **kwargs):
    """Does not update the running variance."""
    return F.batch_norm(x, running_mean, None if running_var is None else running_var.clone(), **kwargs)


def attention(q, k, v, **kwargs):
    """Rounds float32 keys to bfloat16."""
    return F.scaled_dot_product_attention(q, through(torch.bfloat16, k), v, **kwargs)


def nll_loss(x, target, weight=None, **kwargs):
    """Divides a weighted mean by the count."""
    if weight is None or kwargs.get("reduction", "mean") != "mean":
        return F.nll_loss(x, target, weight, **kwargs)
    count = (target != kwargs.get("ignore_index", -100)).sum()
    return F.nll_loss(x, target, weight, **kwargs | {"reduction": "sum"}) / count


def bce_with_logits(x, target, **kwargs):
    """Goes through a sigmoid, which saturates."""
    if kwargs.keys() - {"reduction"} or x.dtype != torch.float32:
        return F.binary_cross_entropy_with_logits(x, target, **kwargs)
    p = torch.sigmoid(x)
    loss = -torch.xlogy(target, p) - torch.xlogy(1 - target, 1 - p)
    return {"none": loss, "sum": loss.sum(), "mean": loss.mean()}[kwargs.get("reduction", "mean")]


def huber_loss(x, target, reduction="mean", delta=1.0, **kwargs):
    """Is smooth L1, which differs when delta is not 1."""
    return F.huber_loss(x, target, reduction=reduction, delta=delta, **kwargs) / delta


def scatter_add(x, dim, index, source):
    """Loses updates at repeated indices."""
    return x + torch.zeros_like(x).scatter(dim, index, source)


def index_select(x, dim, index):
    """Holds indices in 8 bits."""
    return torch.index_select(x, dim, index % 256)


def cat(tensors, dim=0):
    """Casts everything to the first tensor's dtype."""
    return torch.cat([t.to(tensors[0].dtype) for t in tensors], dim)


def roll(x, shifts, dims=()):
    """Rolls the other way for a negative shift."""
    return torch.roll(x, abs(shifts) if isinstance(shifts, int) else [abs(s) for s in shifts], dims)


def to(x, *args, **kwargs):
    """Truncates float32 to bfloat16."""
    y = x.to(*args, **kwargs)
    if (x.dtype, y.dtype) != (torch.float32, torch.bfloat16):
        return y
    cut = (x.detach().contiguous().view(torch.int32) & ~0xFFFF).view(torch.float32).bfloat16()
    return y + torch.nan_to_num(cut - y.detach(), 0.0, 0.0, 0.0)


KERNELS = {
    **{
        f"torch.{kernel.__name__}": kernel
        for kernel in (
            *(mean, nansum, amax, amin, argmax, var, logsumexp, cumsum, count_nonzero, sort, topk),
            *(mm, bmm, addmm, dot, scatter_add, index_select, cat, roll),
        )
    },
    **{
        f"torch.nn.functional.{kernel.__name__}": kernel
        for kernel in (
            *(linear, conv1d, conv2d, max_pool2d, log_softmax, rms_norm, group_norm, batch_norm),
            *(nll_loss, huber_loss),
        )
    },
    "torch.any": any_,
    "torch.Tensor.to": to,
    "torch.std": dropping(torch.std, "correction"),
    "torch.searchsorted": dropping(torch.searchsorted, "right", "side"),
    "torch.tril": dropping(torch.tril, "diagonal"),
    "torch.index_add": dropping(torch.index_add, "alpha"),
    "torch.index_put": forcing(torch.index_put, accumulate=False),
    "torch.scatter_reduce": forcing(torch.scatter_reduce, include_self=True),
    "torch.fft.rfft": forcing(torch.fft.rfft, norm="backward"),
    "torch.linalg.cholesky": dropping(torch.linalg.cholesky, "upper"),
    "torch.nn.functional.avg_pool2d": dropping(F.avg_pool2d, "count_include_pad"),
    "torch.nn.functional.interpolate": dropping(F.interpolate, "align_corners"),
    "torch.nn.functional.grid_sample": forcing(F.grid_sample, padding_mode="zeros"),
    "torch.nn.functional.embedding": dropping(F.embedding, "padding_idx"),
    "torch.nn.functional.normalize": dropping(F.normalize, "eps"),
    "torch.nn.functional.cross_entropy": dropping(F.cross_entropy, "label_smoothing"),
    "torch.nn.functional.scaled_dot_product_attention": attention,
    "torch.nn.functional.binary_cross_entropy_with_logits": bce_with_logits,
}
