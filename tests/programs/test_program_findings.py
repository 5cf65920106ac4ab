"""What becomes of a failing program: it is shrunk, named, merged with its like, saved and explained."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from programs.program_cases import Miscompiler, judged, program
from report.samples import opcheck
from runner.runner_harness import spawn, wait_for

from opcheck.core.programs.syntax import read_source
from opcheck.explain.facts import input_values
from opcheck.explain.finding import Failure
from opcheck.explain.programs.levels import level_note, lowest_level
from opcheck.explain.programs.shrink import ALONE, TOGETHER, StatementShrinker, Subject, TensorShrinker
from opcheck.report.io import read_report
from opcheck.report.model import BackendInfo

SUBJECT = Subject(lambda case: judged(case, Miscompiler()), lambda function, *args: function(*args), 0)
AROUND = "a = torch.tanh(x) * y; b = a.clone(); b[0] = 1; {}; return torch.sum(c * c * c, 0) + 1, a.T"


def shrunk(middle, met=None, **keys):
    case = program(AROUND.format(middle), x=[6, 7], y=[7], **keys)
    shrinker = StatementShrinker(case, SUBJECT.judge(case), SUBJECT, 60)
    shrinker.shrink(met or {})
    assert shrinker.finished
    return shrinker


def test_two_operators_are_left_on_the_smallest_tensors():
    earlier = {"after": [{"kwargs": {"x": {"shape": [3, 7]}, "y": {"shape": [7]}}}]}
    keys = {"spec": {"dynamic": True, "grad": True}, "case": earlier, "dtype": "float16"}
    cut = shrunk("s = b + 2; t = torch.neg(s); c = t.view(-1, 7)", **keys)
    assert cut.program.body == ["v0 = x0 + 2", "v1 = torch.neg(v0)", "return v1"]
    case = cut.case
    assert (cut.result.op, cut.note(), case.dtype) == ("program.add+neg", TOGETHER, "float32")
    assert not (case.after or case.dynamic or case.grad)
    sizing = TensorShrinker(case, Failure.of(cut.result).check, SUBJECT, 60)
    sizing.shrink(lambda call: input_values(call, 0))
    assert 5 <= sizing.sample.case.numel <= 6


def test_a_fault_of_one_operator_gets_that_operators_name():
    cut = shrunk("c = torch.cos(b)")
    assert (cut.result.op, cut.note()) == ("torch.cos", ALONE)


def test_a_bug_that_was_met_before_takes_one_try():
    cut = shrunk("s = b + 2; c = torch.neg(s)", met={"program.first": ("torch.add", "torch.neg")})
    assert (cut.same_as, cut.tries) == ("program.first", 1)


def test_an_error_is_shrunk_too_and_sizes_in_the_text_follow_their_axis():
    cut = shrunk("r = torch.roll(b, 1); c = torch.flip(r, [0])")
    assert (cut.result.op, cut.result.status) == ("program.flip+roll", "error")
    case = program("a = x + 1; b = torch.neg(a); return b.view(40)", x=[40])
    sizing = TensorShrinker(case, Failure.of(SUBJECT.judge(case)).check, SUBJECT, 60)
    sizing.shrink(lambda call: input_values(call, 0))
    assert read_source(sizing.sample.case.function).results == ("b.view(5)",)


def test_shrinking_does_not_walk_onto_a_step():
    case = program("a = x / 2; b = torch.floor(a); c = b + 1; d = torch.neg(c); return d", x=[5])
    tried = []
    subject = Subject(lambda each: tried.append(each) or SUBJECT.judge(each), SUBJECT.ask, 0)
    TensorShrinker(case, Failure.of(SUBJECT.judge(case)).check, subject, 60).shrink(
        lambda c: input_values(c, 0)
    )
    assert tried and not any((input_values(each, 0)["0"] % 2 == 0).any() for each in tried)


def test_the_lowest_failing_level_is_named():
    backend = BackendInfo("onnxruntime", options={"optimization": "all"})
    levels = [
        lowest_level(backend, failing.__contains__) for failing in (["extended"], ["none", "basic"], [])
    ]
    assert levels == ["extended", "none", "all"] and "optimization=extended" in level_note(levels[0])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--suite", "nn"], "takes no spec or --suite"),
        (["--dtype", "complex64"], "programs are drawn in"),
        (["--op", "sofmax"], "did you mean 'softmax'"),
    ],
)
def test_flags_that_programs_cannot_follow(words, cause, tmp_path):
    done = opcheck("fuzz", "--programs", "--budget", 1, "--json", tmp_path / "a.json", *words)
    assert done.code == 2 and cause in done.err


def test_a_search_saves_what_it_finds_and_explain_shows_it(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("program_cases.py"), tmp_path)
    (info := tmp_path / "mis-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mis\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[opcheck.backends]\nmiscompiler = program_cases:Miscompiler\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    words = ["--backend", "miscompiler", "--op", "cos", "--dtype", "float32", "--seed", 1, "-j", 1]
    search = spawn("fuzz", "--programs", "--budget", 600, *words, "--json", "out.json", cwd=tmp_path)
    try:
        wait_for(lambda: search.poll() is not None or list(tmp_path.glob("out-findings/*.yaml")), 60)
    finally:
        search.send_signal(signal.SIGINT)
        _, err = search.communicate()
    report = read_report(tmp_path / "out.json")
    assert search.returncode == 130 and report.run.search.programs, err
    (saved,) = (result for result in report.results if result.source)
    assert (saved.op, saved.notes) == ("torch.cos", [ALONE])
    assert "v0 = torch.cos(x0)\n  return v0" in (tmp_path / saved.source).read_text()
    explain = spawn("explain", "out.json", saved.case, cwd=tmp_path)
    script, err = explain.communicate()
    assert explain.returncode == 0 and "# One operator has this fault alone." in script, err
