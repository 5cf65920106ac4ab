"""The nightly recipe, with the real `diff` and `report` and a `run` that hands over a prepared report."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from report.samples import report, result, save

from opcheck.report.io import read_report

ROOT = Path(__file__).parents[2]
STAGED_RUN = f"""
if [ "$1" != run ]; then exec '{sys.executable}' -m opcheck "$@"; fi
echo "$@" > arguments
for last; do :; done
[ ! -f tonight.json.gz ] || mv tonight.json.gz "$last"
exit $RUN_EXIT
"""


@pytest.mark.skipif(not shutil.which("make"), reason="make is not on PATH")
def test_only_a_good_night_replaces_the_last_good_report(tmp_path):
    (tmp_path / "opcheck.sh").write_text(STAGED_RUN)
    (tmp_path / "known-issues.yaml").touch()
    nightly = tmp_path / "reports" / "nightly"

    printed = []

    def night(made, run_exit, *settings):
        if made:
            save(tmp_path / "tonight.json.gz", made)
        words = ["-f", ROOT / "nightly.mk", "OPCHECK=sh opcheck.sh", f"RUN_EXIT={run_exit}", *settings]
        done = subprocess.run(
            ["make", *words, "nightly"],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        printed.append(done.stdout)
        pages = {path.name for path in (nightly / "latest").iterdir()}
        return done.returncode == 0, read_report(nightly / "last-good.json.gz"), pages

    rendered = {"report.json.gz", "report.html", "report.md", "junit.xml"}
    compared = rendered | {"diff.html", "diff.md", "diff.json", "diff.xml"}
    first, lost = report(result("pass", "pass")), report(result("pass", "unsupported"))
    assert night(first, 0, "BACKENDS=cpu npu:0,1", "LEVEL=smoke") == (True, first, rendered)
    asked = "run --level smoke --backend cpu --backend npu:0,1 --known known-issues.yaml --json"
    assert (tmp_path / "arguments").read_text().startswith(asked)
    assert night(lost, 0) == (False, first, compared)
    changes, _, last_words = printed[-1].partition("nightly: ")
    assert "grad[0]: pass -> unsupported" in changes and last_words.startswith("the diff above exited 1, so")
    assert last_words.index("diff.html") < last_words.index("report.html")
    assert night(report(result("mismatch", "pass")), 1, "FAIL_ON=none") == (False, first, compared)
    assert night(None, 3) == (False, first, set())
    assert night(lost, 0, "FAIL_ON=regressed", "NIGHTS=1") == (True, lost, compared)
    assert len(list((nightly / "history").iterdir())) == 1
