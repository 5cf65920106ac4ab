"""`opcheck run`: what it selects, what it refuses, and how it exits."""

import io
import json
import subprocess
import sys

import pytest
from rich.console import Console
from runner.runner_harness import write_kernels, write_spec

from opcheck.runner.progress import Progress
from opcheck.runner.workers.protocol import Job, Verdict


@pytest.fixture
def spec(tmp_path):
    return write_spec(tmp_path, [1, 2, 3], ["torch.neg", "torch.abs"])


def test_a_clean_run_reports_everything_in_order(run, spec, tmp_path):
    done = run(spec, "--backend", "cpu", "--seed", 5, "--rtol", "fp16=1e-2", "--atol", "0")
    assert done.code == 0 and str(done.path) in done.out
    assert [(r["op"], r["status"]) for r in done.results] == [("torch.neg", "pass")] * 3 + [
        ("torch.abs", "pass")
    ] * 3
    asked = done.report["run"]
    assert (asked["seed"], asked["rtol"], asked["atol"], asked["planned"]) == (
        5,
        {"float16": 0.01},
        {"*": 0},
        6,
    )
    assert done.report["environment"]["versions"]["torch"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.json", "spec.yaml"]


def test_findings_exit_1_unless_forgiven(run, spec, tmp_path):
    job = spec, "--backend", write_kernels(tmp_path, "if n == 2: return x")
    done = run(*job)
    assert (done.code, done.statuses()) == (1, {1: "pass", 2: "mismatch", 3: "pass"})
    assert [result.get("source") for result in done.results] == [None, str(spec), None]
    assert run(*job, "--exit-zero").code == 0
    (tmp_path / "known.yaml").write_text("- {op: torch.neg, status: mismatch, reason: being mended}")
    known = run(*job, "--known", tmp_path / "known.yaml")
    assert known.code == 0 and known.by_size()[2]["known"] == "being mended"
    assert run(*job, "--case", done.by_size()[2]["case"]).results == [done.by_size()[2]]


def test_only_a_new_finding_points_to_explain(run, spec, tmp_path):
    job = spec, "--backend", write_kernels(tmp_path, "if n == 2: return x")
    done = run(*job, name="my report.json")
    assert done.out.splitlines()[-1].endswith(f"opcheck explain '{done.path}' CASE")
    (tmp_path / "known.yaml").write_text("- {op: torch.neg, status: mismatch, reason: being mended}")
    assert "opcheck explain" not in run(*job, "--known", tmp_path / "known.yaml").out
    assert "opcheck explain" not in run(spec, "--backend", "cpu").out


def test_nothing_compared_exits_3_even_with_exit_zero(run, tmp_path):
    kernels = write_kernels(tmp_path, "raise NotImplementedError")
    assert run(write_spec(tmp_path, [1]), "--backend", kernels, "--exit-zero").code == 3


def write_cumsum(folder, dims):
    """torch refuses every dimension above 1."""
    cases = f"[{{args: [{{shape: [3, 4]}}, $dim], matrix: {{dim: {dims}}}}}]"
    (folder / "s.yaml").write_text(f"# a comment\n{{op: torch.cumsum, cases: {cases}}}")
    return folder / "s.yaml", "--backend", "cpu"


def test_a_spec_whose_reference_mostly_raises_is_an_error_however_it_is_cut(run, tmp_path):
    job = write_cumsum(tmp_path, [2, 0, 3, 1, 4])
    for cut, count in (([], 5), (["--shard", "1/5"], 1)):
        done = run(*job, "--exit-zero", *cut)
        assert done.code == 2 and len(done.results) == count
        assert "s.yaml:2: nothing can be checked in 3 of 5 cases" in done.err and "out of range" in done.err


def test_a_few_raising_cases_fail_only_a_strict_run(run, tmp_path):
    job = write_cumsum(tmp_path, [2, 0, 3, 1, 4, -1, -2])
    assert run(*job).code == 0
    assert run(*job, "--shard", "1/2").code == 0  # Three of its four cases raise.
    strict = run(*job, "--strict")
    assert strict.code == 1 and "3 of 7 cases" in strict.err


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["--op", "negg"], 2, "did you mean 'neg'"),
        (["--op", "torch.neg", "--op", "torch.abz"], 2, "did you mean 'torch.abs'"),
        (["--dtype", "flaot32"], 2, "did you mean 'float32'"),
        (["--dtype", "half"], 2, "are in float32"),
        (["--case", "neg/float32/9*"], 2, "matches no case"),
        (["--rtol", "tight"], 2, "finite number"),
        (["--rtol", "nan"], 2, "finite number"),
        (["--atol", "-1"], 2, "finite number"),
        (["--atol", "float17=1"], 2, "unknown dtype"),
        (["--shard", "0/2"], 2, "from 1 to N"),
        (["--shard", "3/2"], 2, "from 1 to N"),
        (["--timeout", "nan"], 2, "above 0"),
        (["--backend-option", "tf32"], 2, "KEY=VALUE"),
        (["--backend-option", "speed=11"], 2, "speed"),
        (["--backend", "npu:0,0"], 2, "each device once"),
        (["--backend", "cdua"], 2, "did you mean 'cuda'"),
        (["--backend", "cuda:63"], 3, "not available"),
        (["--json", "spec.yaml/report.json"], 2, "cannot write"),
        (["--json", "spec.yaml"], 2, "overwrite"),
        (["--ray", "local"], 2, "running cluster"),
        (["--ray", "auto", "--backend", "npu:0,1"], 2, "Ray picks the devices"),
    ],
)
def test_wrong_usage_is_refused_before_anything_runs(run, spec, args, code, words):
    done = run(spec, "--backend", "cpu", *args)
    assert done.code == code and words in done.err
    assert "Running" not in done.err and "Traceback" not in done.err and not done.path.exists()


