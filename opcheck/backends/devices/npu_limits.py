"""Documented limits of torch_npu's fused operators, outside which a kernel may return anything."""

from __future__ import annotations

from opcheck.core.case import Case, TensorSpec
from opcheck.core.layouts import placement


def broken_limit(case: Case) -> str | None:
    """The limit that a valid call is outside of, if there is one."""
    name = case.function.removeprefix("torch_npu.").removeprefix("torch.ops.npu.")
    if case.raises or not case.inputs or name not in ("npu_swiglu", "npu_rotary_mul"):
        return None
    x, *others = (spec for _, spec in case.inputs)
    if name == "npu_swiglu":
        fits = _is_contiguous(x) and 0 not in x.shape
        return None if fits else "npu_swiglu takes only contiguous tensors that have elements"
    if x.shape and (x.shape[-1] % 2 or x.shape[-1] >= 896):
        return "npu_rotary_mul takes only an even last size below 896"
    interleaved = "interleave" in (*case.args, case.kwargs.get("rotary_mode"))
    if interleaved and any(sum(size > 1 for size in angles.shape[:-1]) > 1 for angles in others[:2]):
        return "interleaved npu_rotary_mul takes only angles that batch and heads share"
    return None


def _is_contiguous(spec: TensorSpec) -> bool:
    return placement(spec) is None or spec.layout == "offset"
