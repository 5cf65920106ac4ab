import codecs
import gzip
import json
import math
import os
import threading
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report.samples import check, opcheck, report, result, save

from opcheck.errors import FileError, UsageError
from opcheck.report.io import check_writable, read_report, write_report
from opcheck.report.model import STATUSES, Check, Result, Sweep, Worst
from opcheck.report.schema import report_schema

ROOT = Path(__file__).parents[2]
VALIDATOR = jsonschema.Draft202012Validator(report_schema())

texts = st.text(max_size=8) | st.just("null")
finite = st.floats(allow_nan=False, allow_infinity=False)
sizes = st.none() | st.floats(0, allow_infinity=False)
elements = st.booleans() | st.integers(-(2**63), 2**64 - 1) | finite | st.sampled_from(["nan", "-inf", "1j"])
worsts = st.builds(
    Worst,
    st.lists(st.integers(0, 99), max_size=2),
    elements,
    elements,
    st.dictionaries(texts, elements),
    sizes,
)
sweeps = st.builds(
    Sweep,
    st.integers(0, 2**32),
    st.floats(0, 1),
    failing=st.lists(st.tuples(elements, elements), max_size=2),
    curve=st.lists(st.tuples(finite, sizes), max_size=2),
)
statuses = st.sampled_from(STATUSES)
checks = st.builds(
    Check,
    st.sampled_from(["output", "grad[0]", "inputs"]),
    statuses,
    sizes,
    sizes,
    reason=st.none() | texts,
    worst=st.none() | worsts,
    sweep=st.none() | sweeps,
)
results = st.builds(
    Result, texts, texts, texts, texts, statuses, st.lists(checks, max_size=2), known=st.none() | texts
)


def strict_json(data):
    return json.loads(data, parse_constant=lambda word: pytest.fail(f"bare {word}"))


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(results, max_size=3, unique_by=lambda r: r.case))
def test_any_report_reads_back_the_same_fits_the_schema_and_renders(tmp_path_factory, found):
    path = save(tmp_path_factory.getbasetemp() / "round-trip.json", report(*found, shard=(1, 2)))
    read = read_report(path)
    assert read == report(*found, shard=(1, 2))
    assert repr(read.results) == repr(found), "-0.0, True and 1.0 must not become 0.0, 1 and 1"
    VALIDATOR.validate(strict_json(path.read_bytes()))
    for form in ("table", "markdown", "junit", "csv", "html"):
        assert opcheck("report", path, "--format", form).code == 0
    assert opcheck("known", path, "--strict").code == 0
    assert opcheck("diff", path, path).code == (0 if found else 2)


def test_what_json_cannot_hold_is_written_as_text_or_left_out(tmp_path):
    worst = Worst([0], math.nan, -math.inf, {"0": math.inf}, math.inf, math.nan)
    sweep = Sweep(4, 0.5, math.inf, math.nan, [(1.0, math.inf)], [(1.0, math.inf)])
    failing = result(check("output", "mismatch", math.inf, worst=worst, sweep=sweep), log="bad \udcff byte")
    path = save(tmp_path / "r.json", report(failing, rtol={"*": math.inf}))
    VALIDATOR.validate(strict_json(path.read_bytes()))
    [read] = read_report(path).results
    assert read.checks[0].worst == Worst([0], "nan", "-inf", {"0": "inf"})
    assert read.checks[0].sweep == Sweep(4, 0.5, None, "nan", [(1.0, "inf")], [(1.0, None)])
    assert read.log == "bad \\udcff byte"


@pytest.mark.parametrize(
    "resave",
    [
        gzip.compress,
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: gzip.compress(codecs.BOM_UTF8 + data),
        lambda data: data.decode().encode("utf-16"),
        lambda data: json.dumps(json.loads(data) | {"added later": 1}, indent=4).encode(),
    ],
)
def test_a_report_saved_another_way_reads_the_same(tmp_path, resave):
    made = report(result("mismatch", op="算子"))
    path = save(tmp_path / "r.json", made)
    path.write_bytes(resave(path.read_bytes()))
    assert read_report(path) == made


