"""`opcheck.watching`: the watch as a context manager."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rich.console import Console

from opcheck.errors import OpcheckError
from opcheck.report.findings import time_of
from opcheck.report.formats import terminal
from opcheck.report.model import FINDINGS, Report, Result, Run
from opcheck.report.summary import Summary
from opcheck.runner.plan.targets import find_backends
from opcheck.runner.workers.forkserver import ForkServer
from opcheck.runner.workers.process import ask
from opcheck.watch.request import BUFFER, KEEP, choice_of, make_request
from opcheck.watch.supervisor import Supervisor


@dataclass
class Watched:
    """What a block's calls came to. It is filled in when the block ends."""

    report: Report | None = None
    #: Whether `opcheck run` would exit 0: something was compared, all was watched, and nothing fails.
    passed: bool = False

    @property
    def findings(self) -> list[Result]:
        """The earliest first."""
        results = self.report.results if self.report else []
        return sorted((result for result in results if result.status in FINDINGS), key=time_of)


@contextlib.contextmanager
def watching(
    json: str | os.PathLike[str] | None = None,
    *,
    backend: str | None = None,
    steps: str | None = None,
    every: int = 1,
    ops: Sequence[str] = (),
    within: Sequence[str] = (),
    sample: float = 1.0,
    specs: Sequence[str | os.PathLike[str]] = (),
    modules: Sequence[str] = (),
    keep: float = KEEP,
    buffer: int = BUFFER,
    quiet: bool = False,
) -> Iterator[Watched]:
    """Judge the operator calls that this thread makes in the block, with their backward passes.

    The arguments are the flags of `opcheck watch`. Steps count from the start of the block. Findings raise
    nothing: they go to standard error unless `quiet`, to the report at `json`, and into what this yields.
    """
    from opcheck.watch.program.mode import Watcher

    choice = choice_of(None if steps is None else str(steps), every, _listed(ops), _listed(within), sample)
    run = Run(specs=_listed(specs), modules=_listed(modules))
    request = make_request(run, choice, _own_report(json), backend=backend, keep=keep, buffer=buffer)
    watched, console = Watched(), Console(stderr=True, quiet=quiet)
    if request.report and request.terms.folder:
        # The program may change its folder.
        terms = replace(request.terms, folder=request.terms.folder.absolute())
        request = replace(request, report=request.report.absolute(), terms=terms)
    with contextlib.closing(ForkServer()) as server:
        if backend is not None:
            find_backends(partial(ask, server), [backend], {}, run.modules)
        supervisor = Supervisor(request, server, lambda result: None)
        try:
            with contextlib.closing(Watcher(supervisor.folder)):
                yield watched
        finally:
            try:
                watched.report = supervisor.finish()
                summary = Summary.of(watched.report)
                watched.passed = bool(summary.compared) and not summary.failed and summary.is_whole
                terminal.show(summary, console)
            except OpcheckError as error:
                Console(stderr=True).out(f"opcheck: {error}", highlight=False)


def _listed(names: Sequence[str | os.PathLike[str]]) -> list[str]:
    return [os.fspath(name) for name in ([names] if isinstance(names, (str, os.PathLike)) else names)]


def _own_report(json: str | os.PathLike[str] | None) -> Path | None:
    """Each rank of a launcher runs the block, and must not write over the others' reports."""
    if json is None or os.environ.get("WORLD_SIZE", "1") == "1" or "RANK" not in os.environ:
        return None if json is None else Path(json)
    name, dot, suffixes = Path(json).name.partition(".json")
    return Path(json).with_name(f"{name}-rank{os.environ['RANK']}{dot}{suffixes}")
