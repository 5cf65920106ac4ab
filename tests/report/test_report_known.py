import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report.samples import HOSTILE, check, opcheck, report, result, save

from opcheck.errors import FileError
from opcheck.report.known import KnownIssues
from opcheck.report.known.draft import draft
from opcheck.report.model import STATUSES
from opcheck.report.schema import known_schema
from opcheck.report.selector import escape, matches
from opcheck.report.summary import fails_run
from opcheck.userfiles import load_yaml

ENVIRONMENT = report(torch="2.14.0.dev1+cpu").environment


@pytest.fixture
def load(tmp_path):
    def written(content):
        (tmp_path / "known.yaml").write_text(content, encoding="utf-8")
        return KnownIssues.load(tmp_path / "known.yaml")

    return written


def entry(keys="", status="mismatch"):
    return f"- {{op: torch.exp, status: {status}, reason: slow fix, {keys}}}\n"


def on_ort(*checks):
    return result(*checks, backend="onnxruntime")


@pytest.mark.parametrize(
    ("content", "found", "known"),
    [
        (entry(), result("mismatch"), True),
        (entry(), result("mismatch", "imprecise"), True),
        (entry(), result("pass"), False),
        (entry(), result("crash"), False),
        (entry(), result("mismatch", op="torch.expm1"), False),
        (entry(), result("mismatch", op="torch.Tensor.exp_", spec="torch.exp"), True),
        (entry(status="error"), result("mismatch", "error"), False),
        (entry(status="[error, mismatch]"), result("mismatch", "error"), True),
        (entry(status="imprecise"), result("mismatch", "imprecise"), False),
        (entry(status="unsupported"), result("pass", "unsupported"), True),
        (entry("check: grad"), result("pass", "mismatch"), True),
        (entry("check: 'grad[0]'"), result("pass", "mismatch"), True),
        (entry("check: grad"), result("mismatch", "mismatch"), False),
        (entry("check: grad") + entry("check: output"), result("mismatch", "mismatch"), True),
        (entry("cause: non-finite"), result("mismatch"), False),
        (entry("cause: non-finite"), result(check("output", "mismatch", cause="non-finite")), True),
        (entry("dtype: [fp32, half]"), result("mismatch"), True),
        (entry("dtype: 'int*'"), result("mismatch"), False),
        (entry("case: '*normal*'"), result("mismatch"), True),
        (entry("case: '*sliced*'"), result("mismatch"), False),
        (entry("backend: npu"), result("mismatch", backend="npu:3"), True),
        (entry("backend: onnxruntime"), result("mismatch", backend="onnxruntime:CUDA"), False),
        (entry("versions: {onnxruntime: '>=1.20,<1.33'}"), on_ort("mismatch"), True),
        (entry("versions: {onnxruntime: '<1.32'}"), on_ort("mismatch"), False),
        (entry("versions: {onnxruntime: '1.32'}"), on_ort("mismatch"), True),
        (entry("versions: {onnxruntime: '1.3'}"), on_ort("mismatch"), False),
        (entry("versions: {torch: '>=2.13'}"), result("mismatch"), True),
        (entry("versions: {cann: '>=8'}"), result("mismatch"), False),
        ("# nothing yet\n", result("mismatch", known="from an older file"), False),
    ],
)
def test_only_the_expected_failure_is_known(load, content, found, known):
    marked = load(content).mark(found, ENVIRONMENT)
    assert (marked.status, marked.known) == (found.status, "slow fix" if known else None)


@pytest.mark.parametrize(
    ("keys", "found", "kinds"),
    [
        ("", result("mismatch"), []),
        ("", result("pass"), ["passes"]),
        ("check: grad", result("mismatch", "pass"), ["passes"]),
        ("check: grad", result("pass", "unsupported"), ["untested"]),
        ("", result("crash"), ["differs"]),
        ("", result(op="torch.sin"), ["unmatched"]),
        ("versions: {torch: '<2'}", result("mismatch"), ["version"]),
    ],
)
def test_entries_that_excuse_nothing_are_reported(load, keys, found, kinds):
    issues = load("\n" + entry(keys))
    issues.mark(found, ENVIRONMENT)
    assert [leftover.kind for leftover in issues.leftovers()] == kinds
    assert all("known.yaml:2: " in str(leftover) for leftover in issues.leftovers())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("op: torch.exp", ":1: expected a list"),
        ("- torch.exp", ":1: a known issue is a mapping"),
        ("- op: a\n  stauts: error", ":2: unknown key 'stauts'; did you mean 'status'"),
        ("- op: a\n  reason: b", ":1: this known issue has no 'status'"),
        ("- op: a\n  status: error", ":1: this known issue has no 'reason'"),
        ("- status: error\n  reason: b", ":1: this known issue selects nothing"),
        ("- op: a\n  reason: b\n  status: missmatch", ":3: .* did you mean 'mismatch'"),
        ("- op: a\n  reason: b\n  status: pass", ":3: 'pass' is not a status that can be expected"),
        ("- op: a\n  status: error\n  reason: ' '", ":3: 'reason' must say"),
        ("- status: error\n  reason: b\n  op: []", ":3: 'op' takes text"),
        ("- status: error\n  reason: b\n  op:", ":3: 'op' takes text"),
        ("- status: error\n  reason: b\n  op: a, b", r":3: .* write them as \[a, b\]"),
        ("- op: a\n  status: error\n  reason: b\n  ticket: #12", ":4: .* quote one that starts with #"),
        (entry("dtype: flaot16"), "did you mean 'float16'"),
        (entry("versions: {onnxruntime: 1.30}"), "quote the range"),
        (entry("versions: {onnxruntime: before 2}"), "not a version range"),
        (entry("versions: '<2'"), "maps packages to ranges"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, content, message):
    with pytest.raises(FileError, match=message):
        load(content)


