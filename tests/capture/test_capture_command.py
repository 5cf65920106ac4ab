"""`opcheck capture` on one program that does a little of everything."""

import json
import subprocess
import sys

import pytest
import torch

from opcheck.cases.expand.specs import expand
from opcheck.spec.load import load_specs

F = "torch.nn.functional"
PROGRAM = """
import importlib.util, sys, threading
assert importlib.util.find_spec("torch")
import torch
from torch.nn import functional as F

class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.pow(3)
    @staticmethod
    def backward(ctx, grad):
        return torch.mul(grad, ctx.saved_tensors[0].square())

torch.manual_seed(0)
table = torch.randn(50, 8, requires_grad=True)
tokens = torch.randint(3, 50, (4, 30))
labels = tokens.flatten().masked_fill(tokens.flatten() > 40, -100)
for scale in (1.0, 20.0):
    F.silu(torch.linspace(-scale, scale, 99))
for step in range(9):
    torch.add(table.detach(), table.detach(), alpha=0.1 * step)
hidden = Cube.apply(F.embedding(tokens, table))
hidden = F.dropout(F.gelu(hidden.transpose(0, 1), approximate="tanh"), 0.1)[1:]
hidden = F.scaled_dot_product_attention(hidden, hidden, hidden, dropout_p=0.2)
loss = hidden.sum() + F.cross_entropy(torch.randn(120, 50, requires_grad=True), labels)
loss.backward()
torch.erf(table)
bits = tokens.clone()
bits <<= 2
bits |= 1
bits[0] = 5
torch.scatter(torch.zeros(9, 20), 1, torch.rand(9, 20).argsort(1), torch.randn(9, 20))
torch.linalg.cholesky(torch.eye(4) + 0.3)
torch.einsum("ij,jk->ik", table, table.T)
with torch.autocast("cpu", torch.bfloat16):
    F.linear(table, table)
torch.nn.MultiheadAttention(4, 2, dropout=0.5)(*torch.ones(3, 2, 1, 4))
torch.ones(3).to("cpu", torch.float16)
torch.eye(3).to_sparse().coalesce().values()
worker = threading.Thread(target=lambda: torch.sinh(table.detach()))
worker.start()
worker.join()
print(loss.item(), table.grad.sum().item(), torch.rand(1).item(), sys.argv[1:])
sys.stdout.flush()
import os; os._exit(0)
"""


def opcheck(folder, *arguments):
    command = [sys.executable, "-m", "opcheck", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder)


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capture")
    (folder / "train.py").write_text(PROGRAM)
    done = opcheck(folder, "capture", "-o", "specs", "--", sys.executable, "train.py", "-o", "x")
    assert done.returncode == 0, done.stderr
    return folder, done.stdout, {spec.op: list(expand(spec)) for spec in load_specs([folder / "specs"])}


# One test, since the capture is slow and a parallel run would repeat it for each.
def test_a_program_becomes_specs(captured):
    folder, said, cases = captured

    def only(op):
        (case,) = cases[op]
        return case

    alone = subprocess.run(
        [sys.executable, "train.py", "-o", "x"], capture_output=True, text=True, cwd=folder
    )
    assert alone.stdout and said.startswith(alone.stdout)

    assert only(f"{F}.silu").args[0].data.params == (-20, 20)
    gelu = only(f"{F}.gelu")
    assert (gelu.args[0].shape, gelu.args[0].strides) == ((30, 4, 8), (8, 240, 1))
    assert gelu.kwargs == {"approximate": "tanh"} and gelu.grad and not only("torch.erf").grad
    assert only("torch.ops.aten.slice.Tensor").grad
    assert "bfloat16" in {case.dtype for case in cases[f"{F}.linear"]}
    assert "torch.bmm" in cases or not hasattr(torch.overrides, "redispatch_function")
    assert only("torch.Tensor.to").args[1].name == "float16"
    assert only("torch.Tensor.bitwise_left_shift_").form == "inplace"
    assert only("torch.einsum").args[0] == "ij,jk->ik"
    assert {"torch.Tensor.square", "torch.sinh"} <= set(cases)

    assert only(f"{F}.embedding").args[0].data.params == (3, 50)
    assert {label for label in only(f"{F}.cross_entropy").args[1].data.params if label < 0} == {-100}
    assert only("torch.scatter").args[2].data.kind == "permutation"
    assert only("torch.linalg.cholesky").args[0].data.kind == "values"

    assert len(cases["torch.add"]) == 3 and f"{F}.dropout" not in cases
    listed = (folder / "specs" / "train.not-converted.txt").read_text()
    for reason in (
        "dropout: its result is random",
        "kept with dropout_p = 0",
        "sparse",
        "only in float arguments",
    ):
        assert reason in listed and reason in said

    done = opcheck(folder, "run", "specs", "--backend", "cpu", "--json", "report.json", "--jobs", "1")
    results = json.loads((folder / "report.json").read_text())["results"]
    assert len(results) == sum(map(len, cases.values())), done.stderr
    assert [
        (r["case"], r["status"], r.get("reason")) for r in results if r["status"] not in ("pass", "imprecise")
    ] == []


def test_a_program_without_torch_gives_no_specs(tmp_path):
    done = opcheck(tmp_path, "capture", "-o", "specs", "--", sys.executable, "-c", "raise SystemExit(7)")
    assert done.returncode == 3 and "status 7" in done.stderr and "did not import torch" in done.stderr


def test_a_program_that_does_not_exist(tmp_path):
    done = opcheck(tmp_path, "capture", "-o", "specs", "--", "train.py")
    assert done.returncode == 2 and "put `python` before" in done.stderr


def test_a_users_own_file_is_never_overwritten(tmp_path):
    (tmp_path / "mine.yaml").write_text("op: torch.exp\n")
    done = opcheck(tmp_path, "capture", "-o", "mine.yaml", "--", sys.executable, "-c", "print('ran')")
    assert done.returncode == 2 and not done.stdout and "opcheck did not write it" in done.stderr
    assert (tmp_path / "mine.yaml").read_text() == "op: torch.exp\n"
