"""One case, tried on any number of backends against one oracle. The judge starts here."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from opcheck.backends.base import Backend, Call, Outcome, Refusal
from opcheck.cases.data.tensors import digest, make_inputs
from opcheck.cases.unfit import Unfit
from opcheck.core.case import Case
from opcheck.core.growth import GrownCase
from opcheck.core.settings import Settings
from opcheck.errors import CannotJudge, OperatorMissing, describe
from opcheck.judge.footprint import ran_out, require_room, unless_too_large
from opcheck.judge.large.calls import large_calls
from opcheck.judge.large.trial import judge_large
from opcheck.judge.outgrowth import outgrown
from opcheck.judge.probes import Run, find_missing, probe
from opcheck.judge.properties.aliasing import check_aliasing
from opcheck.judge.properties.position import check_positions, constant_cotangents
from opcheck.judge.properties.strides import check_strides
from opcheck.judge.regions.locate import locate
from opcheck.judge.repeated.invariance import check_batch_invariance, check_determinism
from opcheck.judge.repeated.sampling import check_draws, with_diagonals
from opcheck.judge.results import assemble, not_compared, of_refusal, unjudged
from opcheck.judge.second_order import check_recorded, check_second_order, second_oracle
from opcheck.judge.tensors import TensorJudge
from opcheck.oracle.acceptance import Rule
from opcheck.oracle.arrays import same_bits
from opcheck.oracle.evaluate import Cotangents
from opcheck.oracle.oracle import Oracle, ReferenceRaised, oracle_for
from opcheck.oracle.rules import RULES
from opcheck.oracle.torch_cpu import run_on_cpu
from opcheck.report.model import FINDINGS, RAN, STATUSES, Check, Result, worst_status

SHARED = "shares a defect of torch CPU; `--backend cpu` reports it"
_ITSELF = "its only reference is itself; name another with `reference`"


class Trial:
    def __init__(self, case: Case, settings: Settings, rules: Sequence[Rule] = RULES) -> None:
        self.case, self.settings, self._rules = case, settings, rules
        #: Why there is no oracle, with the cause if torch refused the call.
        self._hopeless: tuple[str, str | None] | None = (
            (case.reason, None) if isinstance(case, Unfit) else None
        )

    def judge(self, backend: Backend) -> Result:
        if self._hopeless is None:
            try:
                with np.errstate(all="ignore"):
                    # The one place that knows that torch's CPU is both a backend and the yardstick.
                    judge = self._judge_invalid if self.case.raises else self._judge_valid
                    judge = self._judge_large if self.case.large else judge
                    result = judge(backend, has_precedent=not backend.is_yardstick)
                    if result.status in FINDINGS:
                        locate(result, self.case, self.tensors, None if self.case.raises else self.oracle)
                result.digest = result.digest or self._digest
                return result
            except ReferenceRaised as reason:
                self._hopeless = str(reason), "inapplicable" if self.case.derived else "reference"
            except (CannotJudge, OperatorMissing) as reason:
                self._hopeless = str(reason), None
            except MemoryError:
                self._hopeless = ran_out(self.case) or "the reference ran out of memory", None
        result = unjudged(self.case, backend.info.name, "skipped", self._hopeless[0])
        result.checks[0].cause = self._hopeless[1]
        return result

    @cached_property
    def tensors(self) -> list[Tensor]:
        require_room(self.case)
        if elements := outgrown(self.case, self.settings.seed):
            raise ReferenceRaised(f"at this length the output would have {elements:,} elements")
        return make_inputs(self.case, self.settings.seed)

    @cached_property
    def oracle(self) -> Oracle:
        case = replace(self.case, backward="once") if self.case.backward == "second_order" else self.case
        return oracle_for(case, self.tensors, self.settings)

    @cached_property
    def second_oracle(self) -> Oracle:
        return second_oracle(self.oracle)

    @cached_property
    def _digest(self) -> str:
        return digest(self.tensors)

    def _judge_valid(self, backend: Backend, has_precedent: bool) -> Result:
        oracle, name, cotangents = self.oracle, backend.info.name, self.oracle.reference.cotangents
        if not backend.has_non_finite and _needs_non_finite(oracle):
            return unjudged(self.case, name, "skipped", "the device saturates: it has no infinity or NaN")
        judge = TensorJudge(oracle, self._rules, oracle.torch_cpu if has_precedent else None)
        run = partial(self._run, backend)
        outcome = self._run_earlier(backend) or run(cotangents)
        if isinstance(outcome, Refusal):
            result = assemble(self.case, name, [judge.refused("output", outcome)])
        else:
            notes, checks = list(outcome.notes), _worst_checks(judge, outcome)
            if self.settings.rule == "opcheck":
                if isinstance(outcome.grads, list) and not backend.spent:
                    checks = self._with_positions(judge, checks, backend)
                checks = judge.without_faults_of_the_trace(outcome, checks)
            checks = _merged(checks, [] if backend.spent else find_missing(oracle, outcome, run))
            checks += filter(None, [check_aliasing(oracle, outcome)])
            if has_precedent and not backend.info.compiles:
                checks += filter(None, [check_strides(oracle, outcome)])
            if cotangents is not None and not backend.info.compiles and not backend.spent:
                checks = self._with_inference(judge, checks, backend, outcome, notes)
            if self.case.backward == "second_order" and cotangents is not None and not backend.spent:
                checks = self._with_second_order(judge, checks, outcome, run)
            if oracle.is_random and not backend.spent:
                seeded = partial(run, cotangents, None)
                checks = _merged(checks, check_draws(judge, self._rules, checks, outcome.is_eager, seeded))
            notes += [f"{check.name} {SHARED}" for check in checks if "same-as-torch" in check.excused]
            checks = _without_empty_passes(checks, outcome)
            result = assemble(self.case, name, self._with_invariance(judge, checks, backend, outcome), notes)
            if result.status == "skipped" and oracle.is_random and outcome.is_eager:
                return self._judge_diagonals(backend) or result
            if result.status in ("pass", "imprecise") and not self.case.after:
                for probed in probe(judge, backend, outcome, run, partial(self._judge_variant, backend)):
                    if STATUSES.index(probed.status) < STATUSES.index(result.status):
                        return probed
        if result.status in FINDINGS and not (backend.spent or self.case.after or oracle.is_random):
            result.varies = _fingerprint(outcome) != _fingerprint(run(cotangents))
        return result

    def _judge_variant(self, backend: Backend, variant: Case) -> Result:
        settings = replace(self.settings, probes="none", deterministic=False, batch_invariant=False)
        trial = Trial(variant, settings, self._rules)
        trial.tensors = self.tensors
        return trial.judge(backend)

    def _judge_diagonals(self, backend: Backend) -> Result | None:
        """Attention's mask does not show through a dense value. A finding records the call that was made."""
        for label, variant in with_diagonals(self.case):
            if backend.spent:
                break
            if (result := Trial(variant, self.settings, self._rules).judge(backend)).status in RAN:
                result.notes.append(f"input {label} was made diagonal, so that the random numbers show")
                return result
        return None

    @cached_property
    def large_calls(self) -> list[GrownCase]:
        assert self.case.large is not None
        return [self.case] if isinstance(self.case, GrownCase) else large_calls(self.oracle, self.case.large)

    def _judge_large(self, backend: Backend, has_precedent: bool) -> Result:
        calls = self.large_calls if backend.grows_cases else []
        if calls and (refusal := self._run_earlier(backend)):
            return assemble(self.case, backend.info.name, [of_refusal("output", refusal)])
        return judge_large(self.case, calls, backend, self.settings, self._rules, has_precedent)

    def _judge_invalid(self, backend: Backend, has_precedent: bool) -> Result:
        name = backend.info.name
        if has_precedent and isinstance(run_on_cpu(self.case, self.tensors, None), Outcome):
            return unjudged(self.case, name, "skipped", "torch CPU accepts this call too")
        outcome = self._run_earlier(backend) or self._run(backend, None)
        if isinstance(outcome, Outcome):
            reason = f"the call was accepted, though invalid: {self.case.raises}"
            return assemble(self.case, name, [Check("refusal", "mismatch", cause="accepted", reason=reason)])
        if not outcome.blames_arguments:
            return assemble(self.case, name, [of_refusal("refusal", outcome)])
        return assemble(self.case, name, [Check("refusal", "pass")])

    def _run_earlier(self, backend: Backend) -> Refusal | None:
        """Make the calls that come before the case's own. Gives why that one can no longer be made."""
        for case in self.case.after:
            earlier = Trial(case, self.settings)
            try:
                outcome = earlier._run(backend, None if case.raises else earlier.oracle.reference.cotangents)
            except (CannotJudge, OperatorMissing) as reason:
                # torch refuses it, so a backend may do anything with it.
                return Refusal("skipped", f"in the earlier call, {reason}")
            if isinstance(outcome, Outcome):
                outcome = outcome.grads if isinstance(outcome.grads, Refusal) else outcome
            is_error = isinstance(outcome, Refusal) and outcome.status == "error"
            if isinstance(outcome, Refusal) and is_error and (backend.spent or not outcome.blames_arguments):
                return outcome
            if backend.spent:
                return Refusal("skipped", "after the earlier call, the backend asked for a new process")
        return None

    def _run(
        self,
        backend: Backend,
        cotangents: Cotangents | None,
        variant: Case | None = None,
        seed: int | None = None,
    ) -> Outcome | Refusal:
        case, out = variant or (self.case if self.case.raises else self.oracle.case), []
        if case.form == "out" and not case.raises:
            slots = (self.oracle.slots[name] for name in self.oracle.outputs)
            out = [torch.empty(shape, dtype=dtype, device="meta") for shape, dtype in slots]
        return _answer(backend, Call(case, self.tensors, cotangents, out, seed))

    def _with_invariance(
        self, judge: TensorJudge, checks: list[Check], backend: Backend, first: Outcome
    ) -> list[Check]:
        """Equal bits make no pass of numbers that were not compared, and add nothing to a mismatch."""
        if worst_status(check.status for check in checks) not in ("pass", "imprecise"):
            return checks
        if self.settings.deterministic and not backend.spent:
            run = partial(self._run, backend, self.oracle.reference.cotangents, None)
            checks = [*checks, check_determinism(judge, run)]
        # Rows that differ from call to call would differ in another batch too.
        if self.settings.batch_invariant and not backend.spent and checks[-1].cause != "unrepeatable":
            checks = [*checks, check_batch_invariance(judge, first, partial(_answer, backend))]
        return checks

    def _with_positions(self, judge: TensorJudge, checks: list[Check], backend: Backend) -> list[Check]:
        ones = constant_cotangents(self.oracle)
        if ones is not None and isinstance(second := self._run(backend, ones), Outcome):
            precedent = judge.precedent and judge.precedent.with_cotangents(ones)
            check_positions(self.oracle, checks, judge.results_in(second), precedent)
        return checks

    def _with_inference(
        self, judge: TensorJudge, checks: list[Check], backend: Backend, training: Outcome, notes: list[str]
    ) -> list[Check]:
        """A kernel may take another path when no gradient is asked for, and that path must be right too."""
        if any(check.status == "mismatch" for check in checks):
            return checks
        outcome = self._run(backend, None)
        if isinstance(outcome, Refusal):
            found = [of_refusal(checks[0].name, outcome)]
        else:
            found = list(filter(None, [check_aliasing(self.oracle, outcome)]))
            same = len(outcome.outputs) == len(training.outputs) and not self.oracle.reference.updated
            if outcome.alternatives or not (same and all(map(same_bits, outcome.outputs, training.outputs))):
                found += _worst_checks(judge, outcome)
        worse = _worse(checks, found)
        if worse:
            notes.append("fails only when no input requires a gradient")
        return _merged(checks, worse.values())

    def _with_second_order(
        self, judge: TensorJudge, checks: list[Check], first: Outcome, run: Run
    ) -> list[Check]:
        """A wrong or absent gradient has no derivative worth judging."""
        if any(check.status in FINDINGS[:-1] for check in checks) or not isinstance(first.grads, list):
            return checks
        oracle = self.second_oracle
        outcome = run(self.oracle.reference.cotangents, oracle.case) if first.is_eager else first
        judge = TensorJudge(oracle, self._rules, judge.precedent and oracle.torch_cpu)
        worse = _worse(checks, check_recorded(judge, outcome, first))
        return _merged(checks, [*worse.values(), *check_second_order(judge, outcome)])


