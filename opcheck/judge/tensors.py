"""Turns what a backend returned into one Check for each tensor that it owes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import torch

from opcheck.backends.base import Outcome, Refusal
from opcheck.judge.compare import Comparison
from opcheck.judge.peers import by_peer
from opcheck.judge.properties import ties
from opcheck.judge.properties.bias import check_bias
from opcheck.judge.results import not_compared, of_refusal
from opcheck.oracle.acceptance import Rule
from opcheck.oracle.arrays import Array
from opcheck.oracle.evaluate import Slots, grad_name, is_grad, named_results
from opcheck.oracle.oracle import Oracle
from opcheck.oracle.precision import name_of
from opcheck.oracle.torch_cpu import TorchCpu
from opcheck.report.model import FINDINGS, Check, Detail, Status

_DECLINED = re.compile("support|implemented|differentiable|defined|inplace|memory|allocate", re.IGNORECASE)


class TensorJudge:
    """`precedent` is torch's CPU, whose defects a backend may share. It is None for that backend itself."""

    def __init__(self, oracle: Oracle, rules: Sequence[Rule], precedent: TorchCpu | None) -> None:
        self.oracle, self.precedent = oracle, precedent
        self._rules = [rule for rule in rules if precedent or not rule.is_precedent]
        #: For a large call, by name: how many of its elements each of the small call's stands for.
        self.copies: dict[str, Array] = {}

    def results_in(self, outcome: Outcome) -> Slots:
        return named_results(
            self.oracle.case, outcome, len(self.oracle.outputs), self.oracle.reference.updated
        )

    def check(self, outcome: Outcome) -> list[Check]:
        oracle, got, checks = self.oracle, self.results_in(outcome), dict[str, Check]()
        owed, given = len(oracle.outputs), len(outcome.outputs)
        # A `reference` may define only the first outputs of a fused operator.
        if given < owed or (given > owed and not oracle.case.reference):
            reason = f"expected {owed} outputs, got {given}"
            return [Check("output", "mismatch", cause="shape", reason=reason, detail=Detail("count"))]
        for name, (shape, dtype) in oracle.slots.items():
            if name not in got and (absent := self._why_absent(outcome, name)) is not None:
                checks[name] = absent
            elif name not in got:
                got[name] = torch.zeros(shape, dtype=dtype)
            elif got[name].shape != shape:
                reason = f"expected shape {list(shape)}, got {list(got[name].shape)}"
                checks[name] = Check(name, "mismatch", cause="shape", reason=reason)
            elif got[name].dtype != dtype:
                reason = f"expected {name_of(dtype)}, got {name_of(got[name].dtype)}"
                checks[name] = Check(name, "mismatch", cause="dtype", reason=reason)
        checks |= self.compare({name: got[name] for name in oracle.slots if name not in checks})
        listed = [checks[name] for name in oracle.slots]
        if oracle.no_gradient is not None:
            # The reference's backward is the CPU's own. To decline a derivative is no fault; to break is one.
            declined = oracle.case.form == "inplace" or _DECLINED.search(oracle.no_gradient)
            status: Status = "skipped" if declined or self.precedent else "error"
            labels = (label for label, spec in oracle.case.inputs if spec.grad)
            listed += [not_compared(grad_name(label), status, oracle.no_gradient) for label in labels]
        return listed

    def without_faults_of_the_trace(self, outcome: Outcome, checks: list[Check]) -> list[Check]:
        """A gradient that is already wrong in the trace that a backend was given says nothing about it."""
        doubted = {check.name for check in checks if is_grad(check.name) and check.worst is not None}
        if not doubted or outcome.traced_grads is None:
            return checks
        try:
            traced = replace(outcome, grads=outcome.traced_grads())
        except Exception:
            return checks
        wrong = {check.name: check.status for check in self.check(traced) if check.worst is not None}
        return [
            not_compared(check.name, "skipped", "torch's traced backward is itself outside the bound")
            if check.name in doubted and wrong.get(check.name) in ("mismatch", check.status)
            else check
            for check in checks
        ]

    def refused(self, name: str, refusal: Refusal) -> Check:
        """An error that torch's CPU kernel raises too, word for word, is not the backend's own."""
        if self.precedent and refusal.status == "error":
            own = self.precedent.outcome
            theirs = own.grads if isinstance(own, Outcome) else own
            if isinstance(theirs, Refusal) and theirs.reason == refusal.reason:
                return not_compared(name, "skipped", f"torch CPU raises the same: {refusal.reason}")
        return of_refusal(name, refusal)

    def compare(self, got: Slots) -> dict[str, Check]:
        if self.oracle.settings.rule == "opcheck" or self.oracle.is_random:
            return self._within_bound(got, self._rules)
        opening = [rule for rule in self._rules if rule.effect == "open"]
        checks = by_peer(self.oracle, got, self._within_bound(got, opening, locates=False))
        # A peer's rule names one element at most. opcheck's own may find a more serious one that is wrong.
        if failing := {name: got[name] for name, check in checks.items() if check.status in FINDINGS}:
            for name, own in self._within_bound(failing, self._rules).items():
                checks[name].region = own.region if own.status == "mismatch" else None
        return checks

    def _within_bound(self, got: Slots, rules: Sequence[Rule], locates: bool = True) -> dict[str, Check]:
        oracle = self.oracle
        if oracle.case.traits.ties and all(name in got for name in oracle.outputs):
            got = ties.settle(oracle, got)
        comparisons = {
            name: Comparison(oracle, name, tensor, rules, locates, self.copies.get(name))
            for name, tensor in got.items()
        }
        for acceptance in oracle.acceptances(got):
            comparisons[acceptance.name].add(acceptance)
        return {name: check_bias(oracle, each.verdict(), got[name]) for name, each in comparisons.items()}

    def _why_absent(self, outcome: Outcome, name: str) -> Check | None:
        """None for a gradient that autograd left out, which stands for zeros."""
        if not is_grad(name):
            return not_compared(name, "unsupported", "the backend does not update its inputs")
        if isinstance(outcome.grads, Refusal):
            return self.refused(name, outcome.grads)
        if outcome.grads is None or all(grad is None for grad in outcome.grads):
            return not_compared(name, "unsupported", "the result carries no gradient")
        return None
