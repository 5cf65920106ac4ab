import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from report.samples import check, opcheck, report, result, save

from opcheck.report.diff.compare import Source, compare
from opcheck.report.model import Result, Sweep

EXAMPLES = Path(__file__).parents[2] / "reports" / "examples"
LOOSE = {"rtol": 0.1, "reason": "tf32"}


def outcome(old, new):
    """The categories that hold a change, with the checks of each, and the exit code."""
    old, new = (report(side) if isinstance(side, Result) else side for side in (old, new))
    diff = compare(Source("old", old), Source("new", new))
    return {name: found[0].checks for name, found in diff.changes.items() if found}, diff.exit_code


def passing(ulp, **fields):
    return result(check(ulp=ulp, **fields))


def wrong(ulp=900, **fields):
    return result(check("output", "mismatch", ulp, **fields))


OUTPUT, GRAD, BOTH = ["output"], ["grad[0]"], ["output", "grad[0]"]


@pytest.mark.parametrize(
    ("old", "new", "changes", "code"),
    [
        (result("pass"), result("pass"), {}, 0),
        (result("mismatch"), result("mismatch"), {}, 0),
        (result("pass"), result("imprecise"), {"regressed": OUTPUT}, 1),
        (result("imprecise"), result("mismatch"), {"regressed": OUTPUT}, 1),
        (result("mismatch"), result("crash"), {"regressed": OUTPUT}, 1),
        (result("unsupported"), result("error"), {"regressed": OUTPUT}, 1),
        (result("pass", "pass"), result("crash"), {"regressed": BOTH}, 1),
        (result("mismatch", "pass"), result("mismatch", "mismatch"), {"regressed": GRAD}, 1),
        (result("mismatch", "pass"), result("pass", "mismatch"), {"fixed": OUTPUT, "regressed": GRAD}, 1),
        (result("timeout"), result("pass", "pass"), {"fixed": BOTH}, 0),
        (result("crash"), result("mismatch"), {"changed": OUTPUT}, 0),
        (wrong(), wrong(cause="non-finite"), {"changed": OUTPUT}, 0),
        (wrong(900), wrong(9e6), {"changed": OUTPUT}, 0),
        (result("pass"), result("fallback"), {"lost": OUTPUT}, 1),
        (result("pass", "pass"), result("skipped"), {"lost": BOTH}, 1),
        (result("mismatch"), result("unsupported"), {"lost": OUTPUT}, 1),
        (result("pass", "pass"), result("pass", "unsupported"), {"lost": GRAD}, 1),
        (result("pass", "pass"), result("pass"), {"lost": GRAD}, 1),
        (result("pass", "mismatch"), result("pass"), {"lost": GRAD}, 1),
        (result("pass", "unsupported"), result("pass", "pass"), {"gained": GRAD}, 0),
        (result("unsupported"), result("skipped"), {}, 0),
        (result("pass", check("inputs")), result("pass"), {}, 0),
        (result("pass"), result("pass", check("inputs", "mismatch")), {"regressed": ["inputs"]}, 1),
        (result("pass", check("inputs", "mismatch")), result("pass"), {"fixed": ["inputs"]}, 0),
        (passing(0.5), passing(3), {"worse": OUTPUT}, 0),
        (passing(3), passing(0.5), {"better": OUTPUT}, 0),
        (passing(0.1), passing(0.9), {}, 0),
        (passing(10), passing(15), {}, 0),
        (passing(1, sweep=Sweep(9, 0.99)), passing(1, sweep=Sweep(9, 0.7)), {"worse": OUTPUT}, 0),
        (result("pass"), result("mismatch", known="bug"), {"known": OUTPUT}, 0),
        (
            result("pass", "pass"),
            result("mismatch", "skipped", known="bug"),
            {"known": OUTPUT, "lost": GRAD},
            1,
        ),
        (result(), result(tolerance=LOOSE), {"loosened": []}, 0),
        (result(tolerance=LOOSE), result(), {}, 0),
        (wrong(900), result(check(ulp=900), tolerance=LOOSE), {"loosened": OUTPUT}, 0),
        (wrong(900), result(check(ulp=1), tolerance=LOOSE), {"fixed": OUTPUT, "loosened": []}, 0),
        (result(digest="a"), result("mismatch", digest="b"), {"incomparable": []}, 2),
        (result(digest="a"), result("crash"), {"regressed": OUTPUT}, 1),
    ],
)
def test_each_change_has_its_category(old, new, changes, code):
    assert outcome(old, new) == (changes, code)