def test_an_operator_that_does_not_exist_is_an_error_in_its_spec(run, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "# one\nop: torch.sigmiod\ndtypes: [float32]\ncases: [{args: [{shape: [2]}]}]"
    )
    done = run(tmp_path / "s.yaml", "--backend", "cpu")
    assert done.code == 2 and "s.yaml:2" in done.err and "torch.sigmoid" in done.err


def test_a_kernel_needs_a_spec_somewhere(run, spec, tmp_path):
    silu = "torch.nn.functional.silu"
    done = run(spec, "--backend", write_kernels(tmp_path, "pass", ["torch.neg", silu + "e"]))
    assert done.code == 2 and f"did you mean '{silu}'" in done.err
    assert run(spec, "--backend", write_kernels(tmp_path, "pass", ["torch.neg", silu])).code == 0
    done = run(spec, "--backend", write_kernels(tmp_path, "pass", [silu]))
    assert done.code == 3 and silu in done.err


def test_the_parent_never_imports_torch(spec, tmp_path, cold):
    script = (
        "import atexit, sys; from opcheck.cli import main; "
        "atexit.register(lambda: print('torch' in sys.modules or 'ml_dtypes' in sys.modules)); main()"
    )
    args = ["run", spec, "--backend", "cpu", "--json", "/dev/stdout"]
    done = subprocess.run([sys.executable, "-c", script, *args], capture_output=True, text=True, cwd=tmp_path)
    report, _, imported = done.stdout.rstrip().rpartition("\n")
    assert (done.returncode, imported, len(json.loads(report)["results"])) == (0, "False", 6)


class _Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("file", [io.StringIO, _Terminal])
def test_progress_is_a_bar_on_a_terminal_and_lines_in_a_log(file, monkeypatch):
    monkeypatch.setattr("opcheck.runner.progress._FIRST_LINE", 0)
    console = Console(file=file(), force_terminal=True, _environ={"TERM": "xterm"})
    progress = Progress(console)
    progress.start(4, 1)
    progress.add([Verdict(Job(0, 0, 0, 1), "mismatch", b"")])
    progress.stop()
    shown = console.file.getvalue()
    assert "2/4" in shown and "1 flagged" in shown
    assert ("\x1b" in shown) == (file is _Terminal)
