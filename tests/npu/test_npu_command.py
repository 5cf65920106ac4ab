"""`opcheck run --backend npu`, as a user types it, on the real torch_npu."""

import importlib.util
import json
import subprocess
import sys

import pytest
from on_npu import environment, needs_wheel

F = "torch.nn.functional"
#: Operator, its input, and the status of its case, in the order in which they run.
CASES = [
    (f"{F}.silu", {"grad": True}, "pass"),
    ("torch.tanh", {}, "error"),
    (f"{F}.silu", {"npu_format": 3}, "pass"),
    (f"{F}.silu", {"npu_format": 29}, "mismatch"),
    ("torch.cos", {}, "timeout"),
    (f"{F}.softplus", {"grad": True}, "mismatch"),
    ("torch.special.bessel_j0", {}, "fallback"),
    (f"{F}.softplus", {}, "pass"),
    (f"{F}.gelu", {}, "mismatch"),
    ("torch.erf", {}, "crash"),
]
FAULTS = {
    "aclnnTanh": "fault 507015 aicore exception",
    "Swish": "untiled",
    "aclnnCos": "hang",
    "aclnnSoftplusBackward": "wrong",
    "aclnnErf": "abort",
}


def run(folder, *arguments, env=None):
    command = [sys.executable, "-m", "opcheck", "run", *arguments, "--json", "report.json", "--jobs", "1"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=env)
    report = folder / "report.json"
    return done, json.loads(report.read_text())["results"] if report.exists() else []


@needs_wheel
def test_each_misbehaviour_is_caught_and_spoils_no_other_case(tmp_path):
    """The CPU goes first: torch_npu has no backward pass in a process where the CPU had one before it."""
    specs = [
        {
            "op": op,
            "name": f"case{at}",
            "grad": "grad" in x,
            "cases": [{"args": [{"shape": [2, 3, 4, 5], **x}]}],
        }
        for at, (op, x, _) in enumerate(CASES)
    ]
    (tmp_path / "specs.yaml").write_text(json.dumps(specs))
    flags = ("--backend", "cpu", "--backend", "npu", "--timeout", "3")
    done, results = run(tmp_path, "specs.yaml", *flags, env=environment(**FAULTS))
    assert done.returncode == 1, done.stderr
    on_npu = sorted((result for result in results if result["backend"] == "npu"), key=lambda r: r["spec"])
    assert [result["status"] for result in on_npu] == [status for _, _, status in CASES]
    assert "device fault" in on_npu[1]["reason"] and "aclnnErf: aicore exception" in on_npu[-1]["log"]
    assert "--known torch_npu" in done.stdout


@pytest.mark.skipif(importlib.util.find_spec("torch_npu") is not None, reason="torch_npu is installed")
def test_without_torch_npu_it_says_what_to_do(tmp_path):
    done, _ = run(tmp_path, "--op", "torch.exp", "--backend", "npu")
    assert done.returncode == 3 and "Traceback" not in done.stderr
    assert "torch_npu is not installed" in done.stderr and "pip install" in done.stderr
