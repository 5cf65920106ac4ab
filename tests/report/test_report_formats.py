import csv
import io
import re
import shlex
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from report.samples import HOSTILE, check, hostile_report, opcheck, report, result, save
from rich.console import Console

from opcheck.core import dtypes
from opcheck.report import text
from opcheck.report.findings import describe, rerun_command
from opcheck.report.formats import terminal
from opcheck.report.model import BackendInfo, Environment, Run, Sweep
from opcheck.report.summary import Summary


@pytest.fixture
def render(tmp_path):
    def run(made, form="table", *flags):
        code, out, err = opcheck("report", save(tmp_path / "r.json", made), "--format", form, *flags)
        assert (code, err) == (0, "")
        return out

    return run


@pytest.mark.parametrize(
    ("found", "fails", "fails_strictly", "compared"),
    [
        (result("pass"), False, False, 1),
        (result("imprecise"), False, True, 1),
        (result("pass", "mismatch"), True, True, 1),
        (result("crash"), True, True, 1),
        (result("crash", known="bug"), False, False, 1),
        (result("unsupported"), False, True, 0),
        (result("pass", "fallback"), False, True, 1),
        (result("skipped"), False, False, 0),
    ],
)
def test_what_fails_a_run_fails_a_junit_test(render, found, fails, fails_strictly, compared):
    for strict, expected in ((False, fails), (True, fails_strictly)):
        made = report(found, strict=strict)
        summary = Summary.of(made)
        assert (summary.failed, summary.compared) == (expected, compared)
        suite = ElementTree.fromstring(render(made, "junit")).find("testsuite[@name='cpu']")
        red = suite.findall("testcase/failure") + suite.findall("testcase/error")
        assert len(red) == expected == int(suite.get("failures")) + int(suite.get("errors"))


def test_junit_is_red_for_an_unfinished_or_empty_run(render):
    for made in (report(result(), finished=False), report(result("skipped"))):
        assert ElementTree.fromstring(render(made, "junit")).get("errors") == "1"


def test_the_legend_is_a_key_and_no_count(render):
    made = report(result("pass"), result("mismatch", op="torch.neg"))
    assert "Key: ok = pass   N! = mismatch in N cases" in render(made).splitlines()
    assert "Key: ok = pass; N" in render(made, "markdown")


def test_a_finding_says_what_where_and_how_to_see_it_again():
    run = Run(specs=["my specs"], suites=["s"], modules=["m"], level="full", seed=3, rtol={"float16": 0.5})
    run.backend_options = {"tf32": "true"}
    assert describe(result(check("output", "mismatch", 2097152.0)), run).splitlines() == [
        "torch.exp on cpu, float32: mismatch",
        "  case     exp/float32/8,normal/aa",
        "  check    output: mismatch (value), 3 of 64 elements",
        "  worst    at [1, 2], input 0 = 0.25",
        "  expected 1.5",
        "  got      1.75",
        "  error    2.1e+06 ULP, 0.25 absolute, bound 2e-06",
        "  rerun    opcheck run 'my specs' --suite s --module m --op torch.exp --case exp/float32/8,normal/aa"
        " --backend cpu --level full --seed 3 --rtol float16=0.5 --backend-option tf32=true --no-config",
    ]


def test_the_rerun_command_holds_only_what_its_case_needs():
    run = Run(specs=["a.yaml", "b.yaml"], suites=["s"], backend_options={"opset": "18"})
    environment = Environment(backends=[BackendInfo("cpu"), BackendInfo("ort", options={"opset": 18})])
    on_cpu = rerun_command(result(source="b.yaml"), run, environment)
    assert on_cpu.startswith("opcheck run b.yaml --op") and "opset" not in on_cpu
    assert rerun_command(result(backend="ort"), run, environment).endswith(
        "--backend-option opset=18 --no-config"
    )
    assert "a.yaml b.yaml --suite s" in rerun_command(result(source="b.yaml", backend="k.py"), run)
    sweep = Run(command="sweep", level="full", seed=2, arguments=["beta=2"])
    assert rerun_command(result(), sweep).endswith(
        "--backend cpu --arg beta=2 --exhaustive --seed 2 --no-config"
    )


