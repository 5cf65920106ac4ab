"""Correct, model-written kernels that compute the way accelerators and their libraries do.

None may be flagged. Each takes float16, bfloat16 and float32 tensors, works in float32 registers and rounds
its result once, unless it says otherwise. Any other call goes to torch.
"""

import itertools
import math
import operator

import numpy as np
import torch
import torch.nn.functional as F

KERNELS = {}
LOG2_E, LN_2 = math.log2(math.e), math.log(2)
SMALLEST_NORMAL = 2.0**-126
#: How many terms one thread adds before its total goes on to the next stage.
TERMS_A_THREAD = 2048


def kernel(name):
    """Registers `body(stored, ...)`, which gets the dtype in memory and float32 copies of the tensors.

    A body returns NotImplemented for a call that it leaves to torch.
    """
    op = operator.attrgetter(name)(torch)

    def load(value):
        return value.to(torch.float32, copy=True) if is_float(value) else value

    def register(body):
        def launch(*args, **kwargs):
            tensors = [value for value in (*args, *kwargs.values()) if torch.is_tensor(value)]
            dtypes = {t.dtype for t in tensors if t.is_floating_point() or t.is_complex()}
            if (
                len(dtypes) != 1
                or not dtypes <= {torch.float16, torch.bfloat16, torch.float32}
                or not all(t.numel() and t.dim() for t in tensors)
                or kwargs.get("dtype") not in (None, torch.float32)
            ):
                return op(*args, **kwargs)
            stored = kwargs.get("dtype") or dtypes.pop()
            options = {key: load(value) for key, value in kwargs.items() if key not in ("inplace", "dtype")}
            y = body(stored, *map(load, args), **options)
            if y is NotImplemented:
                return op(*args, **kwargs)
            y = (y.to(stored) if y.is_floating_point() else y).contiguous()
            return args[0].copy_(y) if kwargs.get("inplace") else y

        KERNELS[f"torch.{name}"] = launch
        return body

    return register


def is_float(value):
    return torch.is_tensor(value) and value.is_floating_point()


def rounded(x, stored):
    """`x` after a trip through memory."""
    return x.to(stored).float()


class Paired(torch.autograd.Function):
    """`forward(*inputs)`, whose gradients are `backward(gradient, output, *inputs)`."""

    @staticmethod
    def forward(ctx, forward, backward, *inputs):
        output = forward(*inputs)
        ctx.rule = backward
        ctx.save_for_backward(output, *inputs)
        return output

    @staticmethod
    def backward(ctx, gradient):
        found = ctx.rule(gradient, *ctx.saved_tensors)
        return None, None, *(found if isinstance(found, tuple) else (found,))


# Accumulation, one term after another


def runs_of(x):
    """The last dimension cut into the runs that single threads take, filled up with zeros."""
    length = min(x.shape[-1], TERMS_A_THREAD)
    return F.pad(x, (0, -x.shape[-1] % length)).unflatten(-1, (-1, length))


def running(x):
    """NumPy accumulates strictly in order and in float32. torch would use float64."""
    with np.errstate(all="ignore"):
        return torch.from_numpy(np.add.accumulate(x.detach().numpy(), axis=-1))


def serial_sum(x):
    def forward(terms):
        while terms.shape[-1] > 1:
            terms = running(runs_of(terms))[..., -1]
        return terms[..., 0].clone()

    return Paired.apply(forward, lambda g, y, x: g[..., None].expand_as(x), x)


def serial_scan(x):
    scanned = running(runs_of(x))
    if scanned.shape[-2] > 1:
        scanned[..., 1:, :] += serial_scan(scanned[..., :-1, -1])[..., None]
    return scanned.flatten(-2)[..., : x.shape[-1]].clone()


def reduce(function, x, dim, keepdim):
    """Applies a reduction of the last dimension to the dimensions `dim`."""
    dims = range(x.dim()) if dim in (None, ()) else [d % x.dim() for d in np.atleast_1d(dim).tolist()]
    y = function(x.permute(*(d for d in range(x.dim()) if d not in dims), *dims).flatten(-len(dims)))
    return y.reshape([1 if d in dims else n for d, n in enumerate(x.shape)]) if keepdim else y


def serial_mean(x):
    return serial_sum(x) * (1 / x.shape[-1])


def serial_norm(x):
    def backward(g, y, x):
        return (x / y[..., None]).masked_fill(y[..., None] == 0, 0) * g[..., None]

    return Paired.apply(lambda x: serial_sum(x * x).sqrt(), backward, x)


