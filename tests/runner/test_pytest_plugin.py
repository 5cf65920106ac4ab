"""Spec files collected by pytest."""

import subprocess
import sys
from importlib.metadata import entry_points

import pytest
from runner.runner_harness import write_kernels, write_spec

#: An editable install made before the entry point was declared does not have it.
LOAD = [] if entry_points(group="pytest11", name="opcheck") else ["-p", "opcheck.pytest_plugin"]
OPS = ["torch.neg", "torch.abs", "torch.exp", "torch.sin"]


@pytest.fixture
def session(tmp_path):
    (tmp_path / "pytest.ini").touch()
    write_spec(tmp_path, [1, 2], [*OPS, "torch.cos"])

    def call(*args):
        command = [sys.executable, "-m", "pytest", "-q", "-rA", *LOAD, *map(str, args)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return call


def test_specs_are_collected_only_on_request_and_a_wrong_one_is_an_error(session, tmp_path):
    assert session()[0] == pytest.ExitCode.NO_TESTS_COLLECTED
    (tmp_path / "wrong.yml").write_text("op: torch.neg\ndtyps: [float32]\n")
    code, out = session("--opcheck", "--collect-only")
    assert code == pytest.ExitCode.INTERRUPTED
    assert "spec.yaml::neg[cpu-float32]" in out and "wrong.yml:2" in out and "Traceback" not in out


def test_verdicts_become_outcomes_under_xdist(session, tmp_path):
    pytest.importorskip("xdist")
    body = """
    if op == "torch.abs" and n == 2: os.abort()
    if op in ("torch.exp", "torch.sin"): return x
    """
    write_kernels(tmp_path, body, OPS)
    (tmp_path / "known.yaml").write_text("- {op: torch.sin, status: mismatch, reason: being mended}")
    write_spec(tmp_path, [1], ["torch.sigmiod"], "typo.yaml")
    write_spec(tmp_path, [1], ["torch.trace"], "raising.yaml")
    # Whatever pytest's own process does to torch stays there.
    (tmp_path / "conftest.py").write_text("import sys\nsys.modules['torch'] = None")
    backends = "--opcheck-backend=kernels.py", "--opcheck-backend=cpu"
    code, out = session("--opcheck", *backends, "--opcheck-known=known.yaml", "-n2")
    assert code == 1 and "4 failed, 6 passed, 3 skipped, 1 xfailed" in out, out
    for words in (
        "SIGABRT",
        "[mismatch] torch.exp on kernels.py",
        "opcheck run",
        "being mended",
        "torch.sigmoid",
        "raising.yaml:1: nothing can be checked",
    ):
        assert words in out
