import subprocess
import sys
from dataclasses import replace

import msgspec
import pytest
from click.testing import CliRunner
from exported_cases import noise, written
from judging import case_of

from opcheck.backends.registry import open_backend
from opcheck.cli.explain import command
from opcheck.core.settings import Settings
from opcheck.errors import NotAnOperator, UsageError
from opcheck.explain.finding import choose
from opcheck.judge.results import unjudged
from opcheck.judge.trial import Trial
from opcheck.report.io import read_report, write_report
from opcheck.report.model import Environment, Run

CASE = written("torch.exp", noise(3, 4))
ABORTS = """
import os, torch
KERNELS = {"torch.exp": lambda x: os.abort() if x.numel() > 2 else x.exp()}
"""


def report_of(folder, *results):
    write_report(folder / "report.json", Run(), Environment(), results)
    return str(folder / "report.json")


def explain(*words):
    return CliRunner().invoke(command, words, standalone_mode=False, catch_exceptions=False)


def test_a_crash_is_shrunk_and_its_script_crashes(tmp_path):
    kernels, script = tmp_path / "kernels.py", tmp_path / "script.py"
    kernels.write_text(ABORTS)
    crash = unjudged(CASE, "moved/kernels.py", "crash", "the process was killed by SIGABRT (Aborted)")
    words = [report_of(tmp_path, crash), "torch.exp", "--backend", kernels, "-o", script]
    done = subprocess.run(
        [sys.executable, "-m", "opcheck", "explain", *words], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "from 12 input elements to 3" in done.stderr
    assert "exit status -6" in done.stderr
    assert "kernel(x)" in script.read_text()


def test_a_finding_that_is_gone_gives_no_script(tmp_path):
    words = [report_of(tmp_path, unjudged(CASE, "cpu", "error", "it raised")), CASE.id]
    done = subprocess.run(
        [sys.executable, "-m", "opcheck", "explain", *words], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (3, "")
    assert "was error in the report, but is pass here" in done.stderr


def test_code_that_only_the_report_names_does_not_run(tmp_path):
    kernels = tmp_path / "kernels.py"
    kernels.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UsageError, match="add --backend"):
        explain(report_of(tmp_path, unjudged(CASE, str(kernels), "error", "")), CASE.id)
    assert not (tmp_path / "ran").exists()
    for function, words in (("kernels.run", "--module kernels"), ("torch.load", "not an operator")):
        with pytest.raises(NotAnOperator, match=words):
            explain(
                report_of(tmp_path, unjudged(replace(CASE, function=function), "cpu", "error", "")), CASE.id
            )


def test_choosing_a_finding(tmp_path):
    fine = msgspec.structs.replace(unjudged(CASE, "cpu", "skipped", ""), status="pass")
    results = [fine, unjudged(CASE, "npu:0", "error", ""), unjudged(CASE, "cuda", "crash", "")]
    report = read_report(report_of(tmp_path, *results))
    for pattern in (CASE.id, CASE.id[-10:], "torch.exp", "exp/*"):
        result, matches = choose(report, pattern, None)
        assert (result.backend, matches) == ("cuda", 2)
    assert choose(report, CASE.id, "npu:1")[0].backend == "npu:0"
    for pattern, backend, words in (
        (CASE.id[:-1], None, "did you mean"),
        (CASE.id, "cpu", r"not a finding \(pass\)"),
        (CASE.id, "xpu", "did not run on xpu"),
    ):
        with pytest.raises(UsageError, match=words):
            choose(report, pattern, backend)


@pytest.mark.may_skip
def test_an_error_in_the_forward_graph_is_shown_without_the_backward_one(tmp_path):
    pytest.importorskip("onnxruntime")
    case = case_of("torch.flip", {"shape": []}, [0], grad=True)
    if Trial(case, Settings()).judge(open_backend("onnxruntime", {})).status != "error":
        pytest.skip("this exporter can flip a rank-0 tensor")
    report = report_of(tmp_path, unjudged(case, "onnxruntime", "error", "an invalid graph"))
    done = explain(report, case.id, "--budget", "0", "-o", str(tmp_path / "script.py"))
    assert done.return_value == 0
    assert "make_fx" not in (tmp_path / "script.py").read_text()


@pytest.mark.may_skip
def test_a_backward_pass_that_breaks_in_the_reference_too_is_shown(tmp_path):
    case = case_of("group_norm", {"shape": [2, 4, 3]}, 2, bias={"shape": [4]}, grad=True)
    result = Trial(case, Settings()).judge(open_backend("cpu", {}))
    if result.status != "error":
        pytest.skip("this torch differentiates group_norm with a bias alone")
    done = explain(report_of(tmp_path, result), case.id, "--budget", "0", "-o", str(tmp_path / "script.py"))
    assert (done.return_value, "does not have a device" in done.output) == (0, True)