def _answer(backend: Backend, call: Call) -> Outcome | Refusal:
    try:
        return _as_asked(call.case, backend.run(call))
    except Refusal as refusal:
        return unless_too_large(call.case, refusal)
    except CannotJudge as reason:
        return Refusal("skipped", str(reason))
    except Exception as error:
        return Refusal("error", describe(error)).detached(error)


def _as_asked(case: Case, outcome: Outcome) -> Outcome | Refusal:
    """A backend that knows nothing of what a case asks for must not seem to have done it."""
    if not outcome.is_eager and case.shares_memory:
        return Refusal("skipped", "the backend is given separate inputs, which share no memory")
    if not outcome.is_eager and case.backward == "twice" and isinstance(outcome.grads, list):
        return replace(outcome, grads=Refusal("unsupported", "the backend does not retain a graph"))
    return outcome


def _merged(checks: list[Check], others: Iterable[Check]) -> list[Check]:
    return list({check.name: check for check in (*checks, *others)}.values())


def _worst_checks(judge: TensorJudge, outcome: Outcome) -> list[Check]:
    """A call that gave several answers has to be right in each."""
    checks = judge.check(outcome)
    for outputs, grads in outcome.alternatives:
        if not any(check.status == "mismatch" for check in checks):
            worse = _worse(checks, judge.check(replace(outcome, outputs=outputs, grads=grads)))
            checks = _merged(checks, worse.values())
    return checks


