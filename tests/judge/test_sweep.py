import json
import subprocess
import sys

import pytest
import torch

from opcheck.cases.data.tensors import make_inputs
from opcheck.errors import UsageError
from opcheck.report.model import Check, Result, Sweep
from opcheck.sweep.blocks import blocks_of, operator_named
from opcheck.sweep.total import MOST_RANGES, Total

KERNEL = """
import torch
def tanh(x):
    return torch.where((x >= 2) & (x <= 3), x.detach(), x.double().tanh().to(x.dtype))
KERNELS = {"torch.tanh": tanh}
"""


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_bit_pattern_comes_once_in_ascending_order(dtype):
    (case,) = blocks_of("torch.exp", dtype, {}, False, [])
    (x,) = make_inputs(case, 0)
    assert x.view(torch.int16).unique().numel() == 65536
    numbers = x[~x.isnan()]
    assert (numbers[1:] >= numbers[:-1]).all()


def test_float32_is_stratified_or_exhaustive():
    (case,) = blocks_of("torch.exp", "float32", {}, False, [])
    (x,) = make_inputs(case, 0)
    assert (x.view(torch.int32) >> 12).unique().numel() == 2**20
    assert all((x == value).any() for value in (0.0, 1.0, -0.5, float("inf")))
    cases = list(blocks_of("torch.exp", "float32", {}, True, []))
    assert sum(case.numel for case in cases) == 2**32
    first, second = (make_inputs(case, 0)[0].view(torch.int32) for case in cases[2048:2050])
    assert torch.equal(torch.cat([first, second]), torch.arange(2**21, dtype=torch.int32))


def test_names_and_operators_that_cannot_be_swept():
    assert operator_named("silu") == "torch.nn.functional.silu"
    with pytest.raises(UsageError, match=r"did you mean 'torch\.sigmoid'"):
        operator_named("sigmiod")
    with pytest.raises(UsageError, match="not elementwise"):
        blocks_of("torch.sum", "float16", {}, False, [])


def test_blocks_add_up_and_ranges_stay_few():
    total = Total("whole")
    for block in range(100):
        failing = [(float(block), block + 0.5)] if block else []
        sweep = Sweep(10, 0.5 if block else 1.0, float(block), float(block), failing, [(block, 1.0)] * 8)
        status = "mismatch" if block else "pass"
        total.add(
            Result("b", "op", "cpu", "float32", status, [Check("output", status, 0.0, block, sweep=sweep)])
        )
    result = total.result()
    sweep = result.checks[0].sweep
    assert (result.status, sweep.inputs, sweep.worst_input) == ("mismatch", 1000, 99.0)
    assert sweep.correctly_rounded == pytest.approx(0.505)
    assert (len(sweep.failing), sweep.failing[0][0], sweep.failing[-1][1]) == (MOST_RANGES, 1.0, 99.5)
    assert len(sweep.curve) <= 512


def test_a_sweep_names_the_range_that_fails(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNEL)
    command = ["sweep", "tanh", "--dtype", "fp16", "--backend", "kernels.py", "--json", "out.json"]
    done = subprocess.run(
        [sys.executable, "-m", "opcheck", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    (result,) = json.loads((tmp_path / "out.json").read_text())["results"]
    for check in result["checks"][:2]:
        assert (check["sweep"]["inputs"], check["sweep"]["failing"], check["failed"]) == (
            65536,
            [[2.0, 3.0]],
            513,
        )
    assert result["checks"][0]["sweep"]["correctly_rounded"] == pytest.approx(1 - 513 / 65536, abs=1e-4)
    assert "2.0 to 3.0" in done.stdout
    sweep = result["checks"][0]["sweep"]
    inside = {name: sum(2 <= x <= 3 for x, _ in sweep[name]) for name in ("curve", "close_up")}
    assert inside["curve"] < 10 < 200 < inside["close_up"] and len(sweep["close_up"]) <= 512
