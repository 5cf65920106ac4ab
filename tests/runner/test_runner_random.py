"""Random operators and the flags for equal bits, from a file of kernels to a script."""

import shutil
from pathlib import Path

import pytest

RACING = """
import itertools
turns = itertools.count()
KERNELS = {"torch.sum": lambda x, dim: x.roll(next(turns), dim).sum(dim)}
"""


@pytest.fixture
def dropouts(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "random_kernels.py", tmp_path / "sources.py")
    for name, rate in (("honest.py", 1.0), ("wrong.py", 0.9)):
        kernels = f'KERNELS = {{"torch.nn.functional.dropout": dropout_from(own_numpy(), {rate})}}'
        (tmp_path / name).write_text(f"from sources import *\n{kernels}\n")


def test_a_dropout_that_drops_a_tenth_too_few_is_a_mismatch_with_a_script(run, command, dropouts, tmp_path):
    honest, wrong = (str(tmp_path / name) for name in ("honest.py", "wrong.py"))
    done = run("--suite", "random", "--level", "smoke", "--backend", honest, "--backend", wrong)
    assert done.code == 1
    assert {(r["backend"], r["status"]) for r in done.results} == {(honest, "pass"), (wrong, "mismatch")}
    explained = command("explain", done.path, "dropout", "--backend", wrong, "-o", "script.py")
    assert explained.code == 0, explained.err
    assert "got:      distribution: 5" in explained.err


def test_the_flags_come_from_a_file_and_reach_the_report_and_the_rerun_command(run, tmp_path):
    (tmp_path / "racing.py").write_text(RACING)
    (tmp_path / "sum.yaml").write_text("{op: torch.sum, cases: [{args: [{shape: [9, 515]}, -1]}]}")
    (tmp_path / "opcheck.toml").write_text("deterministic = true\nbatch-invariant = true\n")
    done = run("sum.yaml", "--backend", tmp_path / "racing.py")
    assert (done.code, done.results[0]["checks"][-1]["name"]) == (1, "determinism")
    assert done.report["run"]["deterministic"] and done.report["run"]["batch_invariant"]
    assert "--deterministic --batch-invariant" in done.out


def test_a_request_that_no_case_could_answer_is_no_clean_run(run, tmp_path):
    (tmp_path / "mixed.yaml").write_text("{op: torch.softmax, cases: [{args: [{shape: [9, 5]}, 0]}]}")
    done = run("mixed.yaml", "--backend", "cpu", "--deterministic", "--batch-invariant")
    assert (done.code, done.results[0]["status"]) == (3, "pass")
    assert "batch-invariance could not be checked" in done.out and "determinism could not" not in done.out
