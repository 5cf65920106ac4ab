"""The catalog's operators as JAX computes them on the CPU, with gradients from `jax.vjp`.

    pip install ".[benchmarks]"
    opcheck run --backend benchmarks/detection/jax_kernels.py

The numerics are JAX's and XLA's, so a finding here may be true or false. The adapter adds only torch's
conventions: its type promotion, the dtype and shape of each result, and `inplace`.

Where JAX has the operator, 16-bit tensors and Python scalars go to it as they are, under `jax.jit`, which is
what its users get. Where it has none and the operator is put together here, as the losses and normalisations
are, the steps run in at least float32 and the result is rounded once. An option with no counterpart in JAX
is `unsupported`.

Compiled programs are kept in $JAX_COMPILATION_CACHE_DIR, by default ~/.cache/opcheck/jax.
"""

import inspect
import itertools
import math
import operator
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import lax, nn, tree
from jax.scipy import special

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
if not jax.config.jax_compilation_cache_dir:
    jax.config.update("jax_compilation_cache_dir", str(Path.home() / ".cache" / "opcheck" / "jax"))

#: Each loaded program holds memory mappings, of which a process may have only so many.
MOST_PROGRAMS = 400
PROGRAMS = {}


# The adapter


def jax_dtype(dtype):
    return jnp.dtype(str(dtype).removeprefix("torch."))


def to_numpy(tensor):
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().copy().view(jnp.bfloat16)
    return tensor.numpy().copy()


def to_torch(array):
    if array.dtype == jnp.bfloat16:
        return torch.tensor(np.array(array).view(np.int16)).view(torch.bfloat16)
    return torch.tensor(np.array(array))


