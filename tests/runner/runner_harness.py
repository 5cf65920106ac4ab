"""Runs the real command line on small specs and kernel files."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Done:
    code: int
    out: str
    err: str
    path: Path

    @property
    def report(self):
        assert self.path.exists(), self.err
        return json.loads(self.path.read_text())

    @property
    def results(self):
        return self.report["results"]

    def by_size(self, backend=None):
        return {size_of(r): r for r in self.results if backend in (None, r["backend"])}

    def statuses(self, backend=None):
        return {size: result["status"] for size, result in self.by_size(backend).items()}


def size_of(result):
    return int(result["case"].split("/")[2].split(",")[0])


def write_spec(folder, sizes, ops=("torch.neg",), name="spec.yaml", **keys):
    """One case for each size, so that a kernel can tell the cases apart."""
    cases = [{"args": [{"shape": [size], "uniform": [1, 2]}]} for size in sizes]
    path = folder / name
    path.write_text(json.dumps([{"op": op, "dtypes": ["float32"], "cases": cases, **keys} for op in ops]))
    return path


def write_kernels(folder, body, ops=("torch.neg",), name="kernels.py"):
    """Right kernels that first run `body`, which sees `op`, the input's size `n` and the folder `HERE`."""
    path = folder / name
    path.write_text(
        "import ctypes, os, pathlib, signal, subprocess, sys, time, torch\n"
        "HERE, STATE = pathlib.Path(__file__).parent, {}\n"
        "def kernel(op):\n"
        "    def run(x):\n"
        "        n = x.numel()\n"
        f"{textwrap.indent(textwrap.dedent(body), ' ' * 8)}\n"
        "        return getattr(torch, op.removeprefix('torch.'))(x)\n"
        "    return run\n"
        f"KERNELS = {{op: kernel(op) for op in {tuple(ops)!r}}}\n"
    )
    return path


def spawn(*args, **options):
    command = [sys.executable, "-m", "opcheck", *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def is_running(pid):
    """An orphan that nobody has reaped yet has ended too."""
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except ProcessLookupError:
        return False
    except FileNotFoundError:
        return sys.platform != "linux"
