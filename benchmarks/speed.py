"""opcheck's speed, each figure beside its baseline in the same run.

Usage: python benchmarks/speed.py [ROW ...] [--repeat N] [--against REVISION] [--level LEVEL]

Rows: revision, large, growth, jobs, help, memory (default: all). Each side runs in a process of its own, the
two take turns, and the median of N runs counts: a short run is more often lucky than a long one, so the best
runs do not compare. Use a quiet machine with at least two cores and 8 GB of memory.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import NamedTuple

PEERS = Path(__file__).resolve().with_name("speed_peers.py")
ROOT = Path(__file__).resolve().parent.parent
LARGE = (256, 2048, 7, 7)


class Cost(NamedTuple):
    seconds: float
    #: Over all its processes.
    cpu_seconds: float
    #: The peak resident memory of its largest process.
    megabytes: float
    #: What a peer measured itself.
    figures: tuple[float, ...]


class Row(NamedTuple):
    work: str
    baseline: str
    opcheck: str
    ratio: str
    target: str
    holds: bool | None


@dataclass
class Bench:
    folder: Path
    repeat: int
    against: str
    level: str

    def spec(self, name: str, specs: list[dict]) -> Path:
        path = self.folder / f"{name}.yaml"
        path.write_text(json.dumps(specs))
        return path

    def opcheck(self, spec: Path | None, jobs: int = 1) -> list:
        """With no spec, the built-in catalog, in which torch has findings."""
        run = ["-m", "opcheck", "run", *([spec] if spec else ["--exit-zero", "--level", self.level])]
        return [*run, "--backend", "cpu", "--jobs", jobs, "--json", self.report(spec, jobs)]

    def report(self, spec: Path | None, jobs: int) -> Path:
        return self.folder / f"{spec.stem if spec else 'catalog'}-{jobs}.json"

    def results(self, spec: Path | None, jobs: int = 1) -> list[dict]:
        results = json.loads(self.report(spec, jobs).read_text())["results"]
        assert not spec or all(result["status"] == "pass" for result in results), "the work was not all done"
        return results

    def typical(self, *commands: list) -> list[Cost]:
        rounds = [[measure(command) for command in commands] for _ in range(self.repeat)]
        return [middle(costs) for costs in zip(*rounds, strict=True)]


def middle(costs: Sequence[Cost]) -> Cost:
    *columns, figures = zip(*costs, strict=True)
    return Cost(*map(median, columns), tuple(map(median, zip(*figures, strict=True))))


def measure(arguments: list, tree: Path = ROOT) -> Cost:
    """`tree` holds the opcheck that is imported."""
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=output,
            stderr=output,
            cwd=tree,
            env={**os.environ, "PYTHONPATH": str(tree), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        # The usage covers every descendant that was waited for, so opcheck's workers too.
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        output.seek(0)
        printed = output.read()
    if child.returncode:
        sys.exit(f"{arguments} exited {child.returncode}:\n{printed[-2000:]}")
    megabytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    figures = printed.splitlines()[-1].split() if arguments[0] == PEERS else ()
    return Cost(seconds, usage.ru_utime + usage.ru_stime, megabytes, tuple(map(float, figures)))


def silu_spec(shape: tuple[int, ...]) -> list[dict]:
    case = {"args": [{"shape": list(shape), "uniform": [-2, 2]}]}
    return [{"op": "torch.nn.functional.silu", "dtypes": ["float32"], "grad": False, "cases": [case]}]


def revision(bench: Bench) -> Iterator[Row]:
    """The whole command on every core. Both sides get a copy of the earlier revision's specs."""
    earlier, specs, archive = (bench.folder / name for name in ("earlier", "specs", "earlier.zip"))
    subprocess.run(["git", "-C", ROOT, "archive", "--output", archive, bench.against], check=True)
    shutil.unpack_archive(archive, earlier)
    shutil.copytree(earlier / "specs", specs)
    reports = {earlier: bench.folder / "earlier.json", ROOT: bench.folder / "present.json"}
    run = ["-m", "opcheck", "run", specs, "--backend", "cpu", "--level", bench.level, "--exit-zero", "--json"]
    rounds = [
        [measure([*run, report], tree) for tree, report in reports.items()] for _ in range(bench.repeat)
    ]
    theirs, ours = map(middle, zip(*rounds, strict=True))
    before, now = ([r["case"] for r in json.loads(path.read_text())["results"]] for path in reports.values())
    assert before == now, "the two revisions ran other cases"
    yield Row(
        f"{len(now):,} cases on `cpu`",
        f"{bench.against}: {theirs.seconds:.1f} s",
        f"{ours.seconds:.1f} s",
        f"{ours.seconds / theirs.seconds:.2f}x",
        "at most 2x",
        ours.seconds <= 2 * theirs.seconds,
    )
    yield Row(
        "the same, in CPU time of all processes",
        f"{theirs.cpu_seconds:.1f} s",
        f"{ours.cpu_seconds:.1f} s",
        f"{ours.cpu_seconds / theirs.cpu_seconds:.2f}x",
        "",
        None,
    )