def test_a_crash_that_turns_into_several_passing_outputs_loses_nothing():
    several = result(check("output[0]"), check("output[1]"))
    assert list(outcome(result("crash"), several)[0]) == ["fixed"]
    assert list(outcome(several, result("crash"))[0]) == ["regressed"]


def test_the_same_numbers_under_a_new_torch_are_a_moved_bound():
    old = report(passing(9, got_digest="a"), torch="2.12.0")
    assert outcome(old, wrong(9, got_digest="a")) == ({"bound": OUTPUT}, 0)
    assert outcome(wrong(9, got_digest="a"), old) == ({"bound": OUTPUT}, 0)
    assert outcome(old, wrong(9, got_digest="b")) == ({"regressed": OUTPUT}, 1)
    assert outcome(old, wrong(9, got_digest="a", cause="position")) == ({"regressed": OUTPUT}, 1)
    assert outcome(report(passing(9), torch="2.12.0"), wrong(9)) == ({"regressed": OUTPUT}, 1)


def test_a_wider_flag_is_no_fix_and_a_narrower_one_no_regression():
    loose = report(passing(900), rtol={"float32": 0.1})
    assert outcome(wrong(900), loose) == ({"loosened": OUTPUT}, 0)
    assert outcome(loose, wrong(900)) == ({"bound": OUTPUT}, 0)
    assert outcome(loose, wrong(900, cause="non-finite")) == ({"regressed": OUTPUT}, 1)
    assert outcome(wrong(900), report(passing(900), rtol={"float16": 0.1})) == ({"fixed": OUTPUT}, 0)


def test_new_cases_pass_and_vanished_ones_fail():
    one, two = report(result()), report(result(), result("mismatch", case="other"))
    assert outcome(one, two) == ({"new": []}, 0)
    assert outcome(two, one) == ({"vanished": []}, 1)


@pytest.fixture
def diff(tmp_path):
    def run(old, new, *flags):
        return opcheck("diff", save(tmp_path / "old.json", old), save(tmp_path / "new.json", new), *flags)

    return run


@pytest.mark.parametrize("form", ["table", "json", "markdown", "html"])
@pytest.mark.parametrize(
    ("new", "message"),
    [
        (report(result("mismatch"), seed=7), "--seed 0"),
        (report(result(), finished=False), "unfinished"),
        (report(result(digest="other"), result(case="b")), "other inputs"),
    ],
)
def test_reports_that_cannot_be_compared_say_so_and_do_not_pass(diff, form, new, message):
    old = report(result(digest="one"), *([result(case="b")] if new.run.seed == 0 else []))
    code, out, _ = diff(old, new, "--format", form)
    assert code == 2 and message in out


def test_a_regression_in_an_unfinished_run_still_counts(diff):
    assert diff(report(result(), result(case="b")), report(result("error"), finished=False)).code == 1


def test_another_host_and_another_order_are_no_change(diff):
    old, new = report(result(), result(case="b")), report(result(case="b"), result(), seconds=5)
    old.environment.platform["host"], new.environment.platform["host"] = "ci-1", "ci-2"
    code, out, _ = diff(old, new, "--fail-on", "any")
    assert code == 0 and "No change in 2 results." in out and "Environment" not in out


@pytest.mark.parametrize(
    ("flags", "code"),
    [([], 0), (["worse"], 1), (["lost,worse"], 1), (["lost", "fixed"], 0), (["any"], 1), (["wrose"], 2)],
)
def test_fail_on_chooses_what_fails(diff, flags, code):
    words = [word for flag in flags for word in ("--fail-on", flag)]
    assert diff(report(passing(1)), report(passing(9)), *words).code == code


