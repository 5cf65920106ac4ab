"""Regions in every view, and the gates that must not go blind: --fail-on, sized known issues, `grew`."""

import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
from judging import INF, NAN, case_of, judge, uniform, values
from report.samples import check, opcheck, report, result, save

from opcheck.errors import FileError
from opcheck.report.diff.compare import Source, compare
from opcheck.report.formats import junit_xml
from opcheck.report.formats.junit import diff_to_junit, to_junit
from opcheck.report.gate import fails_run
from opcheck.report.io import read_report
from opcheck.report.known import KnownIssues
from opcheck.report.known.draft import draft
from opcheck.report.model import Environment, Extent, Metrics, Scale
from opcheck.report.summary import Summary

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"


def failing(status="mismatch", total=1000, **regions):
    """Each region is given as (failed, error), and as (failed, error, non_finite) where there are such."""
    made = check("output", status, total=total, failed=sum(size[0] for size in regions.values()))
    made.set_regions({name.replace("_", "-"): Extent(*size) for name, size in regions.items()})
    return made


def categories(old, new):
    diff = compare(Source("old", report(old)), Source("new", report(new)))
    return [name for name, changes in diff.changes.items() if changes]


def marked(tmp_path, entries, found):
    (tmp_path / "known.yaml").write_text(entries)
    return KnownIssues.load(tmp_path / "known.yaml").mark(found, Environment())


def test_a_small_error_at_ordinary_inputs_comes_before_a_nan_and_alone_fails_the_gate(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\n"
        "KERNELS = {\n"
        "    'torch.atan': lambda x: x.atan().nan_to_num(),\n"
        "    'torch.tanh': lambda x: x.tanh() * torch.where((x > 0.5) & (x < 0.6), 1.001, 1.0),\n"
        "}\n"
    )
    case = "cases: [{args: [{values: [.nan, .nan, .nan, 0.3, 0.55, 2]}]}]"
    (tmp_path / "spec.yaml").write_text(f"- {{op: torch.atan, {case}}}\n- {{op: torch.tanh, {case}}}\n")
    flags = ["--backend", tmp_path / "mine.py", "--json", tmp_path / "run.json", "--fail-on", "ordinary"]
    ran = opcheck("run", tmp_path / "spec.yaml", *flags, "--jobs", 1)
    assert ran.code == 1 and "1. [mismatch] torch.tanh" in ran.out and "2. [mismatch] torch.atan" in ran.out
    made = read_report(tmp_path / "run.json")
    gated = {r.op: Summary.of(report(r, fail_on=made.run.fail_on)).failed for r in made.results}
    assert gated == {"torch.atan": False, "torch.tanh": True}


def test_a_wrong_region_is_refused_with_a_hint():
    ran = opcheck("run", "--fail-on", "ordinary,nonfinite")
    assert ran.code == 2 and "no region 'nonfinite'" in ran.err and "'non-finite'" in ran.err


def test_the_gate_sees_every_region_of_every_check():
    both = result(failing(kink=(1, 1.0), huge=(1, 1.0)), check("grad[0]", "error", region="tiny"))
    assert [r for r in ("ordinary", "kink", "tiny", "huge") if not fails_run(both, False, [r])] == [
        "ordinary"
    ]
    beside = result(failing(ordinary=(1, 1e-6, 0, True), non_finite=(1, 0.0, 1)))
    assert [fails_run(beside, strict, ["ordinary"]) for strict in (False, True)] == [False, True]
    assert fails_run(result("mismatch"), False, ["huge"]), "an older report has no region to be excused by"


