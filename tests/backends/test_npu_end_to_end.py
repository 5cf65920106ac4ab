"""`opcheck run --backend npu`, as a user types it, on the double."""

import importlib.util
import json
import subprocess
import sys

import pytest
from on_npu_double import environment, needs_double

#: Operator -> how the double misbehaves in it, and the status of each of its cases.
FAULTS = {
    "tanh": ("queued", "error"),
    "exp": ("", "pass"),
    "sinh": ("fault", "error"),
    "cos": ("", "pass"),
    "cosh": ("poison", "error"),
    "sin": ("", "pass"),
    "erf": ("abort", "crash"),
    "expm1": ("fallback", "fallback"),
    "sigmoid": ("own_fallback", "fallback"),
    "atan": ("dtype", "unsupported"),
    "asinh": ("operator", "unsupported"),
    "erfc": ("memory", "error"),
    "floor": ("format", "mismatch"),
}


def run(folder, *arguments, env=None):
    command = [sys.executable, "-m", "opcheck", "run", *arguments, "--json", "report.json", "--jobs", "1"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=env)
    report = folder / "report.json"
    return done, json.loads(report.read_text())["results"] if report.exists() else []


@needs_double
def test_each_misbehaviour_is_caught_and_spoils_no_other_case(tmp_path):
    cases = [{"args": [{"shape": [4, size], "npu_format": 29}]} for size in (16, 17)]
    specs = [{"op": f"torch.{name}", "cases": cases} for name in FAULTS]
    specs.append({"op": "torch.nn.functional.gelu", "cases": cases})
    (tmp_path / "specs.yaml").write_text(json.dumps(specs))
    faults = {"gelu": "tanh", **{name: fault for name, (fault, _) in FAULTS.items()}}
    done, results = run(tmp_path, "specs.yaml", "--backend", "npu", env=environment(faults=faults))
    assert done.returncode == 1, done.stderr
    expected = [("gelu", "mismatch"), *((name, status) for name, (_, status) in FAULTS.items())]
    assert sorted((r["op"].rpartition(".")[2], r["status"]) for r in results) == sorted(2 * expected)
    assert all("the last words" in r["log"] for r in results if r["status"] == "crash")


@needs_double
def test_a_sound_npu_passes_the_torch_npu_suite(tmp_path):
    done, results = run(
        tmp_path, "--suite", "torch_npu", "--level", "smoke", "--backend", "npu", env=environment()
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert {"torch_npu.npu_silu_", "torch._softmax"} <= {r["op"] for r in results if r["status"] == "pass"}


@pytest.mark.skipif(importlib.util.find_spec("torch_npu") is not None, reason="torch_npu is installed")
def test_without_torch_npu_it_says_what_to_do(tmp_path):
    done, _ = run(tmp_path, "--op", "torch.exp", "--backend", "npu")
    assert done.returncode == 3 and "Traceback" not in done.stderr
    assert "torch_npu is not installed" in done.stderr and "pip install" in done.stderr
