"""What was written by or against a release still works. Its folder is a record, and is never regenerated."""

import csv
import gzip
import io
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree as ET

import msgspec
import pytest
from catalog import expanded
from released import surface
from report.samples import opcheck

from opcheck import read_report

RELEASE = Path(__file__).with_name("0.1.0")
REPORTS = ["run.json.gz", "sweep.json"]


def stored(name):
    data = (RELEASE / name).read_bytes()
    return json.loads(gzip.decompress(data) if name.endswith(".gz") else data)


def within(old, new):
    """`new` without the fields that `old` does not have."""
    if isinstance(old, dict):
        return {key: within(old[key], new[key]) for key in old}
    return [within(*pair) for pair in zip(old, new, strict=True)] if isinstance(old, list) else new


def in_a_process(folder, *arguments):
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "opcheck", *arguments]
    environment = os.environ | {"PYTHONPATH": path}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(RELEASE, tmp_path / "release")


def test_every_command_flag_key_and_public_name_is_still_there():
    assert set((RELEASE / "names.txt").read_text().splitlines()) - surface.names() == set()


def test_the_catalog_still_has_every_case_id():
    today = surface.catalog(case.id for _, _, cases in expanded() for case in cases)
    listed = surface.printed("list", "--cases", "--op", "torch.exp").splitlines()
    assert surface.catalog(listed) == {"exp": today["exp"]}
    lost = {
        op: len(missing)
        for op, hashes in stored("catalog.json.gz").items()
        if (missing := set(textwrap.wrap(hashes, 6)) - today[op])
    }
    assert lost == {}


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_opens_whole(name):
    opened = json.loads(msgspec.json.encode(read_report(RELEASE / name)))
    assert within(stored(name), opened) == stored(name)


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_renders_in_each_format(name):
    forms = ("table", "markdown", "html", "junit", "csv")
    out = {form: opcheck("report", RELEASE / name, "--format", form).out for form in forms}
    results = stored(name)["results"]
    rows = csv.DictReader(io.StringIO(out["csv"]))
    assert [(row["case"], row["status"]) for row in rows] == [(r["case"], r["status"]) for r in results]
    assert len(ET.fromstring(out["junit"]).findall(".//testcase")) == len(results)
    for form in ("table", "markdown", "html"):
        assert "torch.special.expit" in out[form]
        assert ("Off by one" if name == "run.json.gz" else "correctly rounded") in out[form]


@pytest.mark.parametrize(("name", "known"), [("known-issues.yaml", 1), ("drafted.yaml", 7)])
def test_a_known_issues_file_marks_what_it_did(name, known):
    out = opcheck("report", RELEASE / "run.json.gz", "--known", RELEASE / name, "--format", "csv").out
    assert sum(bool(row["known"]) for row in csv.DictReader(io.StringIO(out))) == known


def test_the_stored_run_has_the_same_cases_inputs_and_findings_today(folder):
    backends = ["--backend", "cpu", "--backend", "kernels.py"]
    flags = ["--known", "known-issues.yaml", "-j", "1", "--json", "new.json"]
    done = in_a_process(folder, "run", "specs.yaml", *backends, *flags)
    assert done.returncode == 1, done.stderr
    old, new = read_report(folder / "run.json.gz"), read_report(folder / "new.json")
    same_torch = old.environment.versions["torch"] == new.environment.versions["torch"]
    today, settled = {(r.case, r.backend): r for r in new.results}, set()
    for before in old.results:
        after = today[before.case, before.backend]
        assert before.digest in (None, after.digest), after
        # Another torch has other defects, and may have the named tensors that the skipped cases need.
        if same_torch or (before.backend != "cpu" and before.status != "skipped"):
            assert (after.status, after.known) == (before.status, before.known), after
            settled.add((before.case, before.backend))

    diff = json.loads(opcheck("diff", folder / "run.json.gz", folder / "new.json", "--format", "json").out)
    assert diff["problems"] == []
    failing = {(c["case"], c["backend"]) for category in diff["failing"] for c in diff["changes"][category]}
    assert settled and not failing & settled


def test_a_plug_in_still_works(folder):
    record = folder / "opcheck_numpy-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: opcheck-numpy\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[opcheck.backends]\nnumpy = opcheck_numpy:NumpyBackend\n")
    command = ["run", "--op", "torch.tanh", "--level", "smoke", "-j", "1", "--json", "new.json"]

    done = in_a_process(folder, *command, "--backend", "numpy", "--backend-option", "compute=float64")
    assert done.returncode == 0, done.stderr
    report = read_report(folder / "new.json")
    assert report.environment.backends[0].options == {"compute": "float64"}
    seen = {(r.dtype, check.name[:4], check.status) for r in report.results for check in r.checks}
    assert {("float32", "outp", "pass"), ("float32", "grad", "unsupported")} <= seen
    assert ("float16", "outp", "unsupported") in seen

    done = in_a_process(folder, *command, "--backend", "numpy:absent")
    assert done.returncode == 3 and "no such unit" in done.stderr and "plug it in" in done.stderr
