"""A file of kernels that gives a reference and inputs, through `run` and `explain`."""

import subprocess
import sys

import pytest

import opcheck
from opcheck.backends.kernels import KernelFile

KERNELS = """
import torch

def scale(x, weight):
    return x * weight

def blocks(rows, w):
    assert rows.shape[1] % 4 == 0
    out = rows * w
    out[8:] = 0
    return out

inputs = torch.randn(8, 16), torch.randn(16)
contract = {"shapes": {"x": "N D"}, "sizes": {"D": {"multiple": 4}}}
KERNELS = {
    "blocks": {"kernel": blocks, "reference": scale, "inputs": inputs, "contract": contract},
    "other": {"kernel": torch.add, "reference": scale, "inputs": inputs},
}
"""


def test_its_findings_are_reported_and_explained_inside_the_contract(tmp_path):
    def opcheck_(*words):
        command = [sys.executable, "-m", "opcheck", *words, "--backend", "kernels.py"]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    (tmp_path / "kernels.py").write_text(KERNELS)
    done = opcheck_("run", "--op", "blocks", "--level", "smoke", "--jobs", "1", "--json", "report.json")
    assert done.returncode == 1, done.stderr
    assert "blocks was checked only within its contract" in done.stdout
    results = opcheck.read_report(tmp_path / "report.json").results
    assert [result.status for result in results].count("pass") == len(results) - 1 > 3
    done = opcheck_("explain", "report.json", "blocks", "-o", "script.py")
    assert done.returncode == 0, done.stderr
    assert "(9, 4)" in (tmp_path / "script.py").read_text()
    assert "script.py shows it" in done.stderr


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ('"f": {"kernel": abs}', "lacks 'reference' and 'inputs'"),
        ('"f": {"kernel": abs, "referance": abs}', "did you mean 'reference'"),
        ('"a.b": {"kernel": abs}', "a plain name"),
        ('"f": {"kernel": abs, "reference": 3, "inputs": ()}', "f: the reference is a int"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_line(tmp_path, entry, words):
    (path := tmp_path / "kernels.py").write_text(f"KERNELS = {{\n    {entry},\n}}\n")
    with pytest.raises(opcheck.OpcheckError, match=f"kernels.py:2: .*{words}"):
        KernelFile(path)
