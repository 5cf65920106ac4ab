"""One case, tried on any number of backends against one reference."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from opcheck.backends.base import Backend, Call, Outcome, Refusal
from opcheck.cases.data.tensors import digest, make_inputs
from opcheck.cases.unfit import Unfit
from opcheck.core.case import Case
from opcheck.core.settings import Settings
from opcheck.errors import CannotJudge, OperatorMissing, describe
from opcheck.judge import legacy
from opcheck.judge.arrays import same_bits
from opcheck.judge.differentiable import reference_for
from opcheck.judge.effects import check_effects
from opcheck.judge.evaluate import Cotangents, Slots
from opcheck.judge.evidence import Evidence
from opcheck.judge.position import check_positions, constant_cotangents
from opcheck.judge.precision import inexact, standard
from opcheck.judge.reference import Reference
from opcheck.judge.results import assemble, not_compared, unjudged
from opcheck.judge.twins import run_on_cpu
from opcheck.judge.verdict import check_tensors, shared_refusal, without_faults_of_the_trace
from opcheck.report.model import FINDINGS, Check, Result

_RUN_TWICE_UP_TO = 1 << 22


class Trial:
    """`enter` is told "reference" or "backend" before either runs, so that a crash finds its owner."""

    def __init__(self, case: Case, settings: Settings, enter: Callable[[str], None] | None = None) -> None:
        self.case, self.settings = case, settings
        self._enter = enter or (lambda phase: None)
        self._hopeless = case.reason if isinstance(case, Unfit) else None

    def judge(self, backend: Backend) -> Result:
        name = backend.info.name
        self._enter("reference")
        if self._hopeless is None:
            try:
                with np.errstate(all="ignore"):
                    result = self._judge_invalid(backend) if self.case.raises else self._judge_valid(backend)
                result.digest = self._digest
                return result
            except (CannotJudge, OperatorMissing) as reason:
                self._hopeless = str(reason)
            except MemoryError:
                self._hopeless = "the reference ran out of memory"
        return unjudged(self.case, name, "skipped", self._hopeless)

    @cached_property
    def tensors(self) -> list[Tensor]:
        return make_inputs(self.case, self.settings.seed)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(reference_for(self.case, self.tensors, self._cotangent_seed), self.settings)

    @property
    def _cotangent_seed(self) -> int | None:
        # In a sweep the error must depend on the input alone, so the cotangent is 1 and not random.
        return None if self.settings.sweep_bins else self.settings.seed

    @cached_property
    def _digest(self) -> str:
        return digest(self.tensors)

    @cached_property
    def _usual(self) -> Slots | None:
        rule = self.settings.rule
        return None if rule == "opcheck" else legacy.expected_values(self.evidence.reference, rule)

    def _judge_valid(self, backend: Backend) -> Result:
        evidence, usual, name = self.evidence, self._usual, backend.info.name
        reference = evidence.reference
        if not backend.has_non_finite and _needs_non_finite(reference):
            return unjudged(self.case, name, "skipped", "the device saturates: it has no infinity or NaN")
        outcome = self._run(backend, reference.cotangents)
        if isinstance(outcome, Refusal):
            if (
                outcome.status == "error"
                and not backend.is_yardstick
                and shared_refusal(evidence.twins.native, outcome)
            ):
                return unjudged(self.case, name, "skipped", f"torch CPU raises the same: {outcome.reason}")
            return self._with_rerun(
                unjudged(self.case, name, outcome.status, outcome.reason), backend, outcome
            )
        notes = list(outcome.notes)
        checks = check_tensors(evidence, outcome, backend.is_yardstick, usual, notes)
        if usual is None and isinstance(outcome.grads, list) and not backend.spent:
            checks = self._with_positions(checks, backend, notes)
        if usual is None and outcome.traced_grads is not None:
            checks = without_faults_of_the_trace(evidence, outcome, checks)
        effects = check_effects(reference, outcome)
        # Leaving the inputs alone is no pass when no number could be compared.
        if effects is not None and (effects.status != "pass" or any(c.status != "skipped" for c in checks)):
            checks.append(effects)
        if reference.cotangents is not None and not backend.info.compiles and not backend.spent:
            checks = self._with_inference(checks, backend, outcome, notes)
        return self._with_rerun(assemble(self.case, name, checks, notes), backend, outcome)

    def _judge_invalid(self, backend: Backend) -> Result:
        name, tensors = backend.info.name, self.tensors
        if not backend.is_yardstick and isinstance(run_on_cpu(self.case, tensors, None), Outcome):
            return unjudged(self.case, name, "skipped", "torch CPU accepts this call too")
        outcome = self._run(backend, None)
        if isinstance(outcome, Outcome):
            reason = f"the call was accepted, though invalid: {self.case.raises}"
            return assemble(self.case, name, [Check("refusal", "mismatch", cause="accepted", reason=reason)])
        if outcome.status != "error":
            return unjudged(self.case, name, outcome.status, outcome.reason)
        return assemble(self.case, name, [Check("refusal", "pass")])

    def _run(self, backend: Backend, cotangents: Cotangents | None) -> Outcome | Refusal:
        case, out = self.case, []
        if not case.raises:
            reference = self.evidence.reference
            case = reference.written
            if case.form == "out":
                expected = (reference.expected[name] for name in reference.outputs)
                out = [torch.empty(shape, dtype=dtype, device="meta") for shape, dtype in expected]
        call = Call(case, self.tensors, cotangents, out)
        self._enter("backend")
        try:
            return backend.run(call)
        except Refusal as refusal:
            return refusal
        except CannotJudge as reason:
            return Refusal("skipped", str(reason))
        except Exception as error:
            return Refusal("error", describe(error))
        finally:
            self._enter("reference")

    def _with_positions(self, checks: list[Check], backend: Backend, notes: list[str]) -> list[Check]:
        ones = constant_cotangents(self.evidence.reference)
        second = None if ones is None else self._run(backend, ones)
        if ones is None or not isinstance(second, Outcome):
            return checks
        found = {c.name: c for c in check_positions(self.evidence, second, ones, backend.is_yardstick, notes)}
        for check in checks:
            if check.name in found:
                found[check.name].sweep = check.sweep
        return [check if check.status == "mismatch" else found.get(check.name, check) for check in checks]

    def _with_inference(
        self, checks: list[Check], backend: Backend, training: Outcome, notes: list[str]
    ) -> list[Check]:
        """A kernel may take another path when no gradient is asked for, and that path must be right too."""
        if self.case.numel > _RUN_TWICE_UP_TO or any(check.status in FINDINGS for check in checks):
            return checks
        outcome = self._run(backend, None)
        if isinstance(outcome, Refusal):
            found = [not_compared(checks[0].name, outcome.status, outcome.reason)]
        else:
            effects = check_effects(self.evidence.reference, outcome)
            found = [effects] if effects else []
            same = len(outcome.outputs) == len(training.outputs)
            if not (same and all(map(same_bits, outcome.outputs, training.outputs))):
                found += check_tensors(self.evidence, outcome, backend.is_yardstick, self._usual, notes)
        worse = {check.name: check for check in found if check.status in FINDINGS}
        if not worse:
            return checks
        notes.append("fails only when no input requires a gradient")
        return [worse.get(check.name, check) for check in checks]

    def _with_rerun(self, result: Result, backend: Backend, first: Outcome | Refusal) -> Result:
        if result.status in FINDINGS and not backend.spent:
            before = _fingerprint(first)
            result.varies = _fingerprint(self._run(backend, self.evidence.reference.cotangents)) != before
        return result


def _fingerprint(outcome: Outcome | Refusal) -> str:
    if isinstance(outcome, Refusal):
        return outcome.status
    grads = [grad for grad in outcome.grads if grad is not None] if isinstance(outcome.grads, list) else []
    return digest([*outcome.outputs, *grads])


def _needs_non_finite(reference: Reference) -> bool:
    """Whether an input, an argument or a right answer is one that a saturating device cannot hold."""
    scalars = (*reference.case.args, *reference.case.kwargs.values())
    if not reference.finite_inputs or any(isinstance(arg, float) and not np.isfinite(arg) for arg in scalars):
        return True
    names = [name for name, expected in reference.expected.items() if inexact(expected.dtype)]
    return any(
        not (np.abs(values) <= standard(reference.expected[name].dtype).max).all()
        for name, _, values in reference.chunks(names)
    )