MIXED = [
    result("pass", op="fine", case="fine"),
    result(failing(non_finite=(900, 0.0, 900)), op="nan", case="nan"),
    result(check("output", "crash", region="huge"), op="crash", case="crash"),
    result(failing(ordinary=(900, 1e-3)), op="slight", case="slight"),
    result(failing(ordinary=(1, 0.9)), op="rare", case="rare"),
    result(failing(ordinary=(900, 0.5)), op="wide", case="wide"),
]
IN_ORDER = ["wide", "rare", "slight", "crash", "nan"]


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_findings_are_listed_and_counted_by_region_then_error_then_spread(tmp_path, form):
    out = opcheck("report", save(tmp_path / "r.json", report(*MIXED)), "--format", form).out
    assert sorted(IN_ORDER, key=lambda op: out.index(f"{op} on cpu")) == IN_ORDER
    assert "Ordinary: 3 findings" in out and "by region: ordinary 3 (3 cases), huge 1 (1 case)" in out


def test_so_are_they_in_csv_junit_and_a_diff(tmp_path):
    new = save(tmp_path / "new.json", report(*MIXED, fail_on=["ordinary"]))
    rows = list(csv.DictReader(io.StringIO(opcheck("report", new, "--format", "csv").out)))
    assert [row["op"] for row in rows] == [*IN_ORDER, "fine"]
    assert [rows[0][key] for key in ("region", "relative_error", "failing_share")] == [
        "ordinary",
        "0.5",
        "0.9",
    ]
    root = ElementTree.fromstring(opcheck("report", new, "--format", "junit").out)
    assert [case.get("name") for case in root.iter("testcase")] == [*IN_ORDER, "fine"]
    assert root.get("failures") == root.find(".//property[@name='region.ordinary']").get("value") == "3"
    assert root.get("errors") == "0" and len(root.findall(".//skipped")) == 2
    old = save(tmp_path / "old.json", report(*(result(op=r.op, case=r.case) for r in MIXED)))
    out = opcheck("diff", old, new).out
    assert sorted(IN_ORDER, key=lambda op: out.index(f"  {op}\n")) == IN_ORDER
    assert "(3 ordinary, 1 huge, 1 non-finite)" in out


def test_a_long_list_starts_with_what_is_silently_wrong_and_then_what_is_loud(tmp_path):
    loud = [result(check("output", "error", region="ordinary"), op="raises", case=f"{n}") for n in range(9)]
    out = opcheck("report", save(tmp_path / "r.json", report(*MIXED, *loud))).out.splitlines()
    assert out[0] == "Fix first: 6 of 6 findings"
    assert [line.split()[1] for line in out[1:9:2]] == ["wide:", "rare:", "raises:", "slight:"]
    assert "Start with wide, rare, raises, slight, crash, nan." in out


def test_a_crash_on_an_empty_input_comes_after_what_goes_wrong_on_numbers():
    def crash(op, shapes):
        return result(
            check("output", "crash", region="ordinary"), op=op, case=f"{op}/float32/{shapes},normal/1"
        )

    found = [crash("empty", "3+0x10"), crash("either", "0x10"), crash("either", "10x20"), *MIXED]
    groups = Summary.of(report(*found)).groups.worst_first()
    assert [group.op for group in groups[:5]] == ["either", "wide", "rare", "empty", "slight"]
    assert "/10x20," in groups[0].example.case


def test_one_defect_is_one_entry_with_its_smallest_serious_case_as_the_example():
    def found(name, elements, dtype="float32", **regions):
        return result(
            failing(**regions), case=name, dtype=dtype, scale={"0": Scale(-300, 280, 70, 0, elements)}
        )

    results = [
        found("large", 4096, ordinary=(9, 5.0)),
        found("small", 64, "float16", ordinary=(9, 0.01)),
        found("smallest, but huge", 8, huge=(8, 1.0)),
    ]
    (group,) = Summary.of(report(*results)).groups.worst_first()
    facts = dict(group.facts(report().run, Environment()))
    assert (group.region, facts["case"], facts["data"]) == ("ordinary", "small", "input 0: -300 to 280")
    assert facts["cases"] == "3, in float32, float16: 2 ordinary, 1 huge"


def one_off(x):
    return x.sqrt() + (torch.arange(len(x)) == 0)


