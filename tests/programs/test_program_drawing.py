"""Drawn programs are valid and steady, and use every template."""

from random import Random

import pytest
from programs.program_cases import judged, program

from opcheck.backends.registry import open_backend
from opcheck.core.programs.syntax import read_source
from opcheck.explain.programs.steadiness import is_steady
from opcheck.fuzz.programs.building import Builder
from opcheck.fuzz.programs.drawing import programs
from opcheck.fuzz.programs.mixes import COMPILED
from opcheck.fuzz.programs.templates import SECTIONS


def test_drawn_programs_pass_on_the_cpu_and_depend_on_their_number_alone():
    cases, cpu = programs(3, range(30), COMPILED), open_backend("cpu", {})
    assert len(cases) == 30 and programs(3, range(7, 9), COMPILED) == cases[7:9]
    assert {judged(case, cpu).status for case in cases} == {"pass"}
    assert all(2 <= len(read_source(case.function).operators) <= 12 for case in cases)
    assert any(case.grad for case in cases) and any(case.writable for case in cases)
    assert any(case.dynamic and case.after and case.after[0].numel != case.numel for case in cases)
    assert all(".cat(" in case.function for case in programs(3, range(2), COMPILED, ["cat"]))


@pytest.mark.filterwarnings("ignore")
def test_every_template_can_be_used():
    def is_usable(section, template):
        dtype = {"integer": "int64", "bool": "bool"}.get(section.kind, "float32")
        return any(Builder(Random(seed), dtype, False, None).add(section, template) for seed in range(30))

    lines = ((section, line) for section in SECTIONS for line in section.templates)
    assert [line for section, line in lines if not is_usable(section, line)] == []


@pytest.mark.parametrize(
    ("text", "steady", "unsteady", "keys"),
    [
        ("return torch.floor(x / 3)", [4, 5], [4, 6], {}),
        ("return x * 0.1 > 0.5", [4, 6], [4, 5], {}),
        ("return torch.argmax(torch.sin(x))", [1, 2], [1, 1], {}),
        ("return torch.log(x - 1)", [2, 3], [1, 3], {}),
        ("return torch.exp(x)", [2, 3], [2, 30], {}),
        ("return (x * x).to(torch.int8)", [2.5, 3.5], [2.5, 13.5], {}),
        ("return torch.max(x, 0).values", [1, 2], [2, 2], {"spec": {"grad": True}}),
        ("y = x * 2; y[x] = x + 1; return y", [1, 0], [1, 1], {"dtype": "int64"}),
    ],
)
def test_steadiness_depends_on_the_values(text, steady, unsteady, keys):
    assert [_is_steady(text, values, **keys) for values in (steady, unsteady)] == [True, False]


@pytest.mark.parametrize(
    ("steady", "unsteady", "dtype"),
    [
        ("return torch.floor(x)", "return torch.floor(x * 1.1)", "bfloat16"),
        ("x.add_(x.T.clone()); return x", "x.add_(x.T); return x", "float32"),
        ("x[0].add_(1); return x", "x.unfold(1, 2, 1).add_(1); return x", "float32"),
        ("y = x.clone(); y.add_(1); return x", "y = x.double(); y.add_(1); return x", "float32"),
    ],
)
def test_steadiness_depends_on_the_program(steady, unsteady, dtype):
    values = [[1.5, 2.5, 3.25]] * 3
    assert [_is_steady(text, values, dtype=dtype) for text in (steady, unsteady)] == [True, False]


def _is_steady(text, values, **keys):
    return is_steady(program(text, x={"values": values}, **keys), 0)
