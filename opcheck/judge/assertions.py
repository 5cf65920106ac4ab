"""The verdicts of the two comparisons that people use today, for `--tolerance torch` and `torch_npu`.

Each is held against what its users compare with: torch on the CPU at the case's dtype for
`assert_close`, and in float32, cast back, for `assertRtolEqual`.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from opcheck.core.formats import is_narrow
from opcheck.errors import CannotJudge, describe
from opcheck.judge.figures import figure, worst_at
from opcheck.oracle.arrays import Array, distance, equal, flat, magnitude, ulp
from opcheck.oracle.evaluate import Slots, evaluate
from opcheck.oracle.oracle import Oracle
from opcheck.oracle.precision import HALVES, inexact, name_of, overrides, standard
from opcheck.oracle.torch_cpu import in_float32
from opcheck.report.model import Check

_CHUNK = 1 << 18


def compare(oracle: Oracle, got: Slots) -> dict[str, Check]:
    reference, rule = oracle.reference, oracle.settings.rule
    tensors = in_float32(reference.tensors) if rule == "torch_npu" else [t.clone() for t in reference.tensors]
    try:
        usual = evaluate(reference.case, tensors, reference.cotangents, reference.updated)
    except Exception as error:
        raise CannotJudge(
            f"torch CPU, which --tolerance {rule} compares with, raised {describe(error)}"
        ) from error
    return {name: _compare(oracle, name, t, usual[name].to(t.dtype)) for name, t in got.items()}


def _compare(oracle: Oracle, name: str, got: Tensor, expected: Tensor) -> Check:
    settings, dtype, total = oracle.settings, expected.dtype, expected.numel()
    rtol, atol = overrides(dtype, settings, oracle.case.tolerance)
    check = Check(name, "pass", 0.0, 0.0, total=total)
    if settings.rule == "torch_npu" and (dtype.is_complex or (not got.dim() and bool(got.isnan()))):
        reason = "assertRtolEqual fails every complex tensor, and a NaN of rank 0"
        return Check(name, "mismatch", cause="value", reason=reason)
    if is_narrow(dtype):
        raise CannotJudge(f"--tolerance {settings.rule} has no rule for {name_of(dtype)}")
    rule = _torch_npu if settings.rule == "torch_npu" else _assert_close
    counts, furthest, share = np.zeros(2, dtype=np.int64), -1.0, 0.0
    got, expected = got.reshape(-1), expected.reshape(-1)
    for start in range(0, total, _CHUNK):
        mine, theirs = expected[start : start + _CHUNK], got[start : start + _CHUNK]
        absolute, relative, share = rule(theirs, mine, rtol, atol)
        counts += (absolute.sum(), relative.sum())
        ref, values = flat(mine), flat(theirs)
        if settings.rule == "torch_npu" and (np.isnan(ref) != np.isnan(values)).any():
            counts += total
        error, in_ulps = _errors(values, ref, dtype)
        check.max_abs = max(check.max_abs or 0.0, figure(float(magnitude(error).max())) or 0.0)
        check.max_ulp = max(check.max_ulp or 0.0, figure(float(magnitude(in_ulps).max())) or 0.0)
        at = int(np.argmax(np.where(relative, in_ulps + 1, 0.0)))
        if relative[at] and in_ulps[at] > furthest:
            furthest, check.worst = in_ulps[at], worst_at(oracle, name, start + at, ref[at], values[at])
            check.worst.ulp = figure(float(in_ulps[at]))
    if counts.min() <= total * share:
        check.worst = None
        return check
    check.status, check.failed = "mismatch", min(int(counts.min()), total)
    check.cause = "value" if furthest < np.inf else "non-finite"
    return check


def _errors(got: Array, ref: Array, dtype: torch.dtype) -> tuple[Array, Array]:
    if not inexact(dtype):
        error = np.abs(got.astype(np.float64) - ref.astype(np.float64))
        return error, error
    error = distance(got, ref, standard(dtype))
    error[~np.isfinite(got) & np.isfinite(ref)] = np.inf
    return error, error / ulp(magnitude(ref), standard(dtype))


def _assert_close(
    got: Tensor, expected: Tensor, rtol: float | None, atol: float | None
) -> tuple[Array, Array, float]:
    """With `equal_nan=True`, as in torch's own tests: otherwise no kernel could pass on a NaN input."""
    usual = standard(got.dtype).lenient if inexact(got.dtype) else (0.0, 0.0)
    rtol, atol = usual[0] if rtol is None else rtol, usual[1] if atol is None else atol
    wrong = ~torch.isclose(got, expected, rtol=rtol, atol=atol, equal_nan=True).numpy()
    return wrong, wrong, 0.0


def _torch_npu(
    got: Tensor, expected: Tensor, rtol: float | None, atol: float | None
) -> tuple[Array, Array, float]:
    """Elements that miss the absolute test, those that miss the relative one, and the share allowed.

    The rule has one number, `prec`, for all three; either flag alone sets it.
    """
    usual = 1e-3 if got.dtype in HALVES else 1e-4
    relative = next(p for p in (rtol, atol, usual) if p is not None)
    absolute = relative if atol is None else atol
    if got.dtype == torch.bool:
        wrong = ~equal(got.numpy(), expected.numpy())
        return wrong, wrong, 0.0
    if got.dtype == torch.bfloat16:
        wrong = ~torch.isclose(expected.float(), got.float(), rtol=relative, atol=absolute).numpy()
        return wrong, wrong, 0.0
    x, y = expected.numpy(), got.numpy()
    gap = np.where(np.isnan(x), x.dtype.type(0), np.abs(y - x))
    least = 6e-8 if got.dtype == torch.float16 else 1e-9
    return ~(gap <= absolute), ~(gap / (np.maximum(np.abs(x), np.abs(y)) + least) <= relative), relative