@pytest.mark.parametrize(
    ("tensor", "before", "after", "how"),
    [
        (uniform([8], 1, 4), lambda x: x.sqrt() + 1e-3, lambda x: x.sqrt() + 0.1, "max_error"),
        (uniform([999], 1, 4), one_off, lambda x: x.sqrt() + 0.5, "max_share"),
        (values(INF, 0, 4), lambda x: x.sqrt().where(x < INF, NAN), lambda x: x * x.rsqrt(), "in ordinary"),
        (values(0, 0, 4), lambda x: x * x.rsqrt(), lambda x: -x * x.rsqrt(), "max_error is 0"),
        (
            values(1e-30, 4),
            lambda x: x.sqrt() + 1e-3,
            lambda x: x.sqrt() + 0.1 * (x > 1) + 1e-3,
            "in ordinary",
        ),
        (
            values(INF, 4),
            lambda x: x * x.rsqrt() + 1e-3,
            lambda x: x * NAN,
            "max_non_finite is 0",
        ),
    ],
    ids=["error", "spread", "region", "beside a NaN", "beside a larger error elsewhere", "into NaN"],
)
def test_a_failure_that_grows_fails_both_gates(tmp_path, tensor, before, after, how):
    old, new = (judge(case_of("torch.sqrt", tensor), kernel) for kernel in (before, after))
    entries = draft(report(old), strict=False, broad=False).text
    assert marked(tmp_path, entries, old).known and categories(old, marked(tmp_path, entries, old)) == []
    grown = marked(tmp_path, entries, new)
    assert grown.known is None and how in grown.outgrew and "known.yaml:" in grown.outgrew
    assert categories(old, grown) == ["grew"]
    # Appending the new draft accepts it, in both gates.
    accepted = marked(tmp_path, entries + draft(report(grown), strict=False, broad=False).text, grown)
    assert accepted.outgrew is None and categories(marked(tmp_path, entries, old), accepted) == ["known"]


def test_an_entry_without_a_size_excuses_the_run_and_leaves_growth_to_the_diff(tmp_path):
    entry = "- {op: torch.exp, status: mismatch, reason: Old.}"
    old, new = (marked(tmp_path, entry, result(failing(ordinary=(5, error)))) for error in (1e-3, 1e3))
    assert new.known == "Old." and categories(old, new) == ["grew"]


@pytest.mark.parametrize("broad", [False, True])
def test_a_large_failure_lends_a_small_one_no_room_in_a_draft(tmp_path, broad):
    def found(dtype, failed, error):
        return result(failing(ordinary=(failed, error)), case=f"exp/{dtype}/8/a", dtype=dtype)

    results = [found("float32", 1, 1e-5), found("float64", 2, 3e-5), found("float16", 1000, 0.5)]
    drafted = draft(report(*results), strict=False, broad=broad)
    assert drafted.entries == 2 and all(marked(tmp_path, drafted.text, each).known for each in results)
    assert marked(tmp_path, drafted.text, found("float32", 1, 0.1)).outgrew
    assert marked(tmp_path, drafted.text, found("float32", 900, 1e-5)).outgrew


@pytest.mark.parametrize(
    ("old", "new", "grew"),
    [
        ({"ordinary": (5, 1e-3)}, {"ordinary": (8, 5e-3)}, False),
        ({"ordinary": (1, 1e-3)}, {"ordinary": (3, 1e-3)}, False),
        ({"ordinary": (5, 1e-3)}, {"ordinary": (5, 1e-3), "huge": (1, 1e-3)}, True),
        ({"ordinary": (5, 1e-3), "huge": (1, 1.0)}, {"ordinary": (5, 1e-3)}, False),
        ({"ordinary": (5, 1e-3)}, {"ordinary": (5, 1e-3, 1)}, True),
        ({"ordinary": (5, 0.0, 5)}, {"ordinary": (5, 0.5)}, False),
        ({"ordinary": (5, 0.0, 5)}, {"ordinary": (5, 0.0, 5)}, False),
        ({"ordinary": (5, 0.0, 5)}, {"ordinary": (50, 0.0, 50)}, True),
    ],
)
def test_what_counts_as_growth(old, new, grew):
    assert ("grew" in categories(result(failing(**old)), result(failing(**new)))) == grew


