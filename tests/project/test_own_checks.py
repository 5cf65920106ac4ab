"""The project's own checks: its workflows, its oldest environment, and CI's refusal of skipped tests."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.version import Version

ROOT = Path(__file__).parents[2]
SKIPPING = """
import pytest

@pytest.mark.skipif(True, reason="no such tool")
def test_marked(): ...

def test_inside(): pytest.importorskip("no_such_module")

@pytest.mark.may_skip
def test_allowed(): pytest.skip("mended in this release")

@pytest.mark.xfail
def test_expected(): raise ValueError
"""


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
@pytest.mark.parametrize("workflow", sorted((ROOT / ".github/workflows").iterdir()), ids=lambda p: p.name)
def test_a_workflow_passes_actionlint(workflow):
    done = subprocess.run(["actionlint", workflow], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_oldest_environment_has_each_declared_minimum():
    project = (ROOT / "pyproject.toml").read_text()
    for_users = project[project.index("\ndependencies = [") : project.index("\nbenchmarks = [")]
    declared = dict(re.findall(r'"([\w-]+)>=([\d.]+)[";]', for_users))
    pinned = dict(re.findall(r"^([\w-]+)==(\S+)$", (ROOT / "constraints-oldest.txt").read_text(), re.M))
    assert "torch" in declared
    assert {name: Version(v) for name, v in pinned.items()} == {n: Version(v) for n, v in declared.items()}


def test_under_ci_a_skip_is_a_failure(tmp_path):
    (tmp_path / "test_each.py").write_text(SKIPPING)
    (tmp_path / "test_whole.py").write_text("import pytest\npytest.importorskip('no_such_module')\n")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no_skips", "-rA", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    refused = re.findall(r"^(?:FAILED|ERROR) (\S+)", done.stdout, re.M)
    assert sorted(refused) == ["test_each.py::test_inside", "test_each.py::test_marked", "test_whole.py"]
    assert "1 skipped, 1 xfailed" in done.stdout and done.returncode == 1
