"""A seeded sample of benchmarks/tamper.py: a case of each spec, with each output and gradient spoilt."""

import random

import numpy as np
import pytest
import tamper
from judging import case_of, uniform

from opcheck.judge import compare
from opcheck.oracle.acceptance import Rule
from opcheck.spec.load import load_specs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
GROUPS = 8


def tampered(cases):
    tally = tamper.Tally()
    with np.errstate(all="ignore"):
        for case in cases:
            tamper.tamper(case, tally)
    return tally


@pytest.mark.parametrize("group", range(GROUPS))
def test_spoilt_results_are_rejected(group, monkeypatch):
    # Saying where a failure lies costs a third of the time, and comes after the verdict.
    monkeypatch.setattr(compare, "regions_of_failures", lambda _, index, *__: np.zeros(index.size, dtype=int))
    cases = []
    for spec in load_specs()[group::GROUPS]:
        small = [case for case in tamper.cases_of(spec, "smoke") if case.numel < 20_000]
        cases += random.Random(spec.name).sample(small, min(len(small), 1))
    tally = tampered(cases)
    assert tally.escapes == []
    assert tally.counts["rejected"] > 3 * len(cases)


def test_a_rule_that_excuses_too_much_is_noticed(monkeypatch):
    anything_may_be_zero = Rule("lax", "value", lambda tensor: iter([tensor.expected * 0]))
    monkeypatch.setattr(tamper, "RULES", (*tamper.RULES, anything_may_be_zero))
    case = case_of("torch.exp", uniform([9], 0, 1), grad=True)
    assert tampered([case]).escapes == [(case.id, name, "zeros", "lax") for name in ("output", "grad[0]")]
