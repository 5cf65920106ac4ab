"""`opcheck capture --values`, on a program with operators of its own."""

import subprocess
import sys

import pytest
import torch
from judging import judge

from opcheck.cases.data.tensors import arrange, make_inputs
from opcheck.cases.expand.specs import expand
from opcheck.report.io import read_report
from opcheck.spec.load import load_specs

OPERATORS = """
import torch

@torch.library.custom_op("captured::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2

twice.register_autograd(lambda ctx, grad: grad * 2)
"""
MORE_OPERATORS = """
import torch

library = torch.library.Library("captured", "FRAGMENT")
library.define("accumulate(Tensor(a!) total, Tensor x) -> ()")
library.impl("accumulate", lambda total, x: (total.add_(x), None)[1], "CPU")
library.define("elsewhere(Tensor x) -> Tensor")
library.impl("elsewhere", lambda x: x + 1, "AutogradCPU")
"""
PROGRAM = """
import torch, operators, more_operators

x = torch.load("x.pt")
for layer in range(3):
    torch.tanh(x[layer].T)
    torch.exp(x[0, 0].expand(9, 5))
x[1].clone().sin_()
operators.twice(x[2].clone().requires_grad_()).sum().backward()
torch.ops.captured.accumulate(x[0].clone(), x[1])
torch.ops.captured.elsewhere(x[0])
torch.dropout(x.flip(0), 0.5, True)
torch.cos(torch.rand(300, 1000))
"""
X = torch.randn(3, 4, 5, generator=torch.manual_seed(0))


def opcheck(folder, *words):
    command = [sys.executable, "-m", "opcheck", *words]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder)


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("values")
    for name, source in (("operators", OPERATORS), ("more_operators", MORE_OPERATORS), ("train", PROGRAM)):
        (folder / f"{name}.py").write_text(source)
    torch.save(X, folder / "x.pt")
    done = opcheck(folder, "capture", "-o", "out", "--values", "--max-disk", "1", sys.executable, "train.py")
    assert done.returncode == 0, done.stderr
    (folder / "out").rename(folder / "specs")
    return folder, done.stdout, {spec.op: list(expand(spec)) for spec in load_specs([folder / "specs"])}


def first_input(case):
    return arrange(make_inputs(case, 0)[0], case.inputs[0][1])


def test_each_sighting_keeps_its_own_values_and_strides(captured):
    cases = captured[2]
    assert len(cases["torch.tanh"]) == 3
    (expanded,), (in_place,) = cases["torch.exp"], cases["torch.Tensor.sin_"]
    given = [*(x.T for x in X), X[0, 0].expand(9, 5), X[1]]
    for case, tensor in zip((*cases["torch.tanh"], expanded, in_place), given, strict=True):
        assert torch.equal(first_input(case), tensor) and first_input(case).stride() == tensor.stride()


def test_a_fault_at_one_real_value_is_found(captured):
    def kernel(x):
        return x.tanh() + (x == X[2, 1, 3])

    assert [judge(case, kernel).status for case in captured[2]["torch.tanh"]] == ["pass", "pass", "mismatch"]


def test_the_disk_holds_only_what_the_cases_name_and_no_more_than_the_limit(captured):
    folder, printed, cases = captured
    data = [spec.data for group in cases.values() for case in group for _, spec in case.inputs]
    named = {each.params[0] for each in data if each.kind == "file"}
    assert named == set(map(str, (folder / "specs" / "train.tensors").iterdir()))
    assert cases["torch.cos"][0].inputs[0][1].data.kind == "uniform" and "--max-disk was reached" in printed


def test_operators_of_a_library_are_kept_and_run_by_the_printed_command(captured):
    folder, printed, cases = captured
    assert cases["torch.ops.captured.twice.default"][0].grad
    assert "torch.ops.captured.elsewhere: it has no reference: it has no CPU kernel" in printed
    assert "reference: TODO" in (folder / "specs" / "train.todo").read_text()
    words = printed.splitlines()[-1].split("opcheck run out/train.yaml ")[1].split()
    assert words == ["--module", "operators", "--module", "more_operators"]
    (folder / "k.py").write_text(
        'KERNELS = {"torch.ops.captured.twice.default": lambda x: x + x,'
        '"torch.ops.captured.accumulate": lambda total, x: (total.sub_(x), None)[1]}'
    )
    opcheck(folder, "run", "specs", *words, "--backend", "k.py", "--json", "r.json", "--jobs", "1")
    assert [result.status for result in read_report(folder / "r.json").results] == ["pass", "mismatch"]
