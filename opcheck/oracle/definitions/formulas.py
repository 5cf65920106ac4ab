"""Definitions of the elementwise operators in mpmath, written from the mathematics and not from torch.

Each has its operator's signature and takes finite real numbers. Outside its domain it may raise or
return a complex number. Derivatives are taken from these same definitions, in `evaluate`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mpmath import mp

Number = Any


def _saturating(function: Callable[[Number], Number]) -> Callable[[Number], Number]:
    """Beyond 10,000 an exponential is 0 or infinite in every dtype, and takes mpmath up to a second."""
    return lambda x: function(_clamp(x, -10_000, 10_000))


_exp, _expm1 = _saturating(mp.exp), _saturating(mp.expm1)


def _pow(x: Number, exponent: Number) -> Number:
    """mpmath squares once for each bit of a whole exponent, and 1e300 is whole."""
    if not x or abs(exponent) < 2**16 or (x < 0 and not mp.isint(exponent)):
        return mp.power(x, exponent)
    return _exp(exponent * mp.log(abs(x))) * (-1 if x < 0 and exponent % 2 else 1)


def _sigmoid(x: Number) -> Number:
    return 1 / (1 + _exp(-x))


def _log1pexp(x: Number) -> Number:
    return max(x, 0) + mp.log1p(_exp(-abs(x)))


def _clamp(x: Number, min: Number = None, max: Number = None) -> Number:
    x = x if min is None or x > min else min
    return x if max is None or x < max else max


def _trunc(x: Number) -> Number:
    return mp.floor(x) if x > 0 else mp.ceil(x)


def _xlogy(x: Number, other: Number) -> Number:
    return x * mp.log(other)


def _elu(x: Number, alpha: Number = 1, inplace: bool = False) -> Number:
    return x if x > 0 else alpha * _expm1(x)


def _gelu(x: Number, approximate: str = "none") -> Number:
    if approximate == "tanh":
        return x * _sigmoid(2 * mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3))
    return x * mp.erfc(-x / mp.sqrt(2)) / 2


def _div(x: Number, other: Number, rounding_mode: str | None = None) -> Number:
    return {None: mp.mpf, "floor": mp.floor, "trunc": _trunc}[rounding_mode](x / other)


def _logit(x: Number, eps: Number = None) -> Number:
    x = x if eps is None else _clamp(x, eps, 1 - eps)
    return mp.log(x / (1 - x))


def _smooth_l1(x: Number, target: Number, beta: Number = 1) -> Number:
    gap = abs(x - target)
    return gap * gap / (2 * beta) if gap < beta else gap - beta / 2


def _bce(x: Number, target: Number, weight: Number = None) -> Number:
    # torch documents that it clamps each logarithm at -100.
    loss = -target * max(mp.log(x), -100) - (1 - target) * max(mp.log1p(-x), -100)
    return loss if weight is None else weight * loss


def _bce_with_logits(x: Number, target: Number, weight: Number = None, pos_weight: Number = None) -> Number:
    loss = (1 if pos_weight is None else pos_weight) * target * _log1pexp(-x) + (1 - target) * _log1pexp(x)
    return loss if weight is None else weight * loss


def _kl_div(x: Number, target: Number, log_target: bool = False) -> Number:
    return _exp(target) * (target - x) if log_target else target * (mp.log(target) - x)


def _weighted(loss: Callable[..., Number]) -> Callable[..., Number]:
    return lambda *args, weight=None, **kwargs: loss(*args, **kwargs) * (1 if weight is None else weight)


_SELU_ALPHA, _SELU_SCALE = "1.6732632423543772848170429916717", "1.0507009873554804934193349852946"
_SAME_NAME = "sqrt log log10 log1p sin cos tan asin acos atan tanh asinh acosh atanh"

FORMULAS: dict[str, Callable[..., Number]] = {
    **{name: getattr(mp, name) for name in _SAME_NAME.split()},
    **{name: getattr(mp, name) for name in ("erf", "erfc", "erfinv", "digamma", "floor", "ceil", "sign")},
    **{name: _saturating(getattr(mp, name)) for name in ("exp", "expm1", "sinh", "cosh")},
    # Unary.
    "abs": abs,
    "neg": lambda x: -x,
    "square": lambda x: x * x,
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "reciprocal": lambda x: 1 / x,
    "exp2": lambda x: _exp(x * mp.ln2),
    "log2": lambda x: mp.log(x) / mp.ln2,
    "logit": _logit,
    "sinc": mp.sincpi,
    "lgamma": lambda x: mp.loggamma(x).real,
    "trunc": _trunc,
    "round": lambda x, decimals=0: mp.nint(x * mp.mpf(10) ** decimals) / mp.mpf(10) ** decimals,
    "frac": lambda x: x - _trunc(x),
    # Binary and ternary.
    "add": lambda x, other, alpha=1: x + alpha * other,
    "sub": lambda x, other, alpha=1: x - alpha * other,
    "rsub": lambda x, other, alpha=1: other - alpha * x,
    "mul": lambda x, other: x * other,
    "div": _div,
    "floor_divide": lambda x, other: mp.floor(x / other),
    "remainder": lambda x, other: x - other * mp.floor(x / other),
    "fmod": lambda x, other: x - other * _trunc(x / other),
    "pow": _pow,
    "atan2": mp.atan2,
    "hypot": mp.hypot,
    "maximum": max,
    "minimum": min,
    "fmax": max,
    "fmin": min,
    "xlogy": _xlogy,
    "logaddexp": lambda x, other: max(x, other) + mp.log1p(_exp(-abs(x - other))),
    "logaddexp2": lambda x, other: max(x, other) + mp.log1p(_exp(-abs(x - other) * mp.ln2)) / mp.ln2,
    "clamp": _clamp,
    "clamp_max": min,
    "clamp_min": max,
    "lerp": lambda x, end, weight: x + weight * (end - x),
    "addcmul": lambda x, tensor1, tensor2, value=1: x + value * tensor1 * tensor2,
    "addcdiv": lambda x, tensor1, tensor2, value=1: x + value * tensor1 / tensor2,
    # Activations.
    "sigmoid": _sigmoid,
    "relu": lambda x: max(x, 0),
    "relu6": lambda x: _clamp(x, 0, 6),
    "leaky_relu": lambda x, negative_slope=0.01: x if x > 0 else negative_slope * x,
    "prelu": lambda x, weight: x if x > 0 else weight * x,
    "rrelu": lambda x, lower=1 / 8, upper=1 / 3, training=False: x if x > 0 else (lower + upper) / 2 * x,
    "elu": _elu,
    "selu": lambda x: mp.mpf(_SELU_SCALE) * _elu(x, mp.mpf(_SELU_ALPHA)),
    "celu": lambda x, alpha=1: x if x > 0 else alpha * _expm1(x / alpha),
    "gelu": _gelu,
    "fast_gelu": lambda x: x * _sigmoid(mp.mpf("1.702") * x),
    "silu": lambda x: x * _sigmoid(x),
    "mish": lambda x: x * mp.tanh(_log1pexp(x)),
    "softplus": lambda x, beta=1, threshold=20: x if x * beta > threshold else _log1pexp(beta * x) / beta,
    "softsign": lambda x: x / (1 + abs(x)),
    "softshrink": lambda x, lambd=0.5: x - _clamp(x, -lambd, lambd),
    "hardshrink": lambda x, lambd=0.5: x if abs(x) > lambd else 0,
    "tanhshrink": lambda x: x - mp.tanh(x),
    "hardtanh": lambda x, min_val=-1, max_val=1: _clamp(x, min_val, max_val),
    "hardsigmoid": lambda x: _clamp(x + 3, 0, 6) / mp.mpf(6),
    "hardswish": lambda x: x * _clamp(x + 3, 0, 6) / 6,
    "logsigmoid": lambda x: -_log1pexp(-x),
    "threshold": lambda x, threshold, value: x if x > threshold else value,
    # Losses, before their reduction.
    "soft_margin_loss": lambda x, target: _log1pexp(-x * target),
    "mse_loss": _weighted(lambda x, target: (x - target) ** 2),
    "l1_loss": _weighted(lambda x, target: abs(x - target)),
    "smooth_l1_loss": _smooth_l1,
    "huber_loss": _weighted(lambda x, target, delta=1: delta * _smooth_l1(x, target, delta)),
    "binary_cross_entropy": _bce,
    "binary_cross_entropy_with_logits": _bce_with_logits,
    "kl_div": _kl_div,
    "margin_ranking_loss": lambda x, input2, target, margin=0: max(margin - target * (x - input2), 0),
}


def _limits(below: float, above: float) -> Callable[..., float]:
    return lambda x, **_: below if x == -math.inf else above if x == math.inf else math.nan


def _c_pow(x: float, exponent: float) -> float:
    if x == 0 and exponent < 0:
        return math.copysign(math.inf, x) if exponent % 2 == 1 else math.inf
    return math.pow(x, exponent)


#: Values at infinite inputs and at -0.0, in Python floats, where torch's formulas miss the limit.
#: NaN means no opinion.
AT_THE_EDGES: dict[str, Callable[..., float]] = {
    **dict.fromkeys(("silu", "gelu", "fast_gelu", "mish", "hardswish"), _limits(0.0, math.inf)),
    "softsign": _limits(-1.0, 1.0),
    "sinc": _limits(0.0, 0.0),
    "pow": _c_pow,
}

_NAMES = {name.replace("_", ""): name for name in FORMULAS}


def formula_name(operator: str) -> str | None:
    """Finds `leaky_relu` from `nn.LeakyReLU`, `F.leaky_relu_` or `torch.ops.aten.leaky_relu.default`."""
    parts = operator.split(".")
    last = parts[3] if operator.startswith("torch.ops.") and len(parts) > 3 else parts[-1]
    return _NAMES.get(last.removeprefix("npu_").replace("_", "").lower())