def test_fail_on_none_and_on_loosened_flags(diff):
    assert diff(report(result()), report(result("crash")), "--fail-on", "none").code == 0
    code, out, _ = diff(report(result()), report(result(), atol={"*": 1.0}), "--fail-on", "loosened")
    assert code == 1 and "--atol: (none) -> 1.0" in out


def test_one_backend_beside_another(tmp_path, diff):
    on_ort = result("mismatch", backend="onnxruntime")
    path = save(tmp_path / "both.json", report(result(), on_ort))
    code, out, _ = opcheck("diff", path, "--old-backend", "cpu", "--new-backend", "onnxruntime")
    assert code == 1 and "cpu -> onnxruntime, output: pass -> mismatch" in out
    assert "did you mean 'cpu'" in opcheck("diff", path, path, "--old-backend", "cpuu").err
    assert opcheck("diff", path).code == 2
    hint = " ".join(diff(report(result()), report(on_ort)).out.split())
    assert "--old-backend cpu --new-backend onnxruntime" in hint


def test_a_case_with_two_results_is_refused(diff):
    code, _, err = diff(report(result()), report(result("mismatch"), result()))
    assert code == 2 and "two results" in err


def test_operators_come_worst_first_under_what_changed_in_the_environment(diff):
    names = {"torch.abs": "imprecise", "torch.cos": "mismatch", "torch.sin": "crash"}
    old = report(*(result(case=op, op=op) for op in names), runtime="1.22.1")
    new = report(*(result(status, case=op, op=op) for op, status in names.items()))
    for form in ("table", "markdown", "html"):
        out = diff(old, new, "--format", form).out
        places = [out.index(word) for word in ("1.22.1", "torch.sin", "torch.cos", "torch.abs")]
        assert places == sorted(places)
    document = json.loads(diff(old, new, "--format", "json").out)
    assert document["environment"] == [{"name": "onnxruntime", "old": "1.22.1", "new": "1.32.0"}]
    assert document["failing"] == ["regressed"]
    assert {entry["op"]: entry["new"] for entry in document["changes"]["regressed"]} == names


def test_markdown_fits_a_comment_and_says_what_it_left_out(diff):
    old, new = (
        report(*(result(status, case=f"c{n}", op=f"torch.op{n}") for n in range(2000)))
        for status in ("pass", "mismatch")
    )
    out = diff(old, new, "--format", "markdown").out
    assert len(out.encode()) < 65_536 and "2,000 regressed" in out and "more are left out" in out


def test_the_example_reports_give_the_diff_that_the_docs_show(monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    old, new = "onnxruntime-1.22.1.json", "onnxruntime-1.32.0.json"
    code, out, _ = opcheck("diff", old, new)
    assert code == 0 and out[out.index("Environment") :] in (EXAMPLES.parents[1] / "docs/diff.md").read_text()
    assert opcheck("diff", new, old).code == 1


def test_the_output_never_replaces_an_input(tmp_path, diff):
    code, _, err = diff(report(result()), report(result()), "-o", tmp_path / "new.json")
    assert code == 2 and "overwrite" in err


@pytest.mark.parametrize(("form", "status", "code"), [("json", "mismatch", 1), ("table", "pass", 0)])
def test_a_reader_that_leaves_does_not_change_the_exit_code(tmp_path, form, status, code):
    old, new = save(tmp_path / "a.json", report(result())), save(tmp_path / "b.json", report(result(status)))
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "opcheck", "diff", old, new, "--format", form]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (code, b"")


def test_diff_and_report_import_neither_torch_nor_numpy(tmp_path):
    path = save(tmp_path / "r.json", report(result("mismatch")))
    script = (
        "import sys; from opcheck.cli import cli\n"
        "for words in (['diff', sys.argv[1]], ['report', '--format', 'html'], ['known']):\n"
        "    cli.main([*words, sys.argv[1]], standalone_mode=False)\n"
        "assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True, capture_output=True)