def finish_loss(losses, reduction):
    if reduction == "none":
        return losses
    return {"sum": serial_sum, "mean": serial_mean}[reduction](losses.flatten())


@kernel("mean")
def mean(stored, x, dim=None, keepdim=False):
    return reduce(serial_mean, x, dim, keepdim)


@kernel("nansum")
def nansum(stored, x, dim=None, keepdim=False):
    return reduce(serial_sum, x.masked_fill(x.isnan(), 0), dim, keepdim)


@kernel("cumsum")
def cumsum(stored, x, dim):
    y = Paired.apply(serial_scan, lambda g, y, x: serial_scan(g.flip(-1)).flip(-1), x.movedim(dim, -1))
    return y.movedim(-1, dim)


@kernel("dot")
def dot(stored, a, b):
    return serial_sum(a * b)


@kernel("mv")
def mv(stored, matrix, vector):
    return serial_sum(matrix * vector)


@kernel("addmm")
def addmm(stored, bias, a, b, beta=1, alpha=1):
    """One accumulator takes tiles of 16 products, as a matrix unit does. The bias joins in the epilogue."""
    total = sum(left @ right for left, right in zip(a.split(16, 1), b.split(16, 0), strict=True))
    return alpha * total + beta * bias.masked_fill(torch.tensor(beta == 0), 0)


@kernel("linalg.vector_norm")
def vector_norm(stored, x, ord=2, dim=None, keepdim=False):
    if ord not in (1, 2):
        return NotImplemented
    return reduce(serial_norm, x, dim, keepdim) if ord == 2 else reduce(serial_sum, x.abs(), dim, keepdim)


@kernel("nn.functional.normalize")
def normalize(stored, x, p=2, dim=1, eps=1e-12):
    return x * reduce(serial_norm, x, dim, True).clamp(min=eps).reciprocal() if p == 2 else NotImplemented


@kernel("nn.functional.rms_norm")
def rms_norm(stored, x, shape, weight=None, eps=None):
    """Rounds the normalised row to the stored dtype before it meets the weight, as Llama's layer does."""
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    y = x * (reduce(serial_mean, x * x, range(-len(shape), 0), True) + eps).rsqrt()
    return y if weight is None else Paired.apply(lambda y: rounded(y, stored), lambda g, *_: g, y) * weight


@kernel("nn.functional.avg_pool2d")
def avg_pool2d(
    stored, x, size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None
):
    if ceil_mode:
        return NotImplemented
    size, stride, padding = (np.broadcast_to(value, 2).tolist() for value in (size, stride or size, padding))

    def window_sums(image):
        image = F.pad(image, (padding[1], padding[1], padding[0], padding[0]))
        return serial_sum(image.unfold(-2, size[0], stride[0]).unfold(-2, size[1], stride[1]).flatten(-2))

    count = math.prod(size) if count_include_pad else window_sums(torch.ones(x.shape[-2:]))
    return window_sums(x) * (1 / (divisor_override or count))


@kernel("nn.functional.mse_loss")
def mse_loss(stored, x, target, reduction="mean", weight=None):
    return finish_loss((x - target).square(), reduction) if weight is None else NotImplemented


@kernel("nn.functional.nll_loss")
def nll_loss(stored, x, target, weight=None, ignore_index=-100, reduction="mean"):
    if x.dim() < 2:
        return NotImplemented
    ignored = target == ignore_index
    classes = target.masked_fill(ignored, 0)
    weights = (torch.ones(x.shape[1]) if weight is None else weight)[classes].masked_fill(ignored, 0)
    losses = -x.gather(1, classes[:, None])[:, 0].masked_fill(ignored, 0) * weights
    if reduction == "mean":
        return serial_sum(losses.flatten()) / serial_sum(weights.flatten())
    return finish_loss(losses, reduction)


# Welford's moments


