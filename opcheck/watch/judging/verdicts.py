"""Judges one call by the answer that the program got: by the screen if that clears it, else by a trial."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import torch
from torch import Tensor

from opcheck.backends.base import Outcome
from opcheck.core.settings import Settings
from opcheck.judge.figures import figure
from opcheck.judge.footprint import require_room
from opcheck.judge.recorded import Recorded, judge_recorded
from opcheck.judge.results import assemble
from opcheck.judge.screen import Figures, Screen
from opcheck.oracle.evaluate import is_composite, output_name
from opcheck.oracle.precision import standard
from opcheck.report.elements import Elements
from opcheck.report.findings import region_of
from opcheck.report.model import Check, Result, Status
from opcheck.watch.judging.cases import Kind, Seen

#: What devices return beside these operators' results differs in dtype, and in whether it is there at all.
_WITH_STATISTICS = ("native_layer_norm", "native_group_norm", "native_batch_norm", "_native_batch_norm_legit")


@dataclass
class Verdict:
    status: Status
    #: Makes the result. Few are listed, so most are never made. None for a repeat of a finding.
    result: Callable[[], Result] | None
    #: As `Cell.error`, but infinite where that is None.
    error: float = 0.0
    #: Whether the answer is finite, if that was looked at.
    is_finite: bool | None = None
    elements: Elements = field(default_factory=Elements)

    @staticmethod
    def of(result: Result, seen: Seen) -> Verdict:
        """The program's own outputs say how large the tensors are."""
        checks = {check.name: check for check in result.checks}
        errors = [math.inf for check in result.checks if check.cause == "non-finite"]
        for at, output in enumerate(seen.outputs):
            check = checks.get(output_name(at, len(seen.outputs)))
            if check is not None and check.max_abs and output.is_floating_point():
                largest = float(output.double().nan_to_num(0, 0, 0).abs().max())
                errors.append(_error(Figures(check.max_abs, largest), output.dtype))
        error = max(errors, default=0.0)
        return Verdict(result.status, lambda: result, error, None, Elements.of(result.checks))


def judge(seen: Seen, device: str, settings: Settings, like: Callable[[float], Status | None]) -> Verdict:
    """`like` is given the error of a call that the screen does not clear.

    It may give the status of an earlier finding that the call repeats, which spares it a trial.
    """
    kind, case = seen.kind, seen.kind.case
    if is_composite(case) or case.tolerance or not seen.outputs or not seen.changed.keys() <= {*kind.updated}:
        return Verdict.of(trial(seen, device, settings), seen)
    got = [*seen.outputs, *(seen.changed.get(at, seen.tensors[at]) for at in kind.updated)]
    figures, excused = [Figures() for _ in got], Counter[str]()
    try:
        screen = _screen(kind, len(seen.outputs))
        doubted = [block for block in screen.blocks(seen.tensors, got) if not screen.clears(*block, figures)]
    except Exception:
        # The trial says why there is no reference.
        return Verdict.of(trial(seen, device, settings), seen)
    error = max(_error(own, tensor.dtype) for own, tensor in zip(figures, got, strict=True))
    is_finite = all(own.is_finite for own in figures)
    if doubted and (status := like(error)) is not None:
        return Verdict(status, None, error, is_finite)
    for tensors, outputs in doubted:
        part = None if outputs is got else trial(_block(seen, tensors, outputs), device, settings)
        if part is None or part.status != "pass":
            verdict = Verdict.of(trial(seen, device, settings), seen)
            return replace(
                verdict, error=error if verdict.error < math.inf else math.inf, is_finite=is_finite
            )
        excused.update(part.checks[0].excused)
    counted = got[: kind.leading]
    figures[0].excused.update(excused)

    def result() -> Result:
        labels = (case.inputs[at][0] for at in kind.updated)
        names = [output_name(at, len(seen.outputs)) for at in range(len(seen.outputs))]
        names += [f"updated[{label}]" for label in labels]
        checks = [
            Check(name, "pass", figure(own.max_abs), total=tensor.numel(), excused=dict(+own.excused))
            for name, own, tensor in zip(names, figures, counted, strict=False)
        ]
        return assemble(case, device, checks)

    elements = Elements(sum(tensor.numel() for tensor in counted))
    for own in figures:
        if own.excused:
            elements.by_rule.update(own.excused)
    return Verdict("pass", result, error, is_finite, elements)


def trial(seen: Seen, device: str, settings: Settings) -> Result:
    """A program on the CPU may share the lesser defects of torch's kernels, as any other device may.

    Once one kernel has gone wrong, the others meet huge numbers and NaN, and what they do there is no news.
    """
    result = _trial(seen, device, settings, is_yardstick=False)
    if device == "cpu" and any("same-as-torch" in check.excused for check in result.checks):
        strict = _trial(seen, device, settings, is_yardstick=True)
        if strict.status == "mismatch" and region_of(strict) == "ordinary":
            return strict
    return result


def _trial(seen: Seen, device: str, settings: Settings, is_yardstick: bool) -> Result:
    case = seen.kind.case
    require_room(case)
    tensors, outputs = ([each.contiguous() for each in group] for group in (seen.tensors, seen.outputs))
    after = [seen.changed.get(at, tensor).contiguous() for at, tensor in enumerate(tensors)]
    after[: len(case.targets)] = outputs[: len(case.targets)]
    backend = Recorded(device, Outcome(outputs, inputs=after), is_yardstick)
    result = judge_recorded(case, tensors, backend, settings)
    kept = [check for check in result.checks if _counts(check, seen)]
    if len(kept) == len(result.checks):
        return result
    without = assemble(case, device, kept, result.notes)
    without.digest, without.scale = result.digest, result.scale if without.call else {}
    return without


def _counts(check: Check, seen: Seen) -> bool:
    count, case = len(seen.outputs), seen.kind.case
    if case.function.split(".")[3] in _WITH_STATISTICS and check.cause in ("shape", "dtype"):
        return check.name not in (output_name(at, count) for at in range(1, count))
    if case.op.count(".") == 3 and check.cause == "dtype":
        # An `out` may have any dtype that the result can be cast to.
        return False
    return check.name not in (output_name(at, count) for at in range(count)[seen.kind.leading or count :])


@lru_cache(maxsize=4096)
def _screen(kind: Kind, outputs: int) -> Screen:
    return Screen(kind.case, kind.updated, range(outputs)[kind.leading or outputs :])


def _block(seen: Seen, tensors: list[Tensor], outputs: list[Tensor]) -> Seen:
    case = seen.kind.case
    specs = (
        replace(spec, shape=tuple(tensor.shape), layout="contiguous", strides=None)
        for (_, spec), tensor in zip(case.inputs, tensors, strict=True)
    )
    return Seen(replace(seen.kind, case=case.with_inputs(specs)), tensors, outputs, {})


def _error(figures: Figures, dtype: torch.dtype) -> float:
    if not figures.is_in_place:
        return math.inf
    if not figures.max_abs:
        return 0.0
    precision = standard(dtype)
    scale = max(figures.largest, precision.tiny) * precision.eps
    return min(float(figures.max_abs / (scale or 1.0)), 1e30)