def test_a_shell_reads_the_rerun_command_back_as_it_was():
    for name in [*(name.replace("\0", "") for name in HOSTILE), "$(echo no) it's"]:
        command = rerun_command(result(case=name), Run())
        echoed = subprocess.run(
            ["bash", "-c", f'opcheck() {{ printf %s "$5"; }}; {command}'], capture_output=True
        )
        assert echoed.stdout.decode() == name


def test_one_bug_is_one_entry_whatever_the_order():
    found = [
        result(check("output", "mismatch", 10), "mismatch", case="e/float32/8,sliced/1"),
        result(check("output", "mismatch", 900), case="e/float16/9,sliced/2", dtype="float16"),
        result(check("output", "mismatch", cause="non-finite"), case="e/float32/7,sliced/3"),
        result("imprecise", case="e/float32/6,sliced/4"),
        result("pass", "mismatch", case="backward"),
        result("crash", case="dies"),
        result("mismatch", backend="onnxruntime"),
    ]
    for ordered in (found, found[::-1]):
        groups = Summary.of(report(*ordered)).groups.worst_first()
        assert [(group.backend, group.kind, group.count) for group in groups] == [
            ("cpu", "kills its process", 1),
            ("cpu", "output values", 4),
            ("cpu", "gradient values", 1),
            ("onnxruntime", "output values", 1),
        ]
        facts = dict(groups[1].facts(Run(), Environment()))
        assert (facts["case"], facts["all have"]) == ("e/float16/9,sliced/2", "sliced")
        assert facts["also"].startswith("non-finite in 1 case")


def test_the_largest_table_fits_80_columns_and_hides_no_finding(render):
    backends = ("cpu", "npu:0", "onnxruntime:CUDAExecutionProvider", "inductor")
    ops = [f"torch.nn.functional.{'binary_cross_entropy_with_logits'[: n % 33]}{n}" for n in range(200)]
    found = [
        result("mismatch" if n % 16 == 0 and dtype == "int8" else "pass", op=op, backend=backend, dtype=dtype)
        for n, op in enumerate(ops)
        for backend in backends
        for dtype in dtypes.ORDINARY
    ]
    out = render(report(*found))
    assert max(len(line) for line in out.splitlines() if not line.startswith("   rerun")) <= 80
    table = out[: out.index("Findings")]
    assert table.count(" 1!") == 13 * 4 and table.count("187 others") == 4 and table.count("\n") < 120
    assert all(re.search(rf"\.{op.rpartition('.')[2]}\s", table) for op in ops[::16])
    head, first = (table.splitlines()[row] for row in (1, 2))
    assert head.index(" i8") == first.index(" 1!")
    assert render(report(*found[:2400]), "table", "--all").count(" ok\n") == 50 * 4


def test_float8_has_a_table_of_its_own(render):
    out = render(report(*(result("pass", dtype=dtype) for dtype in dtypes.ALL)))
    assert max(map(len, out.splitlines())) <= 80
    assert [len(line.split()) - 1 for line in out.splitlines() if line.startswith("operator")] == [12, 5]


def test_a_gradient_that_did_not_run_is_not_shown_as_a_plain_pass(render):
    out = render(report(result("pass", "unsupported"), finished=False, planned=9))
    assert "ok*" in out and "1 unsupported on cpu: grad: because of unsupported" in out
    assert "unfinished: it has 1 of 9 results" in out


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_a_sweep_shows_its_accuracy_and_its_own_command(render, form):
    sweep = Sweep(65536, 0.99999, 812.0, -9.5, [*[(-20.0, -20.0)] * 9, (-11.0, -8.0)], [(1.0, 0.5)])
    out = render(report(result(check("output", "mismatch", sweep=sweep)), command="sweep"), form)
    assert "65,536 inputs, 99.99% correctly rounded, worst 812 ULP at -9.5" in out and "-11.0 to -8.0" in out
    assert "opcheck sweep torch.exp --dtype float32 --backend cpu --no-config\n" in out


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_several_reports_give_the_latest_and_the_trend(tmp_path, form):
    late = save(tmp_path / "late.json", report(result("mismatch"), started="2026-01-02T00:00:00Z"))
    early = save(tmp_path / "early.json", report(result(), started="2026-01-02T01:00:00+08:00", torch="2.9"))
    out = opcheck("report", late, early, "--format", form).out
    assert re.search(r"early.json.*0 of 1.*\n.*late.json.*1 of 1.*torch 2.13.0", out)
    assert "1 distinct finding" in out
    assert opcheck("report", late, early, "--format", "csv").code == 2