def welford(x):
    """Mean and summed squared deviations. A thread takes 64 terms in turn; then threads merge in pairs."""
    threads = -(-x.shape[-1] // 64)
    count, mean, m2 = torch.zeros(3, *x.shape[:-1], threads)
    for terms in x.split(threads, -1):
        busy = (..., slice(terms.shape[-1]))
        count[busy] += 1
        delta = terms - mean[busy]
        mean[busy] += delta / count[busy]
        m2[busy] += delta * (terms - mean[busy])
    while threads > 1:
        half = (threads + 1) // 2
        low, high = (..., slice(threads - half)), (..., slice(half, threads))
        delta, share = mean[high] - mean[low], count[high] / (count[low] + count[high])
        mean[low] += delta * share
        m2[low] += m2[high] + delta * delta * count[low] * share
        count[low] += count[high]
        threads = half
    return torch.stack([mean[..., 0], m2[..., 0]])


def moments(x):
    def backward(g, y, x):
        return g[0, ..., None] / x.shape[-1] + 2 * g[1, ..., None] * (x - y[0, ..., None])

    return Paired.apply(welford, backward, x)


@kernel("var")
def var(stored, x, dim=None, unbiased=True, keepdim=False, correction=None):
    m2 = reduce(lambda rows: moments(rows)[1], x, dim, keepdim)
    freedom = x.numel() // m2.numel() - (unbiased if correction is None else correction)
    return m2 * (1 / freedom) if freedom > 0 else NotImplemented


def standardized(rows, eps):
    mean, m2 = moments(rows)[..., None]
    return (rows - mean) * (m2 * (1 / rows.shape[-1]) + eps).rsqrt()


@kernel("nn.functional.layer_norm")
def layer_norm(stored, x, shape, weight=None, bias=None, eps=1e-5):
    y = standardized(x.flatten(-len(shape)), eps).view(x.shape)
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


@kernel("nn.functional.group_norm")
def group_norm(stored, x, groups, weight=None, bias=None, eps=1e-5):
    y = standardized(x.reshape(len(x), groups, -1), eps).view(*x.shape[:2], -1)
    y = y if weight is None else y * weight[:, None]
    return (y if bias is None else y + bias[:, None]).view(x.shape)


# Exponentials in base 2, and gradients from the output as it was stored


def fast_exp(x):
    return torch.exp2(x * LOG2_E)


def finite_or_zero(top):
    return top.masked_fill(top == -math.inf, 0)


def online_softmax(x):
    """Reads the row once for its maximum and its denominator, which each new maximum rescales."""
    top, total = torch.tensor(-math.inf), 0
    for block in x.split(128, -1):
        before, top = top, torch.maximum(top, block.amax(-1, keepdim=True))
        shift = finite_or_zero(top)
        total = total * fast_exp(before - shift) + serial_sum(fast_exp(block - shift))[..., None]
    return fast_exp(x - top) * total.reciprocal()


@kernel("nn.functional.softmax")
def softmax(stored, x, dim=None):
    def backward(g, y, x):
        return y * (g - serial_sum(g * y)[..., None])

    if dim is None:
        return NotImplemented
    return Paired.apply(lambda x: rounded(online_softmax(x), stored), backward, x.movedim(dim, -1)).movedim(
        -1, dim
    )


@kernel("nn.functional.log_softmax")
def log_softmax(stored, x, dim=None):
    def forward(x):
        shifted = x - x.amax(-1, keepdim=True)
        return rounded(shifted - serial_sum(fast_exp(shifted)).log2()[..., None] * LN_2, stored)

    def backward(g, y, x):
        return g - fast_exp(y) * serial_sum(g)[..., None]

    return (
        NotImplemented
        if dim is None
        else Paired.apply(forward, backward, x.movedim(dim, -1)).movedim(-1, dim)
    )


@kernel("nn.functional.cross_entropy")
def cross_entropy(stored, x, target, label_smoothing=0.0, **options):
    """Fused, so the logarithms stay in float32."""
    if label_smoothing or is_float(target) or x.dim() < 2:
        return NotImplemented
    return nll_loss(stored, log_softmax(torch.float32, x, 1), target, **options)


@kernel("logsumexp")
def logsumexp(stored, x, dim, keepdim=False):
    def forward(x):
        top = x.amax(-1).nan_to_num(0, 0, 0)
        return top + serial_sum(fast_exp(x - top[..., None])).log2() * LN_2

    def backward(g, y, x):
        return g[..., None] * fast_exp(x - y[..., None])

    return reduce(lambda rows: Paired.apply(forward, backward, rows), x, dim, keepdim)


@kernel("sigmoid")
def sigmoid(stored, x):
    return Paired.apply(lambda x: rounded(1 / (1 + fast_exp(-x)), stored), lambda g, y, x: g * y * (1 - y), x)


@kernel("tanh")
def tanh(stored, x):
    return Paired.apply(lambda x: rounded(x.tanh(), stored), lambda g, y, x: g * (1 - y * y), x)


@kernel("exp")
def exp(stored, x):
    return Paired.apply(lambda x: rounded(flushed(fast_exp(x)), stored), lambda g, y, x: g * y, x)


@kernel("nn.functional.elu")
def elu(stored, x, alpha=1.0):
    """The slope on the left is the output plus alpha."""
    return Paired.apply(
        lambda x: rounded(torch.where(x > 0, x, alpha * x.expm1()), stored),
        lambda g, y, x: torch.where(x > 0, g, g * (y + alpha)),
        x,
    )


# Attention


class FlashAttention2(torch.autograd.Function):
    """Tiles of 64 keys. P and dS are rounded to the stored dtype on their way into the matrix unit.

    The backward pass keeps only the stored output and each row's log-sum-exp, and works P out again.
    """

    @staticmethod
    def tiles(q, k, v, bias, scale):
        for keys, values, added in zip(k.split(64, -2), v.split(64, -2), bias.split(64, -1), strict=True):
            yield keys, values, q @ keys.mT * scale + added

    @staticmethod
    def forward(ctx, stored, scale, q, k, v, bias):
        top, total, out = torch.tensor(-math.inf), 0, 0
        for _, values, scores in FlashAttention2.tiles(q, k, v, bias, scale):
            before, top = top, torch.maximum(top, scores.amax(-1, keepdim=True))
            p, rescale = fast_exp(scores - finite_or_zero(top)), fast_exp(before - finite_or_zero(top))
            total = total * rescale + p.sum(-1, keepdim=True)
            out = out * rescale + rounded(p, stored) @ values
        # A row with every key masked has the output zero, and no gradient.
        unattended = total == 0
        out = rounded(out * total.masked_fill(unattended, 1).reciprocal(), stored)
        ctx.stored, ctx.scale = stored, scale
        ctx.save_for_backward(q, k, v, bias, out, (top + total.log()).masked_fill(unattended, math.inf))
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable  # Autograd would take the log-sum-exp for a constant.
    def backward(ctx, g):
        q, k, v, bias, out, lse = ctx.saved_tensors
        row_dot = (g * out).sum(-1, keepdim=True)
        dq, dk, dv, dbias = 0, [], [], []
        for keys, values, scores in FlashAttention2.tiles(q, k, v, bias, ctx.scale):
            p = fast_exp(scores - lse)
            ds = rounded(p * (g @ values.mT - row_dot), ctx.stored)
            dq = dq + ds @ keys
            dk.append(ds.mT @ q)
            dv.append(rounded(p, ctx.stored).mT @ g)
            dbias.append(ds)
        return (
            None,
            None,
            dq * ctx.scale,
            torch.cat(dk, -2) * ctx.scale,
            torch.cat(dv, -2),
            torch.cat(dbias, -1),
        )


@kernel("nn.functional.scaled_dot_product_attention")
def attention(stored, q, k, v, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, enable_gqa=False):
    if enable_gqa:
        k, v = (t.repeat_interleave(q.shape[-3] // t.shape[-3], -3) for t in (k, v))
    if dropout_p or not q.shape[:-2] == k.shape[:-2] == v.shape[:-2]:
        return NotImplemented
    bias = torch.zeros(*q.shape[:-1], k.shape[-2])
    if is_causal:
        bias = torch.full_like(bias, -math.inf).triu(1)
    if attn_mask is not None:
        bias = bias + attn_mask if is_float(attn_mask) else bias.masked_fill(~attn_mask, -math.inf)
    return FlashAttention2.apply(stored, q.shape[-1] ** -0.5 if scale is None else scale, q, k, v, bias)


# Definitions that round onto a kink, and stable forms that have a limit at infinity


@kernel("nn.functional.hardsigmoid")
def hardsigmoid(stored, x):
    """A multiply-add and a saturation, which an input just below 3 reaches."""
    return Paired.apply(
        lambda x: (x * (1 / 6) + 0.5).clamp(0, 1), lambda g, y, x: torch.where((y > 0) & (y < 1), g / 6, 0), x
    )


def log1p_exp(x):
    return Paired.apply(
        lambda x: x.clamp(min=0) + fast_exp(-x.abs()).log1p(), lambda g, y, x: g * x.sigmoid(), x
    )


@kernel("nn.functional.softplus")
def softplus(stored, x, beta=1.0, threshold=20.0):
    return torch.where(x * beta > threshold, x, log1p_exp(x * beta) * (1 / beta))


@kernel("nn.functional.soft_margin_loss")
def soft_margin_loss(stored, x, target, reduction="mean"):
    return finish_loss(log1p_exp(-target * x), reduction)


@kernel("nn.functional.silu")
def silu(stored, x):
    """Saturates the argument where the sigmoid has, so the infinities give 0 and x, with slopes 0 and 1."""

    def backward(g, y, x):
        x = x.clamp(-200, 200)
        return g * x.sigmoid() * (1 + x * (-x).sigmoid())

    return Paired.apply(lambda x: x.clamp(min=-200) * x.sigmoid(), backward, x)


# Convolution over a padded buffer


@kernel("nn.functional.conv1d")
@kernel("nn.functional.conv2d")
def convolution(stored, x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    """One matrix product a tap. The border is real zeros, which a weight that is not finite turns to NaN."""
    rank = weight.dim() - 2
    if isinstance(padding, str) or x.dim() != weight.dim():
        return NotImplemented
    stride, padding, dilation = (
        np.broadcast_to(value, rank).tolist() for value in (stride, padding, dilation)
    )
    x = F.pad(x, [side for width in reversed(padding) for side in (width, width)]).unflatten(1, (groups, -1))
    weight, total = weight.unflatten(0, (groups, -1)), 0
    for tap in itertools.product(*map(range, weight.shape[3:])):
        axes = zip(tap, x.shape[3:], weight.shape[3:], stride, dilation, strict=True)
        seen = x[(..., *(slice(i * d, n - (k - 1 - i) * d, step) for i, n, k, step, d in axes))]
        total = total + weight[(..., *tap)] @ seen.flatten(3)
    total = total.flatten(1, 2)
    return (total if bias is None else total + bias[:, None]).unflatten(2, seen.shape[3:])


# No subnormals. Those of float16 are normal numbers in a float32 register, and stay.


def flushed(x):
    return Paired.apply(
        lambda x: torch.where(x.abs() < SMALLEST_NORMAL, torch.zeros(()).copysign(x), x), lambda g, *_: g, x
    )


@kernel("abs")
def absolute(stored, x):
    return flushed(x.abs())


@kernel("ceil")
def ceil(stored, x):
    return flushed(x).ceil()


@kernel("sign")
def sign(stored, x):
    return flushed(x).sign()


@kernel("amax")
def amax(stored, x, dim=(), keepdim=False):
    return flushed(x).amax(dim, keepdim)


@kernel("minimum")
def minimum(stored, a, b):
    return torch.minimum(flushed(a), flushed(b)) if is_float(a) and is_float(b) else NotImplemented


@kernel("gt")
def greater(stored, a, b):
    return flushed(a) > flushed(b) if is_float(a) and is_float(b) else NotImplemented


@kernel("nn.functional.leaky_relu")
def leaky_relu(stored, x, negative_slope=0.01):
    return flushed(F.leaky_relu(flushed(x), negative_slope))


# Division by a reciprocal


def quotient(a, b):
    """Both sides are first scaled by a power of two if the reciprocal would leave the normal range."""
    scale = torch.where(b.abs() > 2.0**126, 0.25, torch.where(b.abs() < SMALLEST_NORMAL, 2.0**24, 1.0))
    return (a * scale) * (b * scale).reciprocal()


@kernel("div")
def divide(stored, a, b, rounding_mode=None):
    if rounding_mode or not is_float(a) or (torch.is_tensor(b) and not is_float(b)):
        return NotImplemented
    operands = torch.broadcast_tensors(a, torch.as_tensor(b, dtype=torch.float32))
    return Paired.apply(quotient, lambda g, y, a, b: (quotient(g, b), -g * quotient(y, b)), *operands)


# Atomic additions, which land in no particular order


def arrival_order(count):
    return torch.randperm(count, generator=torch.Generator().manual_seed(count))


@kernel("scatter_add")
def scatter_add(stored, x, dim, index, source):
    order = arrival_order(index.shape[dim])
    return x.scatter_add(dim, index.index_select(dim, order), source.index_select(dim, order))


@kernel("nn.functional.embedding")
def embedding(stored, index, weight, max_norm=None, **options):
    """The additions are those of the backward pass."""
    if max_norm is not None:
        return NotImplemented
    order = arrival_order(index.numel())
    return F.embedding(index.flatten()[order], weight, **options)[order.argsort()].unflatten(0, index.shape)