def noisy(x, dice):
    return x.sqrt() * (1 + 1e-3 * torch.randn(x.shape, generator=dice))


def stale(x, dice):
    garbage = torch.randint(-(2**31), 2**31 - 1, x.shape, generator=dice, dtype=torch.int32).view(x.dtype)
    return x.sqrt().where(torch.rand(x.shape, generator=dice) < 0.8, garbage)


@pytest.mark.parametrize("kernel", [noisy, stale])
def test_a_kernel_that_varies_flickers_in_neither_gate(tmp_path, kernel):
    dice, case = torch.Generator().manual_seed(0), case_of("torch.sqrt", values(*range(40), 1e-30, 1e30, INF))
    nights = [judge(case, lambda x: kernel(x, dice)) for _ in range(6)]
    assert not any("grew" in categories(old, new) for old in nights for new in nights)
    for night in nights:
        entries = draft(report(night), strict=False, broad=False).text
        assert not any(marked(tmp_path, entries, other).outgrew for other in nights)


def test_but_it_may_not_grow_a_million_times(tmp_path):
    old, new = (result(failing(ordinary=(5, error)), varies=True) for error in (1e-3, 1e3))
    assert categories(old, new) == ["grew"]
    assert marked(tmp_path, draft(report(old), strict=False, broad=False).text, new).outgrew


def test_a_report_without_regions_has_not_grown_into_one_with_them():
    old = read_report(RELEASED / "run.json.gz")
    new = read_report(RELEASED / "run.json.gz")
    failed = [check for each in new.results for check in each.checks if check.failed]
    for each in failed:
        each.failed, each.got_digest = each.failed * 10, None
        each.set_regions({"ordinary": Extent(each.failed, 1.0)})
    assert failed and not compare(Source("old", old), Source("new", new)).changes["grew"]


@pytest.mark.parametrize(
    ("size", "known"),
    [
        ("regions: [Ordinary, non_finite]", True),
        ("regions: ordinary", False),
        ("max_error: 1e-2, max_share: 5 %, max_non_finite: 0.002", True),
        ("max_error: 1e-2", False),
        ("max_error: {ordinary: 0.01}", True),
        ("max_error: 0.5%", False),
        ("max_share: {ordinary: 0.05}", True),
        ("max_share: {non-finite: 0.001}", False),
    ],
)
def test_a_size_as_people_write_it(tmp_path, size, known):
    found = result(failing(ordinary=(50, 0.01), non_finite=(2, 0.0, 2)))
    entry = f"- {{op: torch.exp, status: mismatch, reason: x, {size}}}"
    assert bool(marked(tmp_path, entry, found).known) == known


@pytest.mark.parametrize(
    ("size", "cause"),
    [
        ("regions: [normal]", "'normal' is not a region"),
        ("regions: []", "takes text"),
        ("max_error: -1", "0 or more"),
        ("max_error: .nan", "0 or more"),
        ("max_error: 0,5", "such as 0.05"),
        ("max_error:", "not None"),
        ("max_share: 5", "from 0 to 1"),
        ("max_share: {hug: 0.5}", "did you mean 'huge'"),
        ("max_error: {huge: 1}\n  regions: tiny", "not in 'regions'"),
    ],
)
def test_a_wrong_size_is_refused_with_its_line(tmp_path, size, cause):
    with pytest.raises(FileError, match=f"known.yaml:4: .*{cause}"):
        marked(tmp_path, f"- op: a\n  status: mismatch\n  reason: x\n  {size}\n", result())


