"""`opcheck import` on tests of operators for which opcheck has no reference."""

import json
import os
import subprocess
import sys

import pytest

from opcheck.capture.subjects import lost_subject
from opcheck.errors import FileError
from opcheck.spec.load import load_specs

HEAD = """
import numpy as np
import pytest
import torch
import torch_npu
import team_ops
from torch_npu.contrib.function import anything
from torch_npu.testing.testcase import TestCase
"""
USABLE = """
OFFSET = 0.5

def shifted(x):
    return x.float() + OFFSET

class TestUsable(TestCase):
    def setUp(self):
        self.gain = 3

    def golden(self, weight, x, power):
        y = (shifted(x.npu()) * weight.float()) ** power
        return y.sum(-1).cpu(), (self.gain * y).to(x.dtype)

    def test_method_first(self):
        for dtype in (torch.float16, torch.float32):
            x, weight = torch.rand(9, 20).to(dtype), torch.rand(20).to(dtype)
            total, y = self.golden(weight, x, 2)
            out, out_total = torch_npu.npu_gate(x.npu(), weight=weight.npu(), power=2, layout="BS")
            self.assertRtolEqual(y, out.cpu())
            self.assertRtolEqual(total.numpy(), out_total.cpu().numpy())

def in_numpy(a):
    return np.tanh(a.astype(np.float32)) - a.astype("float32")

@pytest.mark.parametrize("size", [70, 90])
def test_numpy_afterwards(size):
    a = np.random.uniform(-0.1, 0.1, size).astype(np.float32)
    out = torch.ops.npu.npu_shrink(torch.from_numpy(a).npu())
    assert np.allclose(out.cpu().numpy(), in_numpy(a))

def cubed(x):
    return x.float() ** 3

def test_own_module():
    x = torch.randn(80).half()
    torch.testing.assert_close(team_ops.cube(x.npu()).float().cpu(), cubed(x))

def test_own_library():
    x = torch.randn(80)
    assert torch.allclose(torch.ops.team.twice(x.npu()).cpu(), team_ops.twice_on_cpu(x))

def to_int32(x, scales):
    return (x / scales).round().int()

def test_a_mode_that_opcheck_lacks():
    x, scales = torch.randn(9, 20), torch.rand(20) + 0.5
    out = torch_npu.npu_quantize(x.npu(), scales.npu(), None, torch.int32)
    assert torch.equal(out.cpu(), to_int32(x, scales))

def test_nothing_is_returned():
    torch_npu._npu_group_topk(torch.randn(9, 20).half().npu(), k=2, group_num=4)
"""
UNUSABLE = """
calls = 0

def masked(x, mask):
    return x * mask

def doubled(x):
    return x * 2

def counting(x):
    global calls
    calls += 1
    return x * calls

class TestUnusable(TestCase):
    def test_all(self):
        global calls
        calls, x, other = 7, torch.rand(10, 10), torch.rand(10, 10)
        self.assertRtolEqual(x * 5, torch_npu.npu_inline(x.npu()))
        self.assertRtolEqual(masked(x, other), torch_npu.npu_hidden(x.npu()))
        self.assertRtolEqual(counting(x), torch_npu.npu_stateful(x.npu()))
        self.assertRtolEqual(doubled(x), torch_npu.npu_sliced(x.npu())[:, :10])
        self.assertRtolEqual(doubled(x), torch_npu.npu_derived(x.npu(), (x / x.sum()).npu()))
        causal = torch.ones(10, 10).tril().bool()
        self.assertRtolEqual(masked(x, causal), torch_npu.npu_causal(x.npu(), causal.npu()))
"""
TEAM_OPS = """
import torch

torch.library.define("team::twice", "(Tensor x) -> Tensor")

def cube(x):
    raise RuntimeError("needs an NPU")

def twice_on_cpu(x):
    return x + x
"""
KERNELS = """
import torch

def gate(x, weight, power, layout):
    y = ((x.double() + 0.5) * weight.double()) ** power
    return (3 * y).to(x.dtype), y.sum(-1).float()

KERNELS = {
    "torch_npu.npu_gate": gate,
    "torch.ops.npu.npu_shrink": lambda x: (x.double().tanh() - x.double()).float(),
    "team_ops.cube": lambda x: x**3,
    "torch.ops.team.twice": lambda x: x * 2.01,
}
"""


