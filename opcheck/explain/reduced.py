"""A finding after shrinking, with all that its script is written from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from opcheck.backends.scripts.call import ExportedModel, ScriptCall
from opcheck.core.case import Case
from opcheck.explain.concrete import ConcreteCase
from opcheck.explain.facts import Facts
from opcheck.report.model import BackendInfo, Check

_AFTER_BACKWARD = ("output", "cotangent")


@dataclass(frozen=True)
class ReducedFinding:
    sample: ConcreteCase
    check: Check
    facts: Facts
    backend: BackendInfo
    #: The id that the report gave the case, and the versions that this script was written on.
    origin: str
    versions: Mapping[str, str]
    modules: Sequence[str] = ()
    timeout: float = 60.0
    #: The calls that have to come first.
    earlier: Sequence[tuple[ConcreteCase, Facts]] = ()
    #: What else was learnt of it, for the head of the script.
    notes: Sequence[str] = ()
    model: ExportedModel | None = None

    @property
    def case(self) -> Case:
        return self.sample.case

    @property
    def subject(self) -> str:
        """What stands between the brackets of the check's name: a position among outputs, or a label."""
        return self.check.name.partition("[")[2][:-1]

    @cached_property
    def call(self) -> ScriptCall:
        check, facts, cotangents = self.check, self.facts, self.facts.cotangents
        if cotangents and check.cause == "position":
            cotangents = {at: (np.ones_like(array), dtype) for at, (array, dtype) in cotangents.items()}
        in_output = check.name.startswith(("output", "updated", "refusal")) or (
            check.detail is not None
            and check.detail.output is not None
            and check.detail.kind not in _AFTER_BACKWARD
        )
        return replace(
            self._whole_call(self.sample, facts),
            cotangents=cotangents,
            backward=(not in_output and check.cause != "missing") or check.status in ("crash", "timeout"),
            reads_result=check.status in ("mismatch", "imprecise"),
            model=self.model,
        )

    @property
    def earlier_calls(self) -> list[ScriptCall]:
        return [self._whole_call(sample, facts) for sample, facts in self.earlier]

    def _whole_call(self, sample: ConcreteCase, facts: Facts) -> ScriptCall:
        tracked = [label for label, spec in sample.case.inputs if spec.grad]
        return ScriptCall(
            sample.case,
            sample.arrays,
            self.backend,
            self.modules,
            facts.returns,
            [slot for name, slot in facts.slots.items() if name.startswith("output")],
            facts.cotangents,
            [label for label in tracked if label not in facts.without_derivative],
            backward=True,
            reads_result=False,
        )