def large(bench: Bench) -> Iterator[Row]:
    """Start-up is the same command on a tiny tensor."""
    one, spec = bench.spec("one", silu_spec((4,))), bench.spec("large", silu_spec(LARGE))
    start, once, peer = bench.typical(bench.opcheck(one), bench.opcheck(spec), [PEERS, "large", *LARGE])
    assert bench.results(spec)
    ours, (theirs,) = once.seconds - start.seconds, peer.figures
    yield Row(
        "silu on 256x2048x7x7 float32",
        f"`assert_close`: {theirs:.2f} s, {peer.megabytes:.0f} MB",
        f"{ours:.2f} s, {once.megabytes:.0f} MB in its largest process",
        f"{ours / theirs:.2f}x",
        "under 0.5x",
        ours < 0.5 * theirs,
    )


def growth(bench: Bench) -> Iterator[Row]:
    shapes = {"one": (4,), "large": LARGE, "larger": (10 * LARGE[0], *LARGE[1:])}
    specs = [bench.spec(name, silu_spec(shape)) for name, shape in shapes.items()]
    ((once, tenfold),) = (cost.figures for cost in bench.typical([PEERS, "sizes", *specs]))
    less, more = (measure(bench.opcheck(spec)).megabytes for spec in specs[1:])
    yield Row(
        "ten times that size",
        f"that size: {once:.2f} s, {less:.0f} MB",
        f"{tenfold:.1f} s, {more:.0f} MB",
        f"{tenfold / once:.1f}x",
        "at most 10x",
        tenfold <= 10 * once and more <= 10 * less,
    )


def jobs(bench: Bench) -> Iterator[Row]:
    """The whole command, start-up included."""
    one, two = bench.typical(bench.opcheck(None, 1), bench.opcheck(None, 2))
    same = bench.results(None, 1) == bench.results(None, 2)
    yield Row(
        "`--jobs 2` on the built-in catalog",
        f"`--jobs 1`: {one.seconds:.1f} s",
        f"{two.seconds:.1f} s, {'same' if same else 'OTHER'} results",
        f"{one.seconds / two.seconds:.2f}x as fast",
        "at least 1.7x",
        same and one.seconds >= 1.7 * two.seconds,
    )


def start_up(bench: Bench) -> Iterator[Row]:
    ours, theirs = bench.typical(["-m", "opcheck", "--help"], ["-c", "import torch"])
    yield Row(
        "`opcheck --help`",
        f"`import torch`: {theirs.seconds:.2f} s",
        f"{ours.seconds:.2f} s",
        f"{ours.seconds / theirs.seconds:.2f}x",
        "under 0.15x",
        ours.seconds < 0.15 * theirs.seconds,
    )


def memory(bench: Bench) -> Iterator[Row]:
    few, many = (measure([PEERS, "parent", n, 4, bench.folder]).figures[-1] for n in (2_500, 250_000))
    yield Row(
        "the parent's peak memory at 1,000,000 results (4 backends, no judging)",
        f"at 10,000: {few:.0f} MB",
        f"{many:.0f} MB",
        f"{many / few:.1f}x",
        "",
        None,
    )


ROWS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "revision": revision,
    "large": large,
    "growth": growth,
    "jobs": jobs,
    "help": start_up,
    "memory": memory,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--repeat", type=int, default=5, metavar="N")
    parser.add_argument("--against", default="b2fa100", metavar="REVISION", help="for the row `revision`")
    parser.add_argument("--level", default="standard", help="of the catalog, in `revision` and `jobs`")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row {unknown.pop()!r}; there are {', '.join(ROWS)}")
    software = f"Python {platform.python_version()}, torch {version('torch')}"
    print(f"{platform.machine()}, {os.cpu_count()} cores, {software}\n")
    print("| Work | Baseline | opcheck | Ratio | Target | Holds |\n|---|---|---|---|---|---|")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for name in options.rows or ROWS:
            for row in ROWS[name](Bench(Path(folder), options.repeat, options.against, options.level)):
                holds = {True: "yes", False: "no", None: ""}[row.holds]
                print("|", " | ".join((*row[:-1], holds)), "|", flush=True)
                missed |= row.holds is False
    return missed


if __name__ == "__main__":
    sys.exit(main())
