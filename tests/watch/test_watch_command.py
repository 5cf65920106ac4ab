"""`opcheck watch` around a program of its own."""

import subprocess
import sys
from pathlib import Path

import pytest
from report.samples import opcheck, report, result, save

from opcheck import read_report
from opcheck.report.model import Cell, ModuleErrors, Place, Run, Watch
from opcheck.watch.ledger import MOST_CELLS, Ledger
from opcheck.watch.news import News

RANKS = """
import os, signal, sys, threading, time
import torch
import watched_programs as programs

model = programs.Transformer()
for rank in range(2):
    os.environ["RANK"] = str(rank)
    if not os.fork():
        with programs.planted(*[programs.FAULTS["width"]] * rank):
            thread = threading.Thread(target=model, args=[torch.arange(6)[None]])
            thread.start()
            thread.join()
        os._exit(0)
    os.wait()
while not os.path.exists(sys.argv[1]):
    time.sleep(0.02)
print('"finished":false' in open(sys.argv[1]).read(), flush=True)
with programs.planted(programs.FAULTS["activations"]):
    model.blocks[0].mlp(torch.zeros(programs.WIDTH))
os.kill(os.getpid(), signal.SIGKILL)
"""


def watch(*words):
    command = [sys.executable, "-m", "opcheck", "watch", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, cwd=Path(__file__).parents[1])


def test_ranks_give_one_report_and_a_killed_program_keeps_its_findings(tmp_path):
    path = tmp_path / "r.json"
    done = watch("--json", path, "--", sys.executable, "-c", RANKS, path)
    assert (done.returncode, done.stdout) == (128 + 9, "True\n")
    made = read_report(path)
    found = {(r.op, r.module, r.place.rank) for r in made.results if r.status == "mismatch"}
    assert found == {
        ("torch.ops.aten.addmm.default", "blocks.1.mlp.2", 1),
        ("torch.ops.aten.gelu.default", "blocks.0.mlp.1", None),
    }
    assert made.run.watch.ranks == [0, 1] and made.run.watch.exit_status == -9
    assert ("blocks.1.mlp.2", 0) in {(r.module, r.place.rank) for r in made.results if r.status == "pass"}
    assert "killed by signal 9" in done.stderr and "Traceback" not in done.stderr


def test_a_program_without_calls_is_no_pass(tmp_path):
    done = watch("--json", tmp_path / "r.json", "--", sys.executable, "-c", "print('out')")
    assert (done.returncode, done.stdout) == (3, "out\n") and "did not import torch" in done.stderr


@pytest.mark.parametrize(
    "words, cause",
    [
        (["--steps", "3..5"], "as in 0,10-20,500-"),
        (["--steps", "5-3"], "ends before it starts"),
        (["--every", "0"], "from 1"),
        (["--sample", "5"], "at most 1"),
        (["--sample", "nan"], "at most 1"),
        (["--keep", "-1"], "MiB"),
        (["--buffer", "0"], "MiB"),
        (["--backend-option", "a=b"], "needs --backend"),
        (["--spec", "missing.yaml"], "no such file"),
    ],
)
def test_bad_flags_are_refused_before_the_program_starts(tmp_path, words, cause):
    ended = opcheck("watch", "--json", tmp_path / "r.json", *words, "--", "touch", tmp_path / "ran")
    assert ended.code == 2 and cause in ended.err and not (tmp_path / "ran").exists()


def test_the_report_does_not_grow_with_the_steps():
    ledger = Ledger(Run(watch=Watch()))
    for step in range(3000):
        cell = Cell(step, 2, int(step == 1777), 9.0 if step == 1777 else 1.0, f"op{step}")
        ledger.add(News(modules=[ModuleErrors("Net", "fc", [cell])]))
    watch = ledger.report(0.0, True).run.watch
    (module,) = watch.modules
    assert len(module.cells) <= MOST_CELLS and sum(cell.calls for cell in module.cells) == 6000
    (worst,) = (cell for cell in module.cells if cell.wrong)
    assert (worst.error, worst.op) == (9.0, "op1777") and 0 <= 1777 - worst.step < watch.steps_per_cell


def test_the_reports_of_two_nodes_are_joined(tmp_path):
    def node(rank, step):
        call = result("mismatch", case=f"exp/{rank}", module="fc", step=step, place=Place("forward", 9, rank))
        watch = Watch(
            ranks=[rank], modules=[ModuleErrors("Net", "fc", [Cell(0, 3, rank, 1.0 + rank, "exp")])]
        )
        return save(tmp_path / f"{rank}.json", report(call, command="watch", watch=watch))

    first, second, both = node(0, 5), node(1, 2), tmp_path / "both.json"
    assert "in fc, forward, step 2, rank 1" in opcheck("merge", first, second, "-o", both).out.splitlines()[2]
    assert read_report(both).run.watch.modules == [ModuleErrors("Net", "fc", [Cell(0, 6, 1, 2.0, "exp")])]
    assert "rank 0 is also in" in opcheck("merge", first, first, "-o", both).err