def test_an_entry_with_a_misspelt_backend_is_told_the_nearest(load):
    issues = load(entry("backend: ONNXRuntime"))
    issues.mark(on_ort("mismatch"), ENVIRONMENT)
    assert "no backend 'ONNXRuntime'; did you mean 'onnxruntime'?" in str(issues.leftovers()[0])


def test_the_selector_is_a_glob_that_also_matches_itself():
    assert matches([], "anything") and matches(["*.exp*"], "torch.expm1") and matches(["x", "b"], "a", "b")
    assert not matches(["exp"], "torch.exp") and not matches(["*.EXP"], "torch.exp")
    assert matches([escape("a[1]*")], "a[1]*") and not matches([escape("a[1]*")], "a1x")


def many_failures():
    """300 failures: those of every transposed float16 case of 10 operators."""
    return [
        result(
            "mismatch" if (layout, dtype) == ("transposed", "float16") else "pass",
            case=f"op{op}/{dtype}/{size}x3,normal,{layout}/{op}{size}",
            op=f"torch.op{op}",
            dtype=dtype,
        )
        for op in range(10)
        for dtype in ("float16", "float32")
        for layout in ("transposed", "sliced")
        for size in range(30)
    ]


def test_a_draft_is_short_and_turns_300_failures_green(tmp_path):
    path, known = save(tmp_path / "r.json", report(*many_failures())), tmp_path / "known.yaml"
    code, _, err = opcheck("known", path, "-o", known)
    assert code == 0 and "1 entry for 300 failing results" in err
    jsonschema.validate(load_yaml(known), known_schema())
    assert load_yaml(known)[0]["case"] == "*transposed*"
    assert "no new findings, besides 300 known" in " ".join(
        opcheck("report", path, "--known", known).out.split()
    )
    assert "case:" not in opcheck("known", path, "--broad").out

    before = known.read_text()
    assert opcheck("known", path, "-o", known).code == 2 and known.read_text() == before


def test_a_draft_can_be_appended_to_the_file_in_use(load):
    found = [result("mismatch", known="slow fix"), result("crash", op="torch.sin")]
    drafted = draft(report(*found), strict=False, broad=False)
    issues = load(entry() + drafted.text)
    assert drafted.entries == 1 and all(issues.mark(each, ENVIRONMENT).known for each in found)


names = st.sampled_from([*HOSTILE, "null", "1e-3", "a*", "[ab]", "a", "a, b", " a", "(1, 2)"])
words = st.lists(st.sampled_from(["8", "8x8", "sliced", "dim=1", "dim=-1"]), min_size=1, max_size=3)
drawn = st.builds(
    lambda op, sketch, dtype, statuses: result(
        *statuses, op=op, dtype=dtype, case=f"{op}/{dtype}/{','.join(sketch)}/0"
    ),
    names | st.just("torch.exp"),
    words,
    st.sampled_from(["float16", "int8"]),
    st.lists(st.sampled_from(STATUSES) | st.just("pass"), min_size=1, max_size=2),
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(drawn, max_size=12, unique_by=lambda r: r.case), st.booleans())
def test_a_draft_excuses_every_failure_and_no_later_one(tmp_path_factory, found, strict):
    path = tmp_path_factory.getbasetemp() / "draft.yaml"
    path.write_text(draft(report(*found), strict, broad=False).text, encoding="utf-8")
    issues = KnownIssues.load(path)
    assert not any(fails_run(issues.mark(each, ENVIRONMENT), strict) for each in found)
    assert issues.leftovers() == []
    for each in found:
        if each.status == "pass":
            later = result("mismatch", op=each.op, dtype=each.dtype, case=each.case)
            assert issues.mark(later, ENVIRONMENT).known is None
