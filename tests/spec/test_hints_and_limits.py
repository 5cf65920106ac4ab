"""A hint points at the real mistake, and input past a limit is refused before it is built."""

import gzip
import io
import pickle

import numpy
import pytest
from judging import case_of, judge, values

import opcheck
from opcheck import userfiles
from opcheck.core import dtypes
from opcheck.errors import FileError
from opcheck.report import io as report_io
from opcheck.report.findings.ids import whole_words
from opcheck.report.known import KnownIssues
from opcheck.spec import load
from opcheck.spec.load import load_file, parse_spec


@pytest.fixture
def refusal(tmp_path):
    def of(content, name="s.yaml", read=load_file):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with pytest.raises(FileError) as caught:
            read(path)
        assert caught.value.path == str(path)
        return caught.value

    return of


@pytest.mark.parametrize("name", ["hifloat8", "torch.float4_e2m1fn_x2", "FP4", "uint16", "int4", "complex32"])
def test_a_real_dtype_is_not_taken_for_a_slip(name, refusal):
    known = f"- {{op: torch.exp, dtype: {name}, status: mismatch, reason: r}}"
    causes = refusal(f"op: torch.exp\nfamily: unary\ndtypes: [{name}]"), refusal(known, read=KnownIssues.load)
    assert all("does not support" in error.cause and "did you mean" not in error.cause for error in causes)


def test_a_guess_keeps_the_width():
    assert dtypes.why_unknown("flaot16").endswith("did you mean 'float16'?")
    assert "did you mean" not in dtypes.why_unknown("float61")


def test_a_file_of_another_kind_is_not_blamed_on_its_encoding(refusal):
    numpy.save(array := io.BytesIO(), numpy.ones(3))
    onnx = b"\x08\x09\x12\x07pytorch\x1a\x052.1.0:\xd3\x01\n"
    for content in (array.getvalue(), onnx, gzip.compress(b"op: x"), pickle.dumps([1.5]), b"P" + bytes(63)):
        assert refusal(content).cause == "is a binary file, not YAML text"
    assert "opcheck onnx MODEL" in refusal(onnx, "MODEL.ONNX").cause
    assert "{file: PATH}" in refusal(array.getvalue(), "x.npy").cause
    assert "--backend" in refusal("import torch", "kernels.py").cause
    assert "is a report" in refusal('{"schema_version": 1}', "r.json").cause


def test_check_names_no_flag():
    with pytest.raises(opcheck.OpcheckError, match="custom_op") as caught:
        opcheck.check(abs, "torch.abs", spec={"family": "unary", "reference": "mine.abs"})
    assert "--module" not in str(caught.value)
    with pytest.raises(FileError, match=r"pass --module mine$"):
        parse_spec({"op": "mine.abs"})


@pytest.mark.parametrize("name", ["F.silu", "torch.nn.functonal.silu", "troch.nn.functional.silu"])
def test_a_slip_in_a_namespace_gets_a_guess(name):
    with pytest.raises(FileError, match=r"did you mean 'torch.nn.functional.silu'\?"):
        parse_spec({"op": name})


@pytest.mark.parametrize(
    ("rest", "line", "cause"),
    [
        (f"options:\n  a: [1]\n  b: {list(range(201))}", 5, "201 of them under 'b'"),
        (f"points: {list(range(201))}", 3, "'points' has 201 entries"),
        ("options: {shape: [1]}", 3, "set twice"),
        ("matrix: {shape: [text]}", None, "shape"),
    ],
)
def test_a_family_is_never_blamed(refusal, rest, line, cause):
    error = refusal(f"op: torch.exp\nfamily: unary\n{rest}")
    assert cause in error.cause and error.line in ((line,) if line else (2, 3))


def test_the_words_of_a_long_id_are_whole():
    keywords = {"eps": 1e-30, "momentum": 0.123456, "use_input_stats": True}
    nothing = dict.fromkeys(("running_mean", "running_var", "weight", "bias"))
    result = judge(case_of("instance_norm", values(1.0, 2.0, shape=[1, 1, 2]), **keywords, **nothing), abs)
    assert "weight=None" not in result.case
    whole = whole_words(result)
    assert {"use_input_stats=True", "weight=None"} <= set(whole)
    result.sketch = None
    assert {"bias=None"} < set(whole_words(result)) < set(whole)


@pytest.mark.parametrize(
    "entry", ["- {op: torch.exp, args: [{shape: (2,)}]}\n", "---\nop: torch.exp\nargs: [1]\n"]
)
def test_too_many_specs(refusal, monkeypatch, tmp_path, entry):
    monkeypatch.setattr(load, "MAX_SPECS", 3)
    (tmp_path / "three.yaml").write_text(entry * 3)
    assert len(load_file(tmp_path / "three.yaml")) == 3
    # What follows is never read.
    assert "limit of 3 specs" in refusal(entry * 4 + "\n]]").cause


@pytest.mark.parametrize("item", ["1", "[1]", "{a: 1, b: 2}"])
def test_too_many_values_are_refused_unbuilt(refusal, monkeypatch, tmp_path, item):
    monkeypatch.setattr(userfiles, "MAX_VALUES", 300)
    room = 290 // (1 + item.count("[") + item.count(":"))
    (tmp_path / "full.yaml").write_text(f"# {',' * 400}\n[{', '.join([item] * room)}]")
    assert len(userfiles.load_yaml(tmp_path / "full.yaml")) == room
    monkeypatch.setattr(userfiles, "_Builder", None)
    error = refusal(f"\n[{', '.join([item] * (room + 20))}]")
    assert (error.line, error.cause) == (2, "expands to more than the limit of 300 values")


def test_a_gzip_file_that_unpacks_to_too_much(refusal, monkeypatch):
    monkeypatch.setattr(report_io, "_ALWAYS_UNPACKED", 8 << 20)
    bomb = gzip.compress(b" " * (1 << 20)) * 8192
    assert "200 times its size" in refusal(bomb, "r.json.gz", opcheck.read_report).cause
    monkeypatch.setattr(report_io, "MAX_UNPACKED", 1 << 20)
    stored = gzip.compress(bytes(2 << 20), 0)
    assert "GiB" in refusal(stored, "r.json.gz", opcheck.read_report).cause