def opcheck(folder, *arguments, **variables):
    command = [sys.executable, "-m", "opcheck", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder, env=os.environ | variables)


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    files = {
        "test_gate": HEAD + USABLE,
        "test_hidden": HEAD + UNUSABLE,
        "team_ops": TEAM_OPS,
        "kernels": KERNELS,
    }
    for name, source in files.items():
        (folder / f"{name}.py").write_text(source)
    done = opcheck(folder, "import", ".", "-o", "specs", "--module", "team_ops", "--jobs", "1")
    assert done.returncode == 0, done.stderr
    return folder, done.stdout


def test_a_tests_own_function_judges_a_kernel(imported):
    folder, printed = imported
    flags = "--module team_ops --module imported_references"
    assert f"opcheck run specs {flags}" in printed
    arguments = f"run specs {flags} --backend kernels.py --json report.json --jobs 1"
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    done = opcheck(folder, *arguments.split(), PYTHONPATH=os.pathsep.join(["specs", *inherited]))
    assert done.returncode == 1, done.stderr
    results = json.loads((folder / "report.json").read_text())["results"]
    assert sorted((r["op"].rpartition(".")[2], r["dtype"], r["status"]) for r in results) == [
        ("cube", "float16", "pass"),
        ("npu_gate", "float16", "pass"),
        ("npu_gate", "float32", "pass"),
        ("npu_shrink", "float32", "pass"),
        ("npu_shrink", "float32", "pass"),
        ("twice", "float32", "mismatch"),
    ]
    # The test's formula cancels in float32, so only a copy that stays in float64 agrees this well.
    assert all(r["checks"][0]["max_ulp"] <= 0.51 for r in results if "shrink" in r["op"])


def test_the_reference_is_opchecks_only_where_that_has_the_mode(imported):
    written = (imported[0] / "specs" / "gate.yaml").read_text()
    assert "imported_references.gate.npu_quantize_reference" in written
    assert "opcheck.references._npu_group_topk" in written


@pytest.mark.parametrize(
    ("op", "missing"),
    [
        ("inline", "not what one of the test's functions returned"),
        ("hidden", "masked takes a tensor `mask` that is none of the operator's arguments"),
        ("stateful", "counting does not give the expected values again"),
        ("sliced", "only a part of its result"),
        ("derived", "doubled does not take the operator's args[1]"),
        ("causal", "triangular mask"),
    ],
)
def test_a_skeleton_names_what_is_missing(imported, op, missing):
    blocks = (imported[0] / "specs" / "hidden.todo").read_text().split("\n\n")
    (block,) = (block for block in blocks if f"op: torch_npu.npu_{op}\n" in block)
    assert missing in block and "reference: TODO" in block


def test_a_skeleton_cannot_be_run(imported, tmp_path):
    (tmp_path / "renamed.yaml").write_text((imported[0] / "specs" / "hidden.todo").read_text())
    with pytest.raises(FileError, match="TODO"):
        load_specs([tmp_path / "renamed.yaml"])


def test_files_that_lost_their_operator_are_listed(imported):
    folder, printed = imported
    listed = "lost in 1 of 2 files:\n  test_hidden.py: torch_npu.npu_hidden (skeleton: specs/hidden.todo)"
    assert listed in printed and listed in (folder / "specs" / "not-converted.txt").read_text()


@pytest.mark.parametrize(
    ("name", "source", "kept", "lost", "subject"),
    [
        ("test_mish_backward", "", ["torch_npu.npu_mish"], ["torch.randn"], None),
        ("test_random", "", ["torch.Tensor.to"], ["torch.Tensor.random_"], "torch.Tensor.random_"),
        ("test_npu_scale", "torch_npu.npu_scale(x)", ["torch.mul"], [], "torch_npu.npu_scale"),
        ("test_views", "", ["torch.permute"], [], None),
        ("test_model", "", ["torch.zeros"], [], ""),
    ],
)
def test_the_main_operator_is_told_by_the_files_name(tmp_path, name, source, kept, lost, subject):
    (tmp_path / f"{name}.py").write_text(source)
    assert lost_subject(tmp_path / f"{name}.py", kept, lost) == subject


def test_a_module_that_is_not_there_is_refused(imported):
    done = opcheck(imported[0], "import", "test_gate.py", "-o", "other", "--module", "team_opz")
    assert done.returncode == 2 and "--module team_opz cannot be imported" in done.stderr
