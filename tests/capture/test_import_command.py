"""`opcheck import` on test files written in torch_npu's manner."""

import json
import math
import subprocess
import sys

import pytest

from opcheck.capture.conversion import Conversion
from opcheck.capture.writing import write_specs
from opcheck.cases.expand.specs import expand
from opcheck.spec.load import load_specs

F = "torch.nn.functional"
HEAD = """
import os, time, unittest
import numpy as np
import torch
import torch_npu
from torch_npu.testing.common_utils import SupportedDevices, create_common_tensor
from torch_npu.testing.decorator import Dtypes, instantiate_tests
from torch_npu.testing.testcase import TestCase, run_tests
"""
MANY = """
@instantiate_tests
class TestMany(TestCase):
    def test_formats(self):
        for dtype in (np.float16, np.float32):
            for code in (0, 29):
                host, device = create_common_tensor([dtype, code, (4, 16)], -3, 7)
                self.assertRtolEqual(torch.tan(host), torch.exp(device).cpu())

    def test_precision(self):
        x = torch.from_numpy(np.random.uniform(1, 2, 99).astype(np.float32)).to(torch.device("npu:0"))
        self.assertRtolEqual(0, torch.log(x), prec=0.01)
        self.assertRtolEqual(0, torch.log2(x))

    def test_module_backward(self):
        layer = torch.nn.Linear(3, 2).npu()
        layer(torch.randn(5, 3).npu()).cpu().sum().backward()

    def test_forms(self, device):
        x = torch.tensor([[1.5, float("nan")], [-0.0, 2.0]], device=device)
        torch.neg(x.t(), out=torch.empty(1).npu())
        x.abs_()
        torch_npu.npu_silu_(torch.rand(4).npu())
        torch._softmax(torch.rand(4).half().npu(), 0, True)
        torch.arange(5, device=x.device)

    def test_names(self):
        torch.nn.functional.softmax(torch.randn(4, 3, names=("N", "C")).npu(), "N")

    def test_errors(self):
        x = torch.ones(2, 3).npu()
        with self.assertRaisesRegex(RuntimeError, "ERR01002"):
            torch.mm(x, x)
        self.assertRaises(RuntimeError, torch.sqrt, x)

    @unittest.skip("for now")
    @SupportedDevices(["Ascend310P"])
    @Dtypes(torch.int32, torch.int8)
    def test_skipped(self, dtype):
        torch.sign(torch.tensor([1, -2], dtype=dtype).npu())

    def test_unknown(self):
        torch_npu.npu_giou(torch.ones(4).npu())

    def test_host_only(self):
        torch.cos(torch.ones(2))

if __name__ == "__main__":
    run_tests()
"""
DIES = """
class TestDies(TestCase):
    def test_first(self):
        torch.{}(torch.ones(2).npu())
    def test_second(self):
        {}
"""


def opcheck(folder, *arguments):
    command = [sys.executable, "-m", "opcheck", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder)


def test_a_folder_of_tests_becomes_specs(tmp_path):
    files = {"many": MANY, "aborts": DIES.format("sin", "os.abort()"), "broken": "def (:", "empty": ""}
    (tmp_path / "tests").mkdir()
    for name, source in files.items():
        (tmp_path / "tests" / f"test_{name}.py").write_text(HEAD + source)
    done = opcheck(tmp_path, "import", "tests", "-o", "specs", "--jobs", "1")
    assert done.returncode == 0 and "from 2 of 4 files" in done.stdout, done.stderr
    cases = {spec.op: list(expand(spec)) for spec in load_specs([tmp_path / "specs"])}

    assert not {"torch.tan", "torch.cos", "torch.Tensor.sum", "torch.sqrt"} & set(cases)
    found = {(case.dtype, case.args[0].npu_format, case.args[0].data.params) for case in cases["torch.exp"]}
    assert found == {(dtype, code, (-3, 7)) for dtype in ("float16", "float32") for code in (0, 29)}
    assert "matrix: {format: [0, 29]}" in (tmp_path / "specs" / "many.yaml").read_text()
    (log,), (log2,), (linear,), (neg,) = (
        cases[op] for op in ("torch.log", "torch.log2", f"{F}.linear", "torch.neg")
    )
    assert (log.tolerance.rtol, log.args[0].data.params, log2.tolerance) == (0.01, (1, 2), None)
    assert [tensor.grad for _, tensor in linear.inputs] == [False, True, True]
    assert (neg.form, neg.args[0].strides, repr(neg.args[0].data.params)) == (
        "out",
        (1, 2),
        "(1.5, -0.0, nan, 2.0)",
    )
    assert cases["torch.Tensor.abs_"][0].form == "inplace"
    assert cases["torch_npu.npu_silu_"][0].reference == f"{F}.silu" and cases["torch._softmax"][0].reference
    assert cases[f"{F}.softmax"][0].args[0].names == ("N", "C")
    assert "cannot be multiplied" in cases["torch.mm"][0].raises
    assert {case.dtype for case in cases["torch.sign"]} == {"int32", "int8"}
    assert {"torch.arange", "torch.sin"} <= set(cases)

    listed = (tmp_path / "specs" / "not-converted.txt").read_text().split("The main")[0].splitlines()[1:]
    expected = [
        ("test_aborts.py: test_second", "SIGABRT"),
        ("test_broken.py", "SyntaxError"),
        ("test_empty.py", "holds no test"),
        ("test_errors", "an error that the CPU does not raise"),
        ("test_host_only", "nothing on the NPU"),
        ("test_unknown", "npu_giou: it has no reference"),
    ]
    for line, (where, reason) in zip(listed, expected, strict=True):
        assert where in line and reason in line

    done = opcheck(tmp_path, "run", "specs", "--backend", "cpu", "--json", "report.json", "--jobs", "1")
    others = {
        r["op"]
        for r in json.loads((tmp_path / "report.json").read_text())["results"]
        if r["status"] != "pass"
    }
    assert done.returncode == 0 and others <= {"torch_npu.npu_silu_", "torch._softmax", f"{F}.softmax"}


def test_a_file_that_hangs_is_ended(tmp_path):
    (tmp_path / "hangs.py").write_text("import time\ntime.sleep(600)\n")
    done = opcheck(tmp_path, "import", "hangs.py", "-o", "specs", "--timeout", "0.5")
    assert done.returncode == 3 and "no answer within 0.5 s" in done.stdout


@pytest.mark.parametrize(("path", "cause"), [("absent", "no such file"), (".", "holds no test_")])
def test_wrong_paths(tmp_path, path, cause):
    done = opcheck(tmp_path, "import", path, "-o", "specs")
    assert done.returncode == 2 and cause in done.stderr


def test_what_is_written_reads_back_the_same(tmp_path):
    values = [
        "none",
        "None",
        "yes",
        "1e-3",
        "a, b]: #\n",
        "(1, 2)",
        "é",
        1e-7,
        1e22,
        -0.0,
        -math.inf,
        1 - 2j,
        None,
    ]
    entry = {"args": [{"shape": [1]}, *values], "dtypes": ["float32"]}
    write_specs(tmp_path / "odd.yaml", "a\nb: [", Conversion({"torch.add": [entry]}, []))
    ((case,),) = map(list, map(expand, load_specs([tmp_path / "odd.yaml"])))
    assert repr(case.args[1:]) == repr(tuple(values))
