"""Time `opcheck diff` and `opcheck report`, each beside its baseline in the same run.

    python benchmarks/reports.py [--results 100000] [--repeats 3] [--keep FOLDER]

Every figure is the best of the repeats, for a whole process. The reports are synthetic: 200 operators,
12 dtypes and 4 backends. In the new one every error has moved, so no result is skipped as identical.
"""

from __future__ import annotations

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from opcheck.core import dtypes
from opcheck.report.io import write_report
from opcheck.report.model import BackendInfo, Check, Environment, Result, Run, Worst, worst_status

BACKENDS = ("cpu", "npu", "onnxruntime", "inductor")
LAYOUTS = ("contiguous", "transposed", "sliced", "channels_last")
LOAD_BOTH = "import json, sys; reports = [json.load(open(path, 'rb')) for path in sys.argv[1:]]"


def synthetic_results(count: int, release: int) -> Iterator[Result]:
    """About 1% findings, in operators that differ with `release`; a tenth of all errors drift."""
    jitter = random.Random(release)
    for number in range(count):
        backend, case = number % 4, number // 4
        op, dtype = case % 200, dtypes.ALL[case // 200 % 12]
        name = f"torch.nn.functional.operator_{op}" if op % 3 else f"torch.op{op}"
        checks = []
        for check in ("output", "grad[0]")[: 1 + dtypes.differentiable(dtype)]:
            ulp = (0.4 + (case * 7 % 23) ** 2 / 100) * jitter.uniform(0.9, 1.1)
            ulp *= 4 if (op + release) % 20 == 0 else 1
            if (op * 4 + backend) % (37 + release) == 1 and case // 2400 % 3 == 0:
                worst = Worst([3, 17], 0.7310586, 0.7310586 + ulp / 500, {"0": 1.0}, ulp * 3e4, 1e-6)
                checks.append(Check(check, "mismatch", ulp / 500, ulp * 3e4, "value", None, 5, 256, worst))
            elif backend == 2 and (dtype == "bfloat16" or (check != "output" and op % (9 + release) == 0)):
                checks.append(Check(check, "unsupported", reason=f"no kernel for {dtype}"))
            else:
                checks.append(Check(check, "pass", ulp * 6e-8, ulp))
        digest = f"{case * 2654435761 % 2**40:010x}"
        sketch = f"{name.rpartition('.')[2]}/{dtype}/8x{case // 2400 + 31},normal,{LAYOUTS[case // 2400 % 4]}"
        status = worst_status(check.status for check in checks)
        yield Result(f"{sketch}/{digest}", name, BACKENDS[backend], dtype, status, checks, digest=digest)


def write_synthetic(path: Path, count: int, release: int) -> str:
    backends = [BackendInfo(name, versions={name: f"1.{release}"}) for name in BACKENDS]
    run = Run(started=f"2026-01-{release + 1:02}T02:00:00+00:00", planned=count)
    write_report(path, run, Environment(backends=backends), synthetic_results(count, release))
    return str(path)


def seconds(arguments: list[str], repeats: int) -> tuple[float, float]:
    """The least wall-clock and CPU time."""
    walls, cpus = [], []
    for _ in range(repeats):
        start, before = time.perf_counter(), os.times()
        done = subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL)
        walls.append(time.perf_counter() - start)
        cpus.append(sum(os.times()[2:4]) - sum(before[2:4]))
        if done.returncode > 1:
            raise SystemExit(f"{arguments} exited {done.returncode}")
    return min(walls), min(cpus)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="write the reports here and leave them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        small = [write_synthetic(folder / f"small-{n}.json", 40, n) for n in (0, 1)]
        large = [write_synthetic(folder / f"large-{n}.json", options.results, n) for n in (0, 1)]
        opcheck = ["-m", "opcheck"]
        diff, report = [*opcheck, "diff", *large, "--format"], [*opcheck, "report", large[1], "--format"]
        tables = {
            'python -c "import torch"': (
                ["-c", "import torch"],
                {
                    "diff, start-up": [*opcheck, "diff", *small],
                    "report, start-up": [*opcheck, "report", small[0]],
                },
            ),
            f"json.load of two reports of {options.results:,} results": (
                ["-c", LOAD_BOTH, *large],
                {f"diff, {form}": [*diff, form] for form in ("table", "json", "markdown", "html")},
            ),
            "json.load of one": (
                ["-c", LOAD_BOTH, large[1]],
                {f"report, {f}": [*report, f] for f in ("table", "markdown", "html", "junit", "csv")},
            ),
        }
        print(f"{'':<48}{'wall s':>8}{'ratio':>8}{'CPU s':>8}{'ratio':>8}")
        for title, (baseline, commands) in tables.items():
            base_wall, base_cpu = seconds(baseline, options.repeats)
            print(f"{title:<48}{base_wall:8.2f}{'':8}{base_cpu:8.2f}")
            for name, command in commands.items():
                wall, cpu = seconds(command, options.repeats)
                print(f"  {name:<46}{wall:8.2f}{wall / base_wall:8.2f}{cpu:8.2f}{cpu / base_cpu:8.2f}")


if __name__ == "__main__":
    main()
