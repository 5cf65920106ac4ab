import json
from pathlib import Path

import pytest
import torch
from judging import case_of, judge, uniform
from report.samples import check, opcheck, report, result, save

from opcheck.report.diff.compare import Source
from opcheck.report.diff.standard import grade
from opcheck.report.model import Check, Metrics

EXAMPLES = Path(__file__).parents[2] / "reports" / "examples"
SIZES = (1, 1, 2, 3, 7, 16, 33, 100, 500, 2000, 2001, 5000, 5001, 20_000)


def noisy(scale, seed):
    """silu, off by up to `scale(elements)` ten-thousandths."""
    generator = torch.Generator().manual_seed(seed)

    def kernel(x):
        noise = torch.rand(x.shape, generator=generator, dtype=torch.float64) * 2 - 1
        return (torch.nn.functional.silu(x.double()) * (1 + 1e-4 * scale(x.numel()) * noise)).to(x.dtype)

    cases = [case_of("silu", uniform([size], -3, 3 + place)) for place, size in enumerate(SIZES)]
    return report(*(judge(case, kernel) for case in cases))


@pytest.fixture(scope="module")
def benchmark():
    return noisy(lambda n: 1, seed=0)


def levels_met(old, new, **options):
    sides = Source("old", old), Source("new", new)
    return [level for level in ("L0", "L1", "L2") if not grade(*sides, level, **options).exit_code]


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_equal_errors_meet_l2_and_larger_ones_only_l0(benchmark, seed):
    equal = noisy(lambda n: 1, seed)
    assert levels_met(benchmark, equal) == levels_met(equal, benchmark) == ["L0", "L1", "L2"]
    assert levels_met(benchmark, noisy(lambda n: 1.7, seed)) == ["L0"]


def test_chance_is_shown_and_can_be_ruled_out(benchmark):
    other = noisy(lambda n: 1, seed=1)
    grading = grade(Source("old", benchmark), Source("new", other), "L2")
    assert grading.standings[0].chance and "put down to chance" in grading.notes[1]
    assert "L2" not in levels_met(benchmark, other, every_case=True)


@pytest.mark.parametrize(
    ("scale", "met"),
    [
        (lambda n: 1.7 if n == 5000 else 1, ["L0"]),
        (lambda n: 3 if n == 100 else 1, []),
        (lambda n: 1000 if n == 1 else 1, []),
    ],
)
def test_a_fault_in_one_shape_is_not_chance(benchmark, scale, met):
    assert levels_met(benchmark, noisy(scale, seed=0)) == met


def measured(*figures, status="pass", name="output", **fields):
    metrics = Metrics(*figures or (0, 1e-3, 1e-4, 1e-4, 0))
    return Check(name, status, 1e-3, 1.0, total=5000, metrics=metrics, **fields)


GOOD, NO_ERROR, GRADIENT = measured(), measured(0, 0.0, 0.0, 0.0, 0), measured(name="grad[0]")
IN_FORMAT = "exp/float32/8,normal,format29/bb"
ALL = ["L0", "L1", "L2"]


@pytest.mark.parametrize(
    ("old", "new", "met"),
    [
        (GOOD, measured(0, 2e-3, 1.2e-4, 1.2e-4, 2), ALL),
        (GOOD, measured(0, 2.1e-3, 1e-4, 1e-4, 0), ["L0", "L1"]),
        (GOOD, measured(0, 5.1e-3, 1e-4, 1e-4, 0), ["L0"]),
        (GOOD, measured(0, 1.1e-2, 1e-4, 1e-4, 0), []),
        (GOOD, measured(0, 1e-3, 1.3e-4, 1e-4, 0), ["L0", "L1"]),
        (GOOD, measured(0, 1e-3, 1e-4, 1.6e-4, 0), ["L0"]),
        (GOOD, measured(0, 1e-3, 1e-4, 1e-4, 3), []),
        (NO_ERROR, NO_ERROR, ALL),
        (NO_ERROR, GOOD, []),
        (measured(0), measured(0), ALL),
        (Check("output", "crash"), measured(0), ALL),
        (measured(0), measured(1), []),
        (measured(1), measured(1), ALL),
        (*[measured(1, status="mismatch", cause="value")] * 2, []),
        (GOOD, measured(1, 0.0, 0.0, 0.0, 0), []),
        (*[measured(1, 0.0, 0.0, 0.0, 0, status="mismatch", cause="non-finite")] * 2, []),
        (GOOD, measured(status="mismatch", cause="position"), []),
        (GOOD, Check("output", "mismatch", cause="shape", reason="expected shape [8]"), []),
        *((GOOD, Check("output", s), []) for s in ("crash", "timeout", "error", "unsupported", "skipped")),
        (*[Check("output", "fallback")] * 2, []),
        (*[Check("output", "unsupported")] * 2, []),
        (Check("output", "unsupported"), GOOD, []),
    ],
)
def test_the_levels_that_a_check_meets(old, new, met):
    assert levels_met(report(result(old)), report(result(new, backend="npu"))) == met


