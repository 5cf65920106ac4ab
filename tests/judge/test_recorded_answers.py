"""An answer that was recorded is judged like one that a backend gives."""

import torch
from judging import case_of

from opcheck.backends.base import Outcome, Refusal
from opcheck.core.settings import Settings
from opcheck.judge.recorded import Recorded, judge_recorded

X = torch.linspace(-3, 3, 40)
ANY = {"shape": [40]}


def statuses(case, answer, *cotangents):
    result = judge_recorded(case, [X], Recorded("npu", answer), Settings(deterministic=True), cotangents)
    return [check.status for check in result.checks]


def test_it_is_judged_on_the_recorded_inputs():
    case = case_of("torch.tanh", ANY)
    assert statuses(case, Outcome([X.tanh()])) == ["pass"]
    assert statuses(case, Outcome([X.tanh() * 1.01])) == ["mismatch"]
    assert statuses(case, Refusal("fallback", "it ran on the CPU")) == ["fallback"]


def test_gradients_are_judged_on_the_recorded_cotangent():
    case, cotangent = case_of("torch.sin", ANY, grad=True), X.flip(0) / 1000
    assert statuses(case, Outcome([X.sin()], [X.cos() * cotangent]), cotangent) == ["pass", "pass"]
    assert statuses(case, Outcome([X.sin()], [X.cos()]), cotangent) == ["pass", "mismatch"]


def test_a_random_call_is_neither_blamed_nor_cleared():
    answer = Outcome([torch.nn.functional.dropout(X, 0.5)])
    assert statuses(case_of("dropout", ANY, 0.5), answer) == ["skipped"]