def test_a_gz_name_is_compressed(tmp_path):
    path = save(tmp_path / "r.json.gz", report(result()))
    assert json.loads(gzip.decompress(path.read_bytes()))["results"][0]["status"] == "pass"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-30], "truncated"),
        (lambda data: gzip.compress(data)[:-30], "truncated"),
        (lambda data: gzip.compress(data)[:-8] + b"12345678", "damaged"),
        (lambda data: b"", "empty"),
        (lambda data: b"[1, 2]", "not an opcheck report"),
        (lambda data: b"\x89PNG\r\n\x1a\n", "not an opcheck report"),
        (lambda data: b'{"results": 3}', "no schema_version"),
        (lambda data: data.replace(b'version":1', b'version":2'), "upgrade opcheck"),
        (lambda data: b'{"results": {}, "schema_version": 7}', "7 is newer"),
        (lambda data: data.replace(b'"pass"', b'"fine"'), "'fine' - at `$.results[0].status`"),
        (lambda data: data.replace(b":0.5", b":NaN"), "r.json:5: not a valid report"),
        (lambda data: data.replace(b"torch.exp", b"torch.\xff"), "not a valid"),
        (lambda data: b'{"x":' + b"[" * 100_000, "not a valid report"),
    ],
)
def test_a_bad_report_gets_one_line_that_names_the_cause(tmp_path, damage, message):
    good = save(tmp_path / "good.json", report(result()))
    path = tmp_path / "r.json"
    path.write_bytes(damage(good.read_bytes()))
    for command in (["report", path], ["diff", good, path], ["known", path]):
        code, out, err = opcheck(*command)
        assert (code, out, err.count("\n")) == (2, "", 1)
        assert message in err and "r.json" in err


def test_a_missing_report_or_a_folder_is_a_file_error(tmp_path):
    for path in (tmp_path / "nothing.json", tmp_path):
        with pytest.raises(FileError, match="cannot read the report"):
            read_report(path)


def test_a_write_that_fails_leaves_the_old_report_and_no_scraps(tmp_path):
    made = report(result())
    path = save(tmp_path / "r.json", made)

    def interrupted():
        yield result("mismatch")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_report(path, made.run, made.environment, interrupted())
    assert read_report(path) == made
    assert os.listdir(tmp_path) == ["r.json"]


def test_an_unwritable_path_is_refused_and_a_new_folder_is_made(tmp_path):
    (tmp_path / "file").touch()
    for path, cause in ((tmp_path, "is a folder"), (tmp_path / "file" / "r.json", "not a folder")):
        with pytest.raises(UsageError, match=cause):
            check_writable(path)
    check_writable(tmp_path / "new" / "r.json")
    assert os.listdir(tmp_path / "new") == []


def test_a_link_and_a_pipe_are_written_through_and_not_replaced(tmp_path):
    link, pipe, received = tmp_path / "link.json", tmp_path / "pipe", []
    link.symlink_to("real.json")
    save(link, report(result()))
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    save(pipe, report(result()))
    reader.join(10)
    assert link.is_symlink() and pipe.is_fifo()
    assert received == [(tmp_path / "real.json").read_bytes()]


def test_the_published_schema_is_current():
    def unordered(node):
        """Releases of msgspec list a union's members in different orders."""
        return node | {"anyOf": sorted(node["anyOf"], key=str)} if "anyOf" in node else node

    published = json.loads((ROOT / "docs" / "report.schema.json").read_text(), object_hook=unordered)
    current = json.loads(json.dumps(report_schema()), object_hook=unordered)
    assert published == current, "run: opcheck schema report > docs/report.schema.json"


def test_the_schema_refuses_a_wrong_status_and_version():
    bare = {"case": "c", "op": "o", "backend": "b", "dtype": "d", "status": "pass", "checks": []}
    document = {"schema_version": 1, "run": {}, "environment": {}, "results": [bare]}
    assert VALIDATOR.is_valid(document)
    assert not VALIDATOR.is_valid(document | {"schema_version": 2})
    assert not VALIDATOR.is_valid(document | {"results": [bare | {"status": "fine"}]})