@pytest.mark.parametrize(
    ("old", "new", "kinds", "left_out"),
    [
        ([result(GOOD)], [], ["missing"], 0),
        ([], [result(GOOD)], ["no-benchmark"], 0),
        ([result(GOOD, GRADIENT)], [result(GOOD)], ["missing"], 0),
        ([result(GOOD, GRADIENT)], [result(GOOD, Check("grad[0]", "fallback"))], ["fallback"], 0),
        ([result(GOOD)], [result(GOOD, Check("inputs", "mismatch", cause="view"))], ["view"], 0),
        ([result(GOOD)], [result(Check("output", "error"), known="a ticket")], ["error"], 0),
        ([result(GOOD)], [result(Check("output", "skipped"))], [], 1),
        ([result(Check("output", "unsupported"))], [result(Check("output", "unsupported"))], [], 1),
        ([result(GOOD)], [result(Check("output", "unsupported"))], ["unsupported"], 0),
        ([result(GOOD)], [result(GOOD, case=IN_FORMAT)], [], 2),
        ([result(GOOD)], [result(Check("output", "crash"), case=IN_FORMAT)], ["no-benchmark"], 1),
    ],
)
def test_one_good_case_hides_no_other(old, new, kinds, left_out):
    sides = (Source("r", report(result(GOOD, case="other"), *results)) for results in (old, new))
    (standing,) = grade(*sides, "L0").standings
    assert ([shortfall.kind for shortfall in standing.shortfalls], standing.left_out) == (kinds, left_out)


def test_a_file_of_kernels_does_not_miss_the_calls_that_it_is_never_given():
    old = report(result(GOOD), result(GOOD, case="exp/float32/8,normal,out/bb"))
    new = report(result(GOOD))
    assert levels_met(old, new) == []
    new.environment.backends[0].operators = ["torch.exp"]
    assert levels_met(old, new) == levels_met(new, old) == ALL


def test_a_refusal_is_no_ground_where_values_were_skipped():
    side = report(result(Check("refusal", "pass"), case="a"), result(Check("output", "skipped")))
    assert grade(Source("r", side), Source("r", side), "L0").standings[0].verdict == "not judged"


def test_too_few_cases_are_told():
    def notes(count):
        side = Source("r", report(*(result(GOOD, case=str(number)) for number in range(count))))
        return grade(side, side, "L0").notes

    assert "Fewer cases than L0 asks for" in notes(4999)[0] and "torch.exp (4,999)" in notes(4999)[0]
    assert notes(5000) == []


@pytest.mark.parametrize("form", ["table", "markdown", "html", "json"])
def test_each_format_gives_the_verdicts(tmp_path, form):
    op = "<script>[red]|\x1b"
    old = save(tmp_path / "old.json", report(result(NO_ERROR, op=op), result(GOOD, case="b")))
    new = save(tmp_path / "new.json", report(result(GOOD, op=op), result(GOOD, case="b")))
    code, out, _ = opcheck("diff", old, new, "--standard", "l1", "--format", form)
    assert code == 1 and "fails" in out and "meets" in out and "MARE 0.001 against 0" in out
    assert "\x1b" not in out and (form in ("table", "json") or "<script>[" not in out)
    if form == "json":
        assert [entry["verdict"] for entry in json.loads(out)["verdicts"]] == ["fails", "meets"]
    assert opcheck("diff", new, old, "--standard", "L2", "--format", form)[0] == 0


@pytest.mark.parametrize(
    ("new", "flags", "message"),
    [
        (report(result(check())), [], "no MARE, MERE and RMSE"),
        (report(result(GOOD), seed=1), [], "seeds are 0 and 1"),
        (report(result(GOOD, digest="other")), [], "other inputs"),
        (report(result(GOOD, case="other")), [], "no result in common"),
        (report(), [], "no result in common"),
        (report(result(GOOD), finished=False), [], "unfinished"),
        (report(result(GOOD), result(GOOD, backend="npu")), [], "choose one with --new-backend"),
        (report(result(GOOD)), ["--fail-on", "any"], "does not go with --standard"),
    ],
)
def test_reports_that_cannot_be_graded_are_refused(tmp_path, new, flags, message):
    paths = save(tmp_path / "old.json", report(result(GOOD, digest="a"))), save(tmp_path / "new.json", new)
    code, out, err = opcheck("diff", *paths, "--standard", "L0", *flags)
    assert (code, out) == (2, "") and message in err


def test_a_released_report_is_refused_by_name():
    old = EXAMPLES / "onnxruntime-1.22.1.json"
    code, _, err = opcheck("diff", old, old, "--standard", "L0")
    assert code == 2 and old.name in err and "an earlier opcheck" in err
