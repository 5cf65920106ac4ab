"""Reruns a finding, shrinks it, writes its script, and runs that to see that it shows the bug."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from opcheck.core.case import Case
from opcheck.core.settings import Settings
from opcheck.errors import ExitCode, OpcheckError
from opcheck.explain import facts
from opcheck.explain.finding import Failure, trusted
from opcheck.explain.reduced import ReducedFinding
from opcheck.explain.script import write_script
from opcheck.explain.shrink import Shrinker
from opcheck.report import text
from opcheck.report.findings import symptom
from opcheck.report.model import FINDINGS, Check, Result, Run
from opcheck.runner.session import Session
from opcheck.runner.workers.process import Died

#: For a script to import torch and export or compile, on top of the time that its call may take.
_START_UP = 240.0
_RERUNS = 5


class NotReproduced(OpcheckError):
    exit_code = ExitCode.NOTHING_CHECKED


@dataclass(frozen=True)
class Reproducer:
    script: str
    #: Whether the script, run once, failed as the finding does; and the last that it printed.
    confirmed: bool
    printed: list[str]


def reproduce(
    result: Result,
    run: Run,
    *,
    backend: str | None = None,
    modules: Sequence[str] = (),
    budget: float = 120.0,
    timeout: float | None = None,
    say: Callable[[str], None] = lambda line: None,
) -> Reproducer:
    case, backend = trusted(result, backend, modules)
    settings = Settings(run.seed, run.tolerance, run.rtol, run.atol)
    with Session([backend], run.backend_options, settings, modules, timeout) as session:
        session.ask(facts.check_operators, case, modules)

        def judge(case: Case) -> Result:
            return session.judge(case)[0]

        check = _fails_again(case, result, judge, say)
        shrinker = Shrinker(case, check, judge, budget)
        shrinker.shrink(lambda case: session.ask(facts.input_values, case, run.seed))
        sample, check = shrinker.sample, shrinker.check
        ending = "" if shrinker.finished else ", when --budget ran out"
        say(f"from {case.numel:,} input elements to {sample.case.numel:,} in {shrinker.tries} runs{ending}")
        try:
            found = session.ask(
                facts.gather, sample.runnable(), check, settings, session.reference_modules(case)
            )
        except Died:
            found = facts.Facts()
        info, environment = session.backends.infos[0], session.backends.environment
    versions = {"torch": environment.versions["torch"], **info.versions}
    finding = ReducedFinding(sample, check, found, info, result.case, versions, modules, timeout or 60.0)
    return _tried(write_script(finding), check, finding.timeout)


def _fails_again(
    case: Case, recorded: Result, judge: Callable[[Case], Result], say: Callable[[str], None]
) -> Check:
    for _ in range(_RERUNS if recorded.varies else 1):
        result = judge(case)
        if result.status in FINDINGS:
            break
    else:
        why = f" ({result.reason})" if result.reason else ""
        raise NotReproduced(
            text.plain(f"the case was {recorded.status} in the report, but is {result.status} here{why}")
        )
    if recorded.digest and result.digest and recorded.digest != result.digest:
        say("the inputs differ from the report's: it was written by another version of opcheck")
    check = Failure.of(recorded).among(result)
    if check is None:
        check = Failure.of(result).check
        say("it fails here in another way than in the report")
    say(f"fails again, in {check.name}: {symptom(check, result)}")
    return check


def _tried(script: str, check: Check, timeout: float) -> Reproducer:
    with tempfile.TemporaryDirectory(prefix="opcheck-") as folder:
        path = Path(folder, "reproducer.py")
        path.write_text(script, encoding="ascii", errors="backslashreplace")
        # A module of the user's is found in the current folder, as it is when the script is saved there.
        start = "import runpy, sys; runpy.run_path(sys.argv.pop(), run_name='__main__')"
        command = [sys.executable, "-c", start, str(path)]
        try:
            done = subprocess.run(
                command,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=timeout + _START_UP,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return Reproducer(script, check.status == "timeout", ["it did not finish"])
    shown = [line for line in done.stdout.splitlines() if line.startswith(("expected:", "got:"))]
    raised = "Traceback (most recent call last)" in done.stderr and done.returncode == 1
    confirmed = done.returncode != 0 and len(shown) == 2 and raised == (check.status == "error")
    # A script that trips over itself raises too, and shows nothing.
    slips = ("NameError", "ImportError", "ModuleNotFoundError", "AttributeError")
    if confirmed and any(slip in shown[1] and slip not in (check.reason or "") for slip in slips):
        confirmed = False
    if check.status in ("crash", "timeout") and len(shown) == 2:
        shown[1] += f"exit status {done.returncode}"
    if not confirmed:
        shown += done.stderr.splitlines()[-3:]
    return Reproducer(script, confirmed, [text.clipped(line, 300) for line in shown])
