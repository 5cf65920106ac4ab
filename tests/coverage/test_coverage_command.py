"""`opcheck coverage` counts an operator only where its result would be, or was, compared."""

import json
import subprocess
import sys

import pytest
import torch
from on_npu import environment, needs_wheel

from opcheck.cases.expand.specs import expand
from opcheck.coverage.samples import Compared, choose, compared_in
from opcheck.report.model import Check, Result
from opcheck.spec.load import parse_spec

SPECS = """
- {op: mine.crashes, reference: torch.neg, cases: [{args: [{shape: [3]}]}]}
- {op: mine.hangs, reference: torch.neg, cases: [{args: [{shape: [3]}]}]}
- {op: mine.unchecked, cases: [{args: [{shape: [3]}]}]}
- {op: torch.nn.functional.softplus, dtypes: [float32, bfloat16], grad: true, cases: [{args: [{shape: [3]}]}]}
- {op: torch.nn.functional.dropout, cases: [{args: [{shape: [30]}]}]}
- {op: torch.Tensor.exponential_, cases: [{args: [{shape: [30]}]}]}
- {op: torch.cos, cases: [{args: [{shape: [0]}]}]}
- {op: torch.tan, cases: [{args: [{shape: [3]}, 2], raises: it takes one argument}]}
- {op: torch.mean, cases: [{args: [{shape: [3, 5]}, 1]}]}
- {op: torch.arange, cases: [{args: [5]}]}
"""
MODULE = """
import os, time
def crashes(x): os.abort()
def hangs(x): time.sleep(600)
def unchecked(x): return x.sinh()
"""
NPU_SPECS = """
- {op: torch.nn.functional.silu, dtypes: [float32, float16], grad: true, cases: [{args: [{shape: [3]}]}]}
- {op: torch._foreach_exp_, cases: [{args: [[{shape: [3]}, {shape: [4]}]]}]}
- {op: torch_npu.npu_fast_gelu, reference: opcheck.references.npu_fast_gelu, cases: [{args: [{shape: [3]}]}]}
- {op: torch.var, cases: [{args: [{shape: [3, 5]}, 1], kwargs: {correction: 0.5}}]}
"""
#: Runs the command, and fails if that imported torch.
MAIN = (
    "import sys; from opcheck.cli import _exit_code; code = _exit_code(); "
    "sys.exit('torch was imported' if 'torch' in sys.modules else code)"
)


def opcheck(folder, *args, code=0, env=None):
    command = [sys.executable, "-c", MAIN, *args]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == code, done.stderr
    return done.stdout or done.stderr


def by_name(library):
    reached = {found["name"]: (found["forward"], found["backward"]) for found in library["operators"]}
    assert (library["reached"], library["native"]) == (len(reached), len(reached) + len(library["missing"]))
    return reached, {missed["name"]: missed["why"] for missed in library["missing"]}


@pytest.mark.may_skip
@pytest.mark.skipif(torch.__version__ < "2.7", reason="the profiler names no overloads")
def test_only_what_is_compared_counts_and_a_crash_or_a_hang_costs_one_case(tmp_path):
    (tmp_path / "specs.yaml").write_text(SPECS)
    (tmp_path / "mine.py").write_text(MODULE)
    flags = ("--backend", "cpu", "--module", "mine", "--timeout", "2", "--format", "json")
    found = json.loads(opcheck(tmp_path, "coverage", "specs.yaml", *flags))
    reached, why = by_name(found)
    assert reached["softplus"] == (["float32", "bfloat16"], [])
    assert reached["softplus_backward"] == ([], ["float32", "bfloat16"])
    assert {"mean", "arange", "bernoulli_"} <= reached.keys()
    assert [why[name] for name in ("exponential_", "sinh", "cos")] == ["not compared"] * 3
    assert (why["sum"], why["empty"], why["tan"]) == ("inside", "no values", "no case")
    crash, hang = found["lost"].values()
    assert "SIGABRT" in crash and hang == "no answer within 2 s"


@needs_wheel
def test_the_real_wheel_with_and_without_a_report(tmp_path):
    (tmp_path / "specs.yaml").write_text(NPU_SPECS)
    env = environment()
    found = json.loads(opcheck(tmp_path, "coverage", "specs.yaml", "--format", "json", env=env))
    reached, why = by_name(found)
    assert (found["backend"], found["native"]) == ("npu", 619)
    assert reached["silu_backward"] == ([], ["float32", "float16"])
    assert "_foreach_exp_" in reached and why["_foreach_exp"] == "no case"
    assert why["var"] == "not compared", "torch_npu computes this one on the host"
    assert "npu_fast_gelu" in by_name(next(it for it in found["libraries"] if it["name"] == "npu"))[0]

    opcheck(tmp_path, "run", "specs.yaml", "--backend", "npu", "--op", "silu", "--json", "r.json", env=env)
    report = json.loads((tmp_path / "r.json").read_text())
    for check in next(result for result in report["results"] if result["dtype"] == "float16")["checks"]:
        if check["name"] == "grad[0]":
            check["status"] = "unsupported"
    (tmp_path / "r.json").write_text(json.dumps(report))
    lines = [line.split() for line in opcheck(tmp_path, "coverage", "r.json", env=env).splitlines()]
    assert lines[1:3] == [["aten::silu", "f32", "f16", "-"], ["aten::silu_backward", "-", "f32"]]
    assert " ".join(lines[-1]) == "npu: 2 of 619 native operators reached"


def test_a_backend_with_no_dispatcher_is_refused(tmp_path):
    assert "registers no operators" in opcheck(tmp_path, "coverage", "--backend", "onnxruntime", code=2)


@pytest.mark.parametrize(
    ("output", "grad", "expected"),
    [
        (Check("output", "mismatch", total=3), Check("grad[0]", "fallback"), (True, False)),
        (Check("output", "skipped", total=3, open=3), Check("grad[0]", "pass", total=3), (False, True)),
        (Check("output", "mismatch", cause="shape"), Check("inputs", "pass"), (False, False)),
    ],
)
def test_what_a_report_compared(output, grad, expected):
    assert compared_in(Result("id", "op", "npu", "float32", "pass", [output, grad])) == expected


def test_each_mode_is_traced_at_each_rank_and_only_among_the_cases_that_ran():
    call = {"args": [{"shape": "$shape"}], "kwargs": {"mode": "$mode", "size": "$size"}}
    matrix = {"shape": [[1, 1, 4], [1, 1, 4, 4]], "mode": ["nearest", "area"], "size": [2, 3]}
    spec = parse_spec({"op": "torch.nn.functional.interpolate", "cases": [{**call, "matrix": matrix}]})
    cases = list(expand(spec))
    assert [case for case, _ in choose(cases, None)] == cases[::2]
    assert choose(cases, {cases[1].id: Compared(True, False)}) == [(cases[1], (True, False))]
