"""Judges a call that was made elsewhere, by the answer that was recorded for it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from torch import Tensor

from opcheck.backends.base import Backend, Call, Outcome, Refusal
from opcheck.core.case import Case
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.oracle.evaluate import Cotangents
from opcheck.oracle.oracle import Oracle
from opcheck.report.model import BackendInfo, Result


class Recorded(Backend):
    """It has one answer. Being spent from the start, it is never asked a second question."""

    spent = True

    def __init__(self, name: str, answer: Outcome | Refusal, is_yardstick: bool = False) -> None:
        self.info, self.is_yardstick, self._answer = BackendInfo(name), is_yardstick, answer

    def run(self, call: Call) -> Outcome:
        if isinstance(self._answer, Refusal):
            raise self._answer
        return self._answer


class _RecordedTrial(Trial):
    cotangents: Cotangents = ()

    @cached_property
    def oracle(self) -> Oracle:
        return Oracle(self.case, self.tensors, self.settings, self.cotangents)


def judge_recorded(
    case: Case, tensors: Sequence[Tensor], backend: Recorded, settings: Settings, cotangents: Cotangents = ()
) -> Result:
    """`tensors` are contiguous host tensors in the order of `case.inputs`, whose kinds of data are ignored.

    If the answer has gradients, `cotangents` are what flowed into each output.
    """
    trial = _RecordedTrial(case, settings)
    trial.tensors, trial.cotangents = list(tensors), cotangents
    return trial.judge(backend)
