"""The CPU time of `opcheck run --backend inductor` on a cold cache, beside that of an earlier commit.

Usage: python benchmarks/inductor_night.py [--commit C] [--op GLOB] [--groups N] [--seed N]

The sample is all the cases that the earlier commit has for some random pairs of an operator and a dtype, so
cases share graphs as they do in a whole run. The clock counts every process of the command, from its start
and with the C++ compiler; not even the precompiled header is there beforehand. It needs Linux and git.

The two commands run at once, so that whatever else the machine does slows both alike.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parents[1]
_SET_CHILD_SUBREAPER = 36


class Measured(NamedTuple):
    seconds: float
    statuses: dict[str, str]
    #: The text of each kernel that went to the C++ compiler.
    kernels: list[str]


def command(tree: Path, *arguments: str, **environment: str) -> str:
    call = [sys.executable, "-m", "opcheck", *arguments]
    env = {**os.environ, "PYTHONPATH": str(tree), **environment}
    return subprocess.run(call, cwd=tree, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


def sample(tree: Path, op: str, count: int, seed: int) -> list[str]:
    groups: dict[str, list[str]] = {}
    for case in command(tree, "list", "--cases", f"--op={op}").split():
        groups.setdefault("/".join(case.split("/")[:2]), []).append(case)
    chosen = (case for group in random.Random(seed).sample(sorted(groups), count) for case in groups[group])
    # Off the NPU, a case in one of its formats runs under another id.
    return [case for case in chosen if not re.search(r",format\d", case)]


def children_seconds() -> float:
    """A worker that outlives its parent is adopted by this process, and counts once it has ended."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    return sum(os.times()[2:4])


def measure(tree: Path, cases: list[str]) -> Measured:
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    names = dict.fromkeys(case.partition("/")[0] for case in cases)
    chosen = [*(f"--op=*.{name}" for name in names), *(f"--case={case}" for case in cases)]
    with tempfile.TemporaryDirectory() as cache:
        folders = dict.fromkeys(("TMPDIR", "TORCHINDUCTOR_CACHE_DIR", "OPCHECK_CACHE_DIR"), cache)
        report, start = Path(cache, "report.json"), children_seconds()
        run = ["run", "--backend=inductor", "--jobs=1", "--exit-zero", f"--json={report}", *chosen]
        command(tree, *run, **folders, TORCHINDUCTOR_COMPILE_THREADS="1")
        seconds = children_seconds() - start
        statuses = {each["case"]: each["status"] for each in json.loads(report.read_text())["results"]}
        sources = [path.read_text() for path in Path(cache).rglob("*.main.cpp")]
    bodies = (
        re.findall(r"void kernel_\d+(\(.*?\n})\n+static void enter_", each, re.DOTALL) for each in sources
    )
    return Measured(seconds, statuses, sorted({body for found in bodies for body in found}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--commit", default="b2fa100")
    parser.add_argument("--op", default="*", help="draw only from these operators")
    parser.add_argument("--groups", type=int, default=48, help="pairs of an operator and a dtype")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as tree, ProcessPoolExecutor(2) as pool:
        archive = subprocess.run(
            ["git", "archive", given.commit], cwd=HERE, stdout=subprocess.PIPE, check=True
        )
        subprocess.run(["tar", "-x", "-C", tree], input=archive.stdout, check=True)
        cases = sample(Path(tree), given.op, given.groups, given.seed)
        old, new = pool.map(measure, (Path(tree), HERE), (cases, cases))
    print("| Code | Cases | CPU seconds | ms a case | Share | C++ kernels |\n|---|---|---|---|---|---|")
    for name, (seconds, statuses, kernels) in ((given.commit, old), ("this", new)):
        cost = f"{seconds:.0f} | {seconds / len(statuses) * 1e3:.0f} | {seconds / old.seconds:.2f}"
        print(f"| {name} | {len(statuses)} | {cost} | {len(kernels)} |")
    print(f"Kernels of {given.commit} that are no longer built: {len(set(old.kernels) - set(new.kernels))}")
    for case, status in old.statuses.items():
        if (now := new.statuses.get(case, "missing")) != status:
            print(f"{case}: {status}, and now {now}")


if __name__ == "__main__":
    main()
