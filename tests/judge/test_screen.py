"""The screen only saves time: whatever it clears, a trial passes."""

from collections import Counter

import pytest
import torch

from opcheck.backends.base import Outcome
from opcheck.core.case import Case, Data, TensorSpec
from opcheck.core.settings import Settings
from opcheck.core.traits import Traits
from opcheck.judge import screen
from opcheck.judge.recorded import Recorded, judge_recorded
from opcheck.oracle.rules import RULES

CALLS = {
    "mm": ([(40, 64), (64, 30)], (), False),
    "_softmax": ([(40, 30)], (-1, False), False),
    "gelu": ([(40, 30)], (), True),
    "addcmul": ([(40, 30), (30,), (40, 1)], (), True),
}


def made(name, dtype):
    shapes, rest, is_elementwise = CALLS[name]
    generator = torch.Generator().manual_seed(0)
    tensors = [torch.randn(shape, generator=generator).to(getattr(torch, dtype)) for shape in shapes]
    op, specs = f"torch.ops.aten.{name}.default", [TensorSpec(s, dtype, Data("seen")) for s in shapes]
    case = Case(name, op, op, dtype, (*specs, *rest), traits=Traits(elementwise=is_elementwise))
    function = getattr(torch.ops.aten, name)
    return case, tensors, function(*tensors, *rest), function(*(t.double() for t in tensors), *rest)


def clears(case, tensors, answer):
    own, figures = screen.Screen(case), [screen.Figures()]
    return all(own.clears(*block, figures) for block in own.blocks(tensors, [answer]))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", CALLS)
def test_it_clears_no_more_than_the_one_rule_that_it_knows(name, dtype, monkeypatch):
    monkeypatch.setattr(screen, "BLOCK", 1100)
    monkeypatch.setattr("opcheck.judge.recorded._RecordedTrial.__init__.__defaults__", (RULES[4:5],))
    assert RULES[4].name == "torch-rounding"
    case, tensors, own, exact = made(name, dtype)
    assert clears(case, tensors, own)
    generator, verdicts = torch.Generator().manual_seed(1), Counter()
    smallest = exact.abs().flatten().argsort()
    for at in (*smallest[:3], *smallest[torch.randint(1200, (5,), generator=generator)], smallest[-1]):
        # The furthest that it lets this element go is found by halving, and then held to the trial.
        low, high, answer = 0.0, float(exact.abs().max()), own.clone()
        for _ in range(30):
            answer.view(-1)[at] = exact.view(-1)[at] + (middle := (low + high) / 2)
            low, high = (middle, high) if clears(case, tensors, answer) else (low, middle)
        for distance in (low, 100 * high):
            answer.view(-1)[at] = exact.view(-1)[at] + distance
            result = judge_recorded(case, tensors, Recorded("cpu", Outcome([answer]), True), Settings())
            verdicts[clears(case, tensors, answer), result.status == "pass"] += 1
    assert verdicts[True, True] == 9 and verdicts[False, False] and not verdicts[True, False]


def test_it_leaves_truncation_nan_and_other_dtypes_to_a_trial():
    case, tensors, own, exact = made("gelu", "bfloat16")
    truncated = (exact.float().view(torch.int32) & -65536).view(torch.float32).bfloat16()
    with_nan = own.clone().index_put_((torch.tensor(39), torch.tensor(29)), own.new_tensor(torch.nan))
    assert not any(clears(case, tensors, answer) for answer in (truncated, with_nan, own.float(), own.T))
