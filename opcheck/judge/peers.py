"""Verdicts by other people's rules, for `--tolerance`."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace
from torch import Tensor

from opcheck.core.ascend.rules import Stretch, acc_check, one_benchmark
from opcheck.core.formats import is_narrow
from opcheck.judge import assertions
from opcheck.oracle.arrays import flat, magnitude, ulp
from opcheck.oracle.evaluate import Slots
from opcheck.oracle.oracle import Oracle
from opcheck.oracle.precision import name_of, overrides
from opcheck.report.model import Check


def by_peer(oracle: Oracle, got: Slots, measured: dict[str, Check]) -> dict[str, Check]:
    """`measured` holds the errors against float64. Its verdicts are opcheck's, and are dropped."""
    if oracle.settings.rule in ("ascend", "msprobe"):
        return {name: _by_ascend(oracle, got[name], check) for name, check in measured.items()}
    return {n: replace(c, metrics=measured[n].metrics) for n, c in assertions.compare(oracle, got).items()}


def _by_ascend(oracle: Oracle, got: Tensor, own: Check) -> Check:
    rule, dtype, parts = oracle.settings.rule, name_of(got.dtype), _parts(oracle, own.name, got.reshape(-1))
    if got.is_complex() or is_narrow(got.dtype) or (rule, dtype) == ("ascend", "float64"):
        return Check(own.name, "skipped", reason=f"--tolerance {rule} has no rule for {dtype}")
    check = Check(own.name, "pass", own.max_abs, own.max_ulp, total=own.total, metrics=own.metrics)
    if got.is_floating_point():
        limits = overrides(got.dtype, oracle.settings, oracle.case.tolerance)
        check.status, check.reason = (one_benchmark if rule == "ascend" else acc_check)(parts, dtype, *limits)
    elif any(part.error.any() for part in parts):
        check.status, check.reason = "mismatch", "integers must be equal"
    if check.status != "pass":
        check.cause, check.worst = own.cause or "value", own.worst and replace(own.worst, bound=None)
    return check


def _parts(oracle: Oracle, name: str, got: Tensor) -> Iterator[Stretch]:
    for owed in oracle.acceptances([name]) if got.numel() else ():
        values, golden = flat(got[owed.positions[0] :][: owed.expected.size]), owed.expected
        yield Stretch(values, golden, owed.error(values, golden), ulp(magnitude(golden), owed.precision))
