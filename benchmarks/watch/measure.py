"""What `opcheck watch` costs on training steps, beside a bare float64 dispatch mode and msprobe's dump.

Usage: python benchmarks/watch/measure.py [MODEL]... [--alarms | --sampled]

Each side is a command of its own, with torch on one thread. The clocks run from the program's first step to
the end of the command: the time that passes, and the CPU time of all its processes. The loss must be the same
with and without opcheck. `--alarms` watches one step in float32 and one under autocast, and times nothing.

It takes `pip install transformers mindstudio-probe`.
"""

from __future__ import annotations

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from opcheck import read_report
from opcheck.report.summary import Summary

#: Steps when every call is watched, steps of the sampled run, and how that is sampled.
PLANS = {
    "distilgpt2": (1, 20, ["--every", "10", "--sample", "0.1"]),
    "resnet18": (3, 30, ["--every", "10", "--sample", "0.1"]),
    "small": (50, 1000, ["--every", "200"]),
}


class Timing(NamedTuple):
    seconds: float
    cpu: float
    loss: str
    disk: int


def timed(model: str, steps: int, *flags: str, watch: list[str] | None = None) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        report, script = Path(folder, "report.json"), Path(__file__).with_name("models.py")
        command = [sys.executable, script, model, "--steps", str(steps), *flags]
        command += [folder] if "--msprobe" in flags else []
        if watch is not None:
            command = [
                sys.executable,
                "-m",
                "opcheck",
                "watch",
                "--json",
                report,
                "-j1",
                *watch,
                "--",
                *command,
            ]
        before, environment = _children(), {**os.environ, "OMP_NUM_THREADS": "1"}
        with (
            tempfile.TemporaryFile("w+") as log,
            psutil.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True) as process,
        ):
            if any(line == "first step\n" for line in process.stdout):
                began, tree = time.monotonic(), (process, *process.children(recursive=True))
                before += sum(sum(each.cpu_times()[:4]) for each in tree)
            losses = [line for line in process.stdout if line.startswith("loss ")]
            if process.wait():
                log.seek(0)
                sys.exit(f"{model} {' '.join(flags)} failed:\n{log.read()}")
        seconds, cpu = time.monotonic() - began, _children() - before
        if watch is not None:
            print(f"  {' '.join([model, *flags, *watch])}: {Summary.of(read_report(report)).verdict()}")
        disk = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    return Timing(seconds, cpu, losses[0], disk)


def _children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def show(name: str, own: Timing, peer: Timing, of: str) -> None:
    if own.loss != peer.loss and name != "msprobe":
        sys.exit(f"{name}: the watched program has another loss")
    ratios = f"{own.seconds / peer.seconds:.2f}x the time and {own.cpu / peer.cpu:.2f}x the CPU time"
    ratios += f" of {of} ({peer.seconds:.1f} s)"
    print(
        f"  {name}: {own.seconds:.1f} s, {own.cpu:.1f} CPU s, {own.disk / 2**20:,.1f} MiB: {ratios}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(PLANS))
    parser.add_argument("--alarms", action="store_true")
    parser.add_argument("--sampled", action="store_true", help="time only the sampled runs")
    options = parser.parse_args()
    for model in options.models or PLANS:
        if options.alarms:
            for flags in ((), ("--autocast",)):
                timed(model, 1, *flags, watch=["--strict"])
            continue
        steps, many, sample = PLANS[model]
        if not options.sampled:
            bare, watched = timed(model, steps, "--float64"), timed(model, steps, watch=[])
            show(f"every call of {steps} steps", watched, bare, "the bare mode")
            show("msprobe", timed(model, steps, "--msprobe"), bare, "the bare mode")
        alone, sampled = timed(model, many), timed(model, many, watch=sample)
        show(f"{many} steps with {' '.join(sample)}", sampled, alone, "the program alone")


if __name__ == "__main__":
    main()