def test_the_suffix_chooses_the_format(tmp_path):
    path = save(tmp_path / "r.json", report(result()))
    for name, start in (("a.html", "<!doctype"), ("a.xml", "<?xml"), ("a.md", "## "), ("a.csv", "op,")):
        assert opcheck("report", path, "-o", tmp_path / name) == (0, "", "")
        assert (tmp_path / name).read_text().startswith(start)


def test_csv_has_a_row_a_result(render):
    made = report(result(check(ulp=2), check("grad[0]", "mismatch", 70)), result("skipped", case="b"))
    first, second = csv.DictReader(io.StringIO(render(made, "csv")))
    wanted = {"output_max_ulp": "2.0", "grad_max_ulp": "70.0", "check": "grad[0]", "got": "1.75"}
    assert wanted.items() <= first.items()
    assert (second["status"], second["reason"]) == ("skipped", "because of skipped")


def test_markdown_fits_a_job_summary(render):
    out = render(report(*(result("mismatch", op=f"torch.op{n}") for n in range(3000))), "markdown")
    assert len(out.encode()) < 900_000 and "3,000 distinct findings" in out and "more are left out" in out
    assert out.count("<details>") == out.count("</details>") and out.count("```") % 2 == 0


@pytest.fixture
def hostile(tmp_path):
    def run(command, form):
        new = save(tmp_path / "new.json", hostile_report())
        old = [save(tmp_path / "old.json", hostile_report("pass"))] if command == "diff" else []
        out = opcheck(command, *old, new, "--format", form).out
        assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", out.replace("\r\n", "\n"))
        return out

    return run


@pytest.mark.parametrize("command", ["report", "diff"])
def test_hostile_names_stay_text_in_the_table(hostile, command):
    out = hostile(command, "table")
    assert all(text.plain(name) in out for name in HOSTILE)


@pytest.mark.parametrize("command", ["report", "diff"])
def test_hostile_names_stay_text_in_markdown(hostile, command):
    page = MarkdownIt("commonmark").enable("table").render(hostile(command, "markdown"))
    assert not re.search("<script|<!--|<em>|<a ", page)
    cells = {cell.text for cell in ElementTree.fromstring(f"<p>{page.replace(' open>', '>')}</p>").iter("td")}
    assert {text.plain(name) for name in HOSTILE} <= cells


def test_hostile_names_stay_text_in_junit_and_csv(hostile):
    plain = [text.plain(name) for name in HOSTILE]
    assert [
        case.get("name") for case in ElementTree.fromstring(hostile("report", "junit")).iter("testcase")
    ] == plain
    _, *rows = csv.reader(io.StringIO(hostile("report", "csv")))
    assert [row[0].removeprefix("'") for row in rows] == plain
    assert not any(cell.startswith("=") for row in rows for cell in row)


@pytest.mark.parametrize("command", ["report", "diff"])
def test_hostile_names_open_no_element_in_html(hostile, command):
    page = hostile(command, "html")
    assert "<script>document" not in page and "<!--" not in page


def test_a_terminal_without_unicode_gets_escapes():
    file = io.TextIOWrapper(io.BytesIO(), "ascii")
    terminal.show(Summary.of(report(result("mismatch", op="算子"))), Console(file=file))
    file.flush()
    assert shlex.quote("\\u7b97\\u5b50").encode() in file.buffer.getvalue()