def inexact(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


class Program:
    """One signature of one operator, compiled as (inputs, cotangents) -> (outputs, gradients).

    Both passes call the same program, since compiling costs far more than running.
    """

    def __init__(self, function, promotion, args, kwargs, results):
        leaves, structure = tree.flatten((args, kwargs))
        slots = [i for i, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
        self.results = results
        self.wanted = [
            n for n, i in enumerate(slots) if leaves[i].requires_grad and any(map(inexact, results))
        ]
        dtypes = [promotion(leaves[i].dtype, args, results[0].dtype) for i in slots]
        constants = [None if torch.is_tensor(leaf) else leaf for leaf in leaves]

        def forward(inputs, varied):
            inputs = dict(enumerate(inputs)) | dict(zip(self.wanted, varied, strict=True))
            filled = list(constants)
            for n, i in enumerate(slots):
                filled[i] = inputs[n].astype(jax_dtype(dtypes[n]))
            args, kwargs = tree.unflatten(structure, filled)
            outputs = [
                y.astype(jax_dtype(like.dtype)).reshape(like.shape)
                for y, like in zip(tree.leaves(function(*args, **kwargs)), results, strict=True)
            ]
            return list(itertools.compress(outputs, map(inexact, results))), outputs

        def both(inputs, cotangents):
            varied = [inputs[n] for n in self.wanted]
            if not varied:
                return forward(inputs, varied)[1], []
            _, pullback, outputs = jax.vjp(partial(forward, inputs), varied, has_aux=True)
            # A complex gradient in torch is the conjugate of JAX's.
            (gradients,) = pullback([jnp.conj(cotangent) for cotangent in cotangents])
            return outputs, [jnp.conj(gradient) for gradient in gradients]

        self.run = jax.jit(both)


class InJax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, program, *tensors):
        ctx.program, ctx.inputs = program, [to_numpy(tensor) for tensor in tensors]
        zeros = [np.zeros(y.shape, jax_dtype(y.dtype)) for y in program.results if inexact(y)]
        return tuple(map(to_torch, program.run(ctx.inputs, zeros)[0]))

    @staticmethod
    def backward(ctx, *cotangents):
        program = ctx.program
        cotangents = itertools.compress(cotangents, map(inexact, program.results))
        _, gradients = program.run(ctx.inputs, [to_numpy(cotangent) for cotangent in cotangents])
        found = dict(zip(program.wanted, map(to_torch, gradients), strict=True))
        return None, *(found.get(n) for n in range(len(ctx.inputs)))


def adapt(name, function, promotion):
    """`function`, which takes torch's arguments with arrays for tensors, as a kernel."""
    op = operator.attrgetter(name.removeprefix("torch."))(torch)

    def kernel(*args, inplace=False, **kwargs):
        tensors = [leaf for leaf in tree.leaves((args, kwargs)) if torch.is_tensor(leaf)]
        key = name, repr(tree.map(signature, (args, kwargs)))
        if key not in PROGRAMS:
            if len(PROGRAMS) >= MOST_PROGRAMS:
                PROGRAMS.clear()
                jax.clear_caches()
            # These two are settled by the dtype and shape of the result.
            options = {
                option: value for option, value in kwargs.items() if option not in ("dtype", "keepdim")
            }
            try:
                inspect.signature(function).bind(*args, **options)
            except TypeError as error:
                raise NotImplementedError(f"JAX has no counterpart: {error}") from None
            meta_args, meta_kwargs = tree.map(on_meta, (args, kwargs))
            try:
                results = op(*meta_args, **meta_kwargs)
            except RuntimeError as error:
                raise NotImplementedError(f"jit needs the result's shape in advance: {error}") from None
            results = [results] if torch.is_tensor(results) else list(results)
            PROGRAMS[key] = Program(function, promotion, args, options, results)
        outputs = InJax.apply(PROGRAMS[key], *tensors)
        if inplace:
            return args[0].copy_(outputs[0])
        return outputs[0] if len(outputs) == 1 else outputs

    return kernel


def signature(leaf):
    return (leaf.shape, leaf.dtype, leaf.requires_grad) if torch.is_tensor(leaf) else leaf


def on_meta(leaf):
    return torch.empty(leaf.shape, dtype=leaf.dtype, device="meta") if torch.is_tensor(leaf) else leaf


# Promotions: the dtype in which a tensor of `dtype` reaches JAX


def as_given(dtype, args, result):
    return dtype


def as_result(dtype, args, result):
    return dtype if dtype.is_complex and not result.is_complex else result


def as_common(dtype, args, result):
    return torch.result_type(*args[:2])


def widened(dtype, args, result):
    return torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else dtype


# torch's arguments in JAX's terms


def need(condition, what):
    if not condition:
        raise NotImplementedError(f"JAX has no counterpart of {what}")


def wide(x):
    return x.astype(jnp.float32) if getattr(x, "dtype", None) in (jnp.float16, jnp.bfloat16) else x


def each(value, rank):
    return (value,) * rank if isinstance(value, int) else tuple(value) * (rank // len(value))


def unary(function):
    return lambda x: function(x)


def binary(function):
    return lambda a, b: function(a, b)


def along(function, default=None):
    """For functions of an axis. In torch a scalar has a dimension 0."""
    return lambda x, dim=default: function(jnp.atleast_1d(x), axis=dim)


def over_rows(function):
    def rows(x, dim=None):
        dim = dim if dim is not None else 0 if x.ndim in (0, 1, 3) else 1
        return function(jnp.atleast_1d(x), axis=dim)

    return rows


def scaled(function):
    return lambda a, b, alpha=1: function(a, b) if alpha == 1 else function(wide(a), alpha * wide(b))


def divide(a, b, rounding_mode=None):
    need(rounding_mode != "trunc", "truncating division")
    return jnp.floor_divide(a, b) if rounding_mode else jnp.true_divide(a, b)


def extreme(value, index, pairwise):
    def find(x, dim=None):
        if isinstance(dim, jax.Array):
            return pairwise(x, dim)
        x = jnp.atleast_1d(x)
        if dim is None:
            return value(x)
        position = index(x, axis=dim, keepdims=True)
        return jnp.take_along_axis(x, position, dim), position

    return find


def spread(function):
    def moment(x, dim=None, unbiased=True, correction=None):
        return function(
            jnp.atleast_1d(x), axis=dim, correction=int(unbiased) if correction is None else correction
        )

    return moment


def vector_norm(x, ord=2, dim=None):
    return jnp.linalg.vector_norm(jnp.atleast_1d(x), ord=ord, axis=dim)


def argsort(x, dim=-1, descending=False, stable=False):
    return jnp.argsort(jnp.atleast_1d(x), axis=dim, descending=descending, stable=stable)


def sort(x, dim=-1, descending=False, stable=False):
    order = argsort(x, dim, descending, stable)
    return jnp.take_along_axis(jnp.atleast_1d(x), order, dim), order


def topk(x, k, dim=-1, largest=True, sorted=True):
    need(largest, "the smallest k")
    return [jnp.moveaxis(y, -1, dim) for y in lax.top_k(jnp.moveaxis(jnp.atleast_1d(x), dim, -1), k)]


def searchsorted(sequence, values, right=False, side=None, out_int32=False):
    need(sequence.ndim == 1, "a batch of sequences")
    return jnp.searchsorted(sequence, values, side=side or ("right" if right else "left"))


def addmm(bias, a, b, beta=1, alpha=1):
    product = alpha * jnp.matmul(a, b)
    return product + beta * bias if beta else product


def linear(x, weight, bias=None):
    return x @ weight.T if bias is None else wide(x) @ wide(weight).T + wide(bias)


def solve(a, b, left=True):
    need(left, "solving from the right")
    vector = b.ndim == 1 or b.shape == a.shape[:-1]
    return jnp.linalg.solve(a, b[..., None] if vector else b)


def cholesky(a, upper=False):
    return jnp.linalg.cholesky(a, upper=upper)


def fourier(function):
    return lambda x, n=None, dim=-1, norm=None: function(
        x.astype(jnp.result_type(x, np.float32)), n, dim, norm
    )


def convolve(x, weight, bias, stride, padding, spacing, dilation, groups):
    rank = weight.ndim - 2
    x = x[None] if x.ndim == rank + 1 else x
    if bias is not None:
        x, weight = wide(x), wide(weight)
    steps = each(stride, rank), padding, each(spacing, rank), each(dilation, rank)
    y = lax.conv_general_dilated(x, weight, *steps, feature_group_count=groups)
    return y if bias is None else y + wide(bias).reshape(-1, *(1,) * rank)


def conv(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    padding = (
        padding.upper() if isinstance(padding, str) else [(p, p) for p in each(padding, weight.ndim - 2)]
    )
    return convolve(x, weight, bias, stride, padding, 1, dilation, groups)


def conv_transpose2d(x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    sizes = weight.shape[2:]
    axes = zip(sizes, each(dilation, 2), each(padding, 2), each(output_padding, 2), strict=True)
    edges = [(d * (k - 1) - p, d * (k - 1) - p + extra) for k, d, p, extra in axes]
    weight = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    weight = jnp.flip(weight.reshape(-1, *weight.shape[2:]), (2, 3))
    return convolve(x, weight, bias, 1, edges, stride, dilation, groups)


def windows(x, start, combine, rank, size, stride, padding, dilation=1):
    lead = (1,) * (x.ndim - rank)
    edges = [(0, 0)] * len(lead) + [(p, p) for p in each(padding, rank)]
    size, stride, dilation = (lead + each(value, rank) for value in (size, stride or size, dilation))
    return lax.reduce_window(x, np.array(start, x.dtype), combine, size, stride, edges, None, dilation)


def max_pool(rank):
    def pool(x, size, stride=None, padding=0, dilation=1):
        lowest = -np.inf if jnp.issubdtype(x.dtype, jnp.floating) else jnp.iinfo(x.dtype).min
        return windows(x, lowest, lax.max, rank, size, stride, padding, dilation)

    return pool


def avg_pool(rank):
    def pool(x, size, stride=None, padding=0, count_include_pad=True, divisor_override=None):
        total = windows(x, 0, lax.add, rank, size, stride, padding)
        if divisor_override or count_include_pad:
            return total / (divisor_override or math.prod(each(size, rank)))
        return total / windows(jnp.ones(x.shape[-rank:], x.dtype), 0, lax.add, rank, size, stride, padding)

    return pool


def interpolate(x, size, mode="nearest", antialias=False):
    methods = {"nearest-exact": "nearest", "linear": "linear", "bilinear": "linear", "trilinear": "linear"}
    need(mode in methods or (mode == "bicubic" and antialias), f"torch's {mode} resampling")
    return jax.image.resize(x, x.shape[:2] + each(size, x.ndim - 2), methods.get(mode, "cubic"), antialias)


def standardize(x, axes, eps):
    """`nn.standardize`, given the two-pass variance: its own is the mean square less the squared mean."""
    return nn.standardize(x, axes, variance=jnp.var(x, axes, keepdims=True), epsilon=eps)


def affine(y, weight, bias, trailing=0):
    if weight is not None:
        y = y * weight.reshape(weight.shape + (1,) * trailing)
    return y if bias is None else y + bias.reshape(bias.shape + (1,) * trailing)


def layer_norm(x, shape, weight=None, bias=None, eps=1e-5):
    return affine(standardize(x, tuple(range(-len(shape), 0)), eps), weight, bias)


def rms_norm(x, shape, weight=None, eps=None):
    square = jnp.mean(jnp.square(x), tuple(range(-len(shape), 0)), keepdims=True)
    return affine(
        x * lax.rsqrt(square + (float(jnp.finfo(x.dtype).eps) if eps is None else eps)), weight, None
    )


def group_norm(x, groups, weight=None, bias=None, eps=1e-5):
    grouped = x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    return affine(standardize(grouped, -1, eps).reshape(x.shape), weight, bias, x.ndim - 2)


def instance_norm(x, weight=None, bias=None, eps=1e-5, momentum=0.1):
    return group_norm(x, x.shape[1], weight, bias, eps)


def batch_norm(x, mean, variance, weight=None, bias=None, training=False, momentum=0.1, eps=1e-5):
    need(not training or mean is None, "running statistics that are updated in place")
    if training:
        y = standardize(x, (0, *range(2, x.ndim)), eps)
    else:
        mean, variance = (t.reshape(-1, *(1,) * (x.ndim - 2)) for t in (mean, variance))
        y = nn.standardize(x, mean=mean, variance=variance, epsilon=eps)
    return affine(y, weight, bias, x.ndim - 2)


def normalize(x, p=2, dim=1, eps=1e-12):
    return x / jnp.maximum(jnp.linalg.vector_norm(x, ord=p, axis=dim, keepdims=True), eps)


def cosine_similarity(a, b, dim=1, eps=1e-8):
    a, b = jnp.broadcast_arrays(a, b)
    return jnp.sum(normalize(a, 2, dim, eps) * normalize(b, 2, dim, eps), dim)


def attention(q, k, v, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, enable_gqa=False):
    need(not dropout_p, "dropout")
    need(k.shape == v.shape, "values of another width than the keys")
    # XLA's CPU backend lacks the float16 product that JAX's attention asks for.
    q, k, v = ((wide(t) if t.dtype == jnp.float16 else t).swapaxes(-2, -3) for t in (q, k, v))
    masks = {} if attn_mask is None else {"mask" if attn_mask.dtype == bool else "bias": attn_mask}
    return nn.dot_product_attention(q, k, v, scale=scale, is_causal=is_causal, **masks).swapaxes(-2, -3)


def loss(elements):
    """Adds `reduction` and `weight` to a loss of single elements."""

    def reduced(*args, reduction="mean", weight=None, **options):
        y = elements(*args, **options)
        y = y if weight is None else y * weight
        return {"none": y, "sum": jnp.sum(y), "mean": jnp.mean(y), "batchmean": jnp.sum(y)}[reduction] / (
            len(args[0]) if reduction == "batchmean" and args[0].ndim else 1
        )

    return reduced


def unweighted(elements):
    """torch divides the weighted mean of these losses by the sum of the weights."""
    return lambda x, target, reduction="mean": loss(elements)(x, target, reduction=reduction)


def huber(x, target, delta=1.0):
    distance = jnp.abs(x - target)
    near = jnp.where(distance < delta, x - target, 0)
    return jnp.where(distance < delta, near * near / 2, delta * (distance - delta / 2))


def smooth_l1(x, target, beta=1.0):
    return huber(x, target, beta) / beta if beta else jnp.abs(x - target)


def bce_with_logits(x, target, pos_weight=1):
    return -pos_weight * target * nn.log_sigmoid(x) - (1 - target) * nn.log_sigmoid(-x)


def kl_div(x, target, log_target=False):
    return jnp.exp(target) * (target - x) if log_target else special.xlogy(target, target) - target * x


def nll_loss(x, target, weight=None, ignore_index=-100, reduction="mean"):
    axis, kept = min(1, x.ndim - 1), target != ignore_index
    target = jnp.where(kept, target, 0)
    weights = jnp.where(kept, 1 if weight is None else weight[target], 0).astype(x.dtype)
    picked = jnp.take_along_axis(x, jnp.expand_dims(target, axis), axis).squeeze(axis)
    y = jnp.where(kept, -picked, 0) * weights
    return {"none": y, "sum": jnp.sum(y), "mean": jnp.sum(y) / jnp.sum(weights)}[reduction]


def cross_entropy(x, target, weight=None, ignore_index=-100, reduction="mean"):
    logs = nn.log_softmax(x, min(1, x.ndim - 1))
    if target.shape != x.shape:
        return nll_loss(logs, target, weight, ignore_index, reduction)
    return loss(lambda: -jnp.sum(affine(logs * target, weight, None, x.ndim - 2), 1))(reduction=reduction)


def places(index, dim):
    """The coordinates that torch's gather and scatter mean by `index`."""
    index = jnp.atleast_1d(index)
    grid = list(jnp.indices(index.shape, sparse=True))
    grid[dim] = index
    return tuple(grid)


def scatter(method):
    def update(x, dim, index, source):
        if isinstance(source, jax.Array):
            source = source[tuple(map(slice, index.shape))]
        return getattr(jnp.atleast_1d(x).at[places(index, dim)], method)(source)

    return update


def scatter_reduce(x, dim, index, source, reduce):
    need(reduce in ("sum", "amax", "amin"), f"a differentiable scattered {reduce}")
    return scatter({"sum": "add", "amax": "max", "amin": "min"}[reduce])(x, dim, index, source)


def index_add(x, dim, index, source, alpha=1):
    return x.at[(slice(None),) * (dim % x.ndim) + (index,)].add(source if alpha == 1 else alpha * source)


def index_put(x, indices, values, accumulate=False):
    need(all(index.dtype != bool for index in indices), "a mask as an index, under jit")
    return x.at[tuple(indices)].add(values) if accumulate else x.at[tuple(indices)].set(values)


def pad(x, widths, mode="constant", value=None):
    edges = [(0, 0)] * (x.ndim - len(widths) // 2) + list(zip(widths[::2], widths[1::2], strict=True))[::-1]
    if mode == "constant":
        return lax.pad(x, jnp.asarray(value or 0).astype(x.dtype), [(*edge, 0) for edge in edges])
    need(min(widths) >= 0, "negative padding")
    return jnp.pad(x, edges, {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}[mode])


def repeat_interleave(x, repeats, dim=None, output_size=None):
    return jnp.repeat(x, repeats, dim, total_repeat_length=output_size)


def where(mask, a, b):
    """The mask was promoted along with the values."""
    return jnp.where(mask != 0, a, b)


def same_name(module, names, wrap):
    return {name: wrap(getattr(module, name)) for name in names.split()}


def functional(table):
    return {f"nn.functional.{name}": function for name, function in table.items()}


OPERATORS = {
    as_result: {
        **same_name(jnp, "abs square reciprocal sqrt floor ceil trunc exp exp2 expm1 bitwise_not", unary),
        **same_name(jnp, "log log2 log10 log1p sin cos tan asin acos atan sinc", unary),
        **same_name(jnp, "sinh cosh tanh asinh acosh atanh", unary),
        **same_name(special, "erf erfc erfinv digamma logit", unary),
        **same_name(jnp, "floor_divide remainder fmod pow atan2 hypot logaddexp copysign", binary),
        **same_name(jnp, "maximum minimum fmax fmin bitwise_and bitwise_or bitwise_xor", binary),
        **same_name(jnp, "bitwise_left_shift bitwise_right_shift matmul dot outer", binary),
        **same_name(jnp, "sum nansum mean prod amax amin cumsum cumprod", along),
        **dict.fromkeys(("mm", "bmm", "mv"), binary(jnp.matmul)),
        "neg": unary(jnp.negative),
        "sign": lambda x: x if x.dtype == bool else jnp.sign(x),
        "rsqrt": unary(lax.rsqrt),
        "sigmoid": unary(nn.sigmoid),
        "lgamma": unary(special.gammaln),
        "round": lambda x, decimals=0: jnp.round(x, decimals),
        "nan_to_num": lambda x, nan=0.0, posinf=None, neginf=None: jnp.nan_to_num(
            x, True, nan, posinf, neginf
        ),
        "add": scaled(jnp.add),
        "sub": scaled(jnp.subtract),
        "mul": binary(jnp.multiply),
        "div": divide,
        "xlogy": lambda a, b: special.xlogy(*(float(v) if isinstance(v, int) else v for v in (a, b))),
        "clamp": lambda x, min=None, max=None: jnp.clip(x, min, max),
        "where": where,
        "masked_fill": lambda x, mask, value: where(mask, jnp.asarray(value).astype(x.dtype), x),
        "max": extreme(jnp.max, jnp.argmax, jnp.maximum),
        "min": extreme(jnp.min, jnp.argmin, jnp.minimum),
        "var": spread(jnp.var),
        "std": spread(jnp.std),
        "logsumexp": along(nn.logsumexp),
        "logcumsumexp": along(lambda x, axis: lax.cumlogsumexp(x, axis % x.ndim)),
        "linalg.vector_norm": vector_norm,
        "einsum": lambda equation, *operands: jnp.einsum(equation, *operands),
        "cat": lambda xs, dim=0: jnp.concatenate([x for x in xs if x.shape != (0,)] or xs, dim),
        "stack": lambda xs, dim=0: jnp.stack(xs, dim),
        **functional(
            {
                **same_name(nn, "relu relu6 selu silu mish", unary),
                "softsign": unary(nn.soft_sign),
                "softplus": unary(nn.softplus),
                "logsigmoid": unary(nn.log_sigmoid),
                "hardsigmoid": unary(nn.hard_sigmoid),
                "hardswish": unary(nn.hard_swish),
                "hardtanh": unary(nn.hard_tanh),
                "leaky_relu": lambda x, negative_slope=0.01: nn.leaky_relu(x, negative_slope),
                "elu": lambda x, alpha=1.0: nn.elu(x, alpha),
                "celu": lambda x, alpha=1.0: nn.celu(x, alpha),
                "gelu": lambda x, approximate="none": nn.gelu(x, approximate == "tanh"),
                "glu": along(nn.glu, -1),
                "softmax": over_rows(nn.softmax),
                "softmin": over_rows(lambda x, axis: nn.softmax(-x, axis)),
                "log_softmax": over_rows(nn.log_softmax),
                "linear": linear,
                **dict.fromkeys(("conv1d", "conv2d", "conv3d"), conv),
                "conv_transpose2d": conv_transpose2d,
                **{f"max_pool{rank}d": max_pool(rank) for rank in (1, 2, 3)},
                "interpolate": interpolate,
                "pad": pad,
            }
        ),
    },
    as_common: {
        "eq": binary(jnp.equal),
        "ne": binary(jnp.not_equal),
        "lt": binary(jnp.less),
        "le": binary(jnp.less_equal),
        "gt": binary(jnp.greater),
        "ge": binary(jnp.greater_equal),
    },
    as_given: {
        **same_name(jnp, "isnan isinf isfinite signbit logical_not", unary),
        **same_name(jnp, "logical_and logical_or logical_xor tile", binary),
        **same_name(jnp, "argmax argmin all any count_nonzero", along),
        "sort": sort,
        "argsort": argsort,
        "topk": topk,
        "searchsorted": searchsorted,
        "gather": lambda x, dim, index: jnp.atleast_1d(x)[places(index, dim)],
        "take_along_dim": lambda x, index, dim=None: jnp.take_along_axis(x, index, dim),
        "index_select": lambda x, dim, index: jnp.take(x, index, dim),
        "scatter": scatter("set"),
        "scatter_add": scatter("add"),
        "scatter_reduce": scatter_reduce,
        "index_add": index_add,
        "index_put": index_put,
        "flip": lambda x, dims: jnp.flip(jnp.atleast_1d(x), dims),
        "roll": lambda x, shifts, dims=None: jnp.roll(x, shifts, dims),
        "repeat_interleave": repeat_interleave,
        "tril": lambda x, diagonal=0: jnp.tril(x, diagonal),
        "triu": lambda x, diagonal=0: jnp.triu(x, diagonal),
        "linalg.inv": unary(jnp.linalg.inv),
        "linalg.det": unary(jnp.linalg.det),
        "linalg.svdvals": unary(jnp.linalg.svdvals),
        "linalg.solve": solve,
        "linalg.cholesky": cholesky,
        "fft.fft": fourier(jnp.fft.fft),
        "fft.rfft": fourier(jnp.fft.rfft),
        "nn.functional.embedding": lambda index, weight: jnp.take(weight, index, 0),
        "nn.functional.scaled_dot_product_attention": attention,
    },
    widened: {
        "addmm": addmm,
        "baddbmm": addmm,
        "addcmul": lambda x, a, b, value=1: x + value * a * b,
        "addcdiv": lambda x, a, b, value=1: x + value * a / b,
        **functional(
            {
                **{f"avg_pool{rank}d": avg_pool(rank) for rank in (1, 2, 3)},
                **{f.__name__: f for f in (layer_norm, rms_norm, group_norm, instance_norm, batch_norm)},
                **{f.__name__: f for f in (normalize, cosine_similarity, nll_loss, cross_entropy)},
                "mse_loss": unweighted(lambda x, target: jnp.square(x - target)),
                "l1_loss": unweighted(lambda x, target: jnp.abs(x - target)),
                "huber_loss": loss(huber),
                "smooth_l1_loss": loss(smooth_l1),
                "soft_margin_loss": loss(lambda x, target: nn.softplus(-target * x)),
                "binary_cross_entropy_with_logits": loss(bce_with_logits),
                "kl_div": loss(kl_div),
                "margin_ranking_loss": loss(
                    lambda a, b, sign, margin=0: jnp.maximum(margin - sign * (a - b), 0)
                ),
            }
        ),
    },
}

KERNELS = {
    f"torch.{name}": adapt(f"torch.{name}", function, promotion)
    for promotion, table in OPERATORS.items()
    for name, function in table.items()
}