@pytest.mark.parametrize(
    "ticket", ["010", "1e3", "0x10", "2026-01-02", "yes", "1.10", "1_000", "nan", "12:30"]
)
def test_a_ticket_stays_as_typed(tmp_path, ticket):
    entries = f"- {{op: a, status: crash, reason: x, ticket: &t {ticket}}}\n"
    entries += "- {op: torch.exp, status: mismatch, reason: x, ticket: *t}"
    assert marked(tmp_path, entries, result("mismatch")).ticket == ticket


@pytest.mark.parametrize("source", ["report", "torch_npu"])
def test_a_draft_can_be_appended_to_a_file_without_a_final_newline(tmp_path, source):
    path = save(tmp_path / "r.json", report(result("mismatch", op="torch.neg")))
    more = opcheck("known", path if source == "report" else source).out
    entries = "- op: torch.exp\n  status: mismatch\n  reason: Mine." + more
    assert marked(tmp_path, entries, result("mismatch")).known == "Mine."


@pytest.mark.parametrize(
    ("new", "flags", "code"),
    [
        (report(result("pass", "pass")), [], 0),
        (report(result("mismatch", "unsupported")), [], 1),
        (report(result("mismatch", "pass")), ["--fail-on", "lost"], 0),
        (report(), ["--fail-on", "vanished"], 1),
        (report(result("pass", "pass"), finished=False), [], 2),
        (report(result("pass", "pass"), rtol={"*": 0.1}), ["--fail-on", "loosened"], 1),
        (report(result("error")), ["--standard", "L0"], 1),
    ],
)
def test_a_diff_in_junit_is_red_exactly_when_it_fails(tmp_path, new, flags, code):
    paths = (
        save(
            tmp_path / "a.json",
            report(result(*(check(name, metrics=Metrics(0)) for name in ("output", "grad[0]")))),
        ),
        save(tmp_path / "b.json", new),
    )
    assert opcheck("diff", *paths, *flags, "-o", tmp_path / "d.xml").code == code
    root = ElementTree.parse(tmp_path / "d.xml").getroot()
    red = root.findall(".//failure") + root.findall(".//error")
    assert bool(red) == bool(code) and len(red) == int(root.get("failures")) + int(root.get("errors"))
    names = [(case.get("classname"), case.get("name")) for case in root.iter("testcase")]
    assert len(set(names)) == len(names) > 0


@pytest.mark.parametrize(("failures", "operators"), [(5, 3), (400, 3), (400, 600)])
def test_junit_keeps_to_its_size_and_counts_what_it_folds(monkeypatch, failures, operators):
    monkeypatch.setattr(junit_xml, "MOST_BYTES", 20_000)

    def run(failures):
        found = [failing(huge=(1, 1.0))] * (failures - 1) + [failing(ordinary=(1, 1.0))] * bool(failures)
        found += ["pass"] * (600 - failures)
        return report(*(result(c, op=f"op{n % operators}", case=f"case{n}") for n, c in enumerate(found)))

    def stands_for(case):
        words = case[0].get("message") or case[0].text if case.get("name").startswith("other cases") else "1"
        return int(words.split()[0])

    diff = compare(Source("old", run(0)), Source("new", run(failures)))
    for xml, total in ((to_junit(run(failures)), 600), (diff_to_junit(diff), failures + 1)):
        cases = list(ElementTree.fromstring(xml).iter("testcase"))
        red = [case for case in cases if case.find("failure") is not None]
        assert len(xml.encode()) < 24_000 and red[0].get("name") == f"case{failures - 1}"
        assert (sum(map(stands_for, red)), sum(map(stands_for, cases))) == (failures, total)


def test_the_json_of_a_diff_says_how_a_failure_grew(tmp_path):
    old, new = (report(result(failing(kink=(count, 1.0)))) for count in (1, 900))
    ran = opcheck("diff", save(tmp_path / "a.json", old), save(tmp_path / "b.json", new), "--format", "json")
    (change,) = json.loads(ran.out)["changes"]["grew"]
    assert (ran.code, change["region"], change["reason"]) == (1, "kink", "failing elements in kink 1 -> 900")