def _worse(checks: list[Check], found: list[Check]) -> dict[str, Check]:
    before = {check.name: STATUSES.index(check.status) for check in checks}
    return {
        check.name: check
        for check in found
        if check.status in FINDINGS and STATUSES.index(check.status) < before.get(check.name, len(STATUSES))
    }


def _without_empty_passes(checks: list[Check], outcome: Outcome) -> list[Check]:
    """A result passes only on values that were compared with a reference, unless it has none at all."""
    if outcome.is_own_reference:
        return [not_compared(c.name, "skipped", _ITSELF) if c.status == "pass" else c for c in checks]
    if any(check.open or check.status == "skipped" for check in checks) and not any(
        check.total and check.status != "skipped" for check in checks
    ):
        return [check for check in checks if check.status != "pass"]
    return checks


def _fingerprint(outcome: Outcome | Refusal) -> str:
    if isinstance(outcome, Refusal):
        return outcome.status
    grads = [grad for grad in outcome.grads if grad is not None] if isinstance(outcome.grads, list) else []
    return digest([*outcome.outputs, *grads])


def _needs_non_finite(oracle: Oracle) -> bool:
    """Whether an input, an argument or a right answer is one that a saturating device cannot hold."""
    scalars = [arg for arg in (*oracle.case.args, *oracle.case.kwargs.values()) if isinstance(arg, float)]
    if not oracle.reference.is_finite or not all(map(math.isfinite, scalars)):
        return True
    return any(not (np.abs(a.expected) <= a.precision.max).all() for a in oracle.acceptances(oracle.slots))
