"""Open and excused elements show in every format, and a passing check's `total` is no failure."""

import csv
import io
from xml.etree import ElementTree as ET

import pytest
from report.samples import HOSTILE, check, opcheck, report, result, save

from opcheck.report import text
from opcheck.report.elements import percent
from opcheck.report.model import Check, Detail, Sweep
from opcheck.sweep.total import Total

ALL_OPEN = Check(
    "output", "skipped", reason="every element is open (pole)", total=8, open=8, excused={"pole": 8}
)
RESULTS = [
    result(check(total=100), check("grad[0]", total=100, open=10, excused={"pole": 10, "kink": 3}), case="a"),
    result(check("output", "mismatch", total=92, excused={"kink": 2}), case="b"),
    result(ALL_OPEN, case="c"),
    result(check(total=700), case="d", op="torch.neg"),
]
TOTALS = "18 open and 5 excused of 1,000 elements (2.3%): pole 18, kink 5"


def rendered(folder, form, *results):
    path = save(folder / "report.json", report(*results or RESULTS))
    return opcheck("report", path, "--format", form).out


def test_the_table_counts_them_by_operator_by_finding_and_in_total(tmp_path):
    out = rendered(tmp_path, "table")
    assert [line.split() for line in out.splitlines()[1:4]] == [
        ["operator", "f32", "open"],
        ["torch.exp", "1!", "6%"],
        ["torch.neg", "ok"],
    ]
    flowing = " ".join(out.split())
    assert "output: 2 excused of 92 elements (2.2%): kink 2" in flowing
    assert "torch.exp on cpu: 18 open and 5 excused of 300 elements" in flowing
    assert "1 skipped on cpu: every element is open (pole)" in flowing
    assert f"cpu: 2 pass, 1 mismatch, 1 skipped {TOTALS}" in flowing


@pytest.mark.parametrize("form", ["table", "markdown", "junit"])
def test_nothing_is_said_where_no_rule_applied(tmp_path, form):
    out = rendered(tmp_path, form, RESULTS[3])
    assert "open" not in out and "excused" not in out and "700" not in out


def test_markdown_counts_them(tmp_path):
    out = rendered(tmp_path, "markdown")
    assert f"- On cpu, {TOTALS}" in out
    assert "| torch.exp | cpu | 18 | 5 | 300 | pole 18, kink 5 |" in out
    assert "| torch.exp | 1\\! | 6% |" in out


def test_csv_counts_them(tmp_path):
    rows = csv.DictReader(io.StringIO(rendered(tmp_path, "csv")))
    assert [[row[key] for key in ("total", "elements", "open", "excused", "rules")] for row in rows] == [
        ["", "200", "10", "3", "pole=10 kink=3"],
        ["92", "92", "", "2", "kink=2"],
        ["", "8", "8", "", "pole=8"],
        ["", "700", "", "", ""],
    ]


def test_junit_counts_them(tmp_path):
    suite = ET.fromstring(rendered(tmp_path, "junit")).find("testsuite")
    properties = {each.get("name"): each.get("value") for each in suite.iter("property")}
    assert (properties["elements.open"], properties["elements.rule.kink"]) == ("18", "5")
    a, b, c, d = suite.iter("testcase")
    assert a.findtext("system-out").startswith("grad[0]: 10 open and 3 excused of 100 elements")
    assert "kink 2" in b.findtext("failure")
    assert c.find("skipped").get("message") == "skipped: every element is open (pole)"
    assert len(d) == 0


def test_the_name_of_a_rule_stays_text(tmp_path):
    odd = result(check(total=64, excused=dict.fromkeys(HOSTILE, 1)))
    assert "\x1b" not in rendered(tmp_path, "table", odd)
    assert "<script>" not in rendered(tmp_path, "markdown", odd)
    assert text.plain(HOSTILE[4]) in ET.fromstring(rendered(tmp_path, "junit", odd)).findtext(".//system-out")


def test_they_survive_a_merge(tmp_path):
    shards = [
        save(tmp_path / f"{n}.json", report(*RESULTS[n - 1 :: 2], shard=(n, 2), planned=2)) for n in (1, 2)
    ]
    opcheck("merge", *shards, "-o", tmp_path / "whole.json")
    assert TOTALS in opcheck("report", tmp_path / "whole.json").out


def test_a_sweep_sums_them_over_its_blocks():
    total = Total("sweep")
    for block in (check(total=50, open=4, excused={"pole": 4, "kink": 1}, sweep=Sweep(50, 1.0)), ALL_OPEN):
        total.add(result(block))
    (joined,) = total.result().checks
    assert (joined.status, joined.total, joined.open) == ("pass", 58, 12)
    assert joined.excused == {"pole": 12, "kink": 1}


@pytest.mark.parametrize(("total", "code", "category"), [(8, 1, "lost"), (None, 0, "bound")])
def test_a_check_that_became_open_is_lost_unless_the_old_report_did_not_count(
    tmp_path, total, code, category
):
    old = save(tmp_path / "old.json", report(result(check(total=total))))
    ran = opcheck("diff", old, save(tmp_path / "new.json", report(result(ALL_OPEN))))
    assert ran.code == code and f"1 {category}" in ran.out
    assert "every element is open (pole)" in " ".join(ran.out.split())


@pytest.mark.parametrize(
    ("cause", "title"),
    [
        ("view", "an output that shares an input's memory"),
        ("reused", "a result that a later call overwrites"),
    ],
)
def test_a_fault_of_memory_is_named_and_can_be_known(tmp_path, cause, title):
    def run(name, cause):
        fault = Check("inputs", "mismatch", cause=cause, reason="the reason", detail=Detail(cause))
        return save(tmp_path / name, report(result("pass", fault)))

    path, known = run("report.json", cause), tmp_path / "known.yaml"
    assert f"torch.exp on cpu: {title}" in opcheck("report", path).out
    known.write_text(opcheck("known", path).out)
    assert "no new findings" in opcheck("report", path, "--known", known).out
    other = run("other.json", "reused" if cause == "view" else "view")
    assert "1 distinct finding" in opcheck("report", other, "--known", known).out


def test_a_share_never_rounds_to_none_or_all():
    shares = [1e-9, 0.0001, 0.0123, 0.5, 0.9999, 1]
    assert list(map(percent, shares)) == ["<0.01%", "0.01%", "1.2%", "50%", ">99%", "100%"]
