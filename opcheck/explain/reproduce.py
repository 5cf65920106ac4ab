"""Reruns a finding, shrinks it, writes its script, and runs that to see that it shows the bug."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import msgspec

from opcheck.backends.onnx.levels import LEVELS, OPTION, has_levels
from opcheck.backends.onnx.model_script import exported_model
from opcheck.backends.scripts.call import ExportedModel
from opcheck.cases.codec import decode
from opcheck.cases.data.files import with_files_found
from opcheck.cases.variants import condition, variants, varied
from opcheck.core.case import Case
from opcheck.core.formats import Array
from opcheck.core.growth import GrownCase
from opcheck.core.programs.model import is_source
from opcheck.core.programs.syntax import read_source
from opcheck.core.settings import Settings
from opcheck.errors import ExitCode, OpcheckError
from opcheck.explain import facts, large, rejudged
from opcheck.explain.concrete import ConcreteCase
from opcheck.explain.finding import Failure, trusted
from opcheck.explain.past import calls_before
from opcheck.explain.programs.levels import level_note, lowest_level
from opcheck.explain.programs.shrink import StatementShrinker, Subject, TensorShrinker
from opcheck.explain.reduced import ReducedFinding
from opcheck.explain.script import write_script
from opcheck.explain.sequence import SequenceShrinker
from opcheck.explain.shrink import Shrinker
from opcheck.judge.results import assemble
from opcheck.report import text
from opcheck.report.findings import symptom
from opcheck.report.model import FINDINGS, RAN, BackendInfo, Check, Result, Run
from opcheck.runner.history.search import HistorySearch, PastCall, insistently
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
    before: Sequence[Result] = (),
    backend: str | None = None,
    modules: Sequence[str] = (),
    budget: float = 120.0,
    timeout: float | None = None,
    folder: Path = Path(),
    say: Callable[[str], None] = lambda line: None,
) -> Reproducer:
    """`before` are the results that precede it on its backend, among which it may need one.

    `folder` is the report's.
    """
    case, backend = trusted(result, backend, modules)
    case = with_files_found(case, folder)
    settings = Settings(run.seed, run.tolerance, run.rtol, run.atol)
    if takes_many_calls := rejudged.takes_many_calls(result):
        settings = replace(settings, deterministic=run.deterministic, batch_invariant=run.batch_invariant)
    with Session([backend], run.backend_options, settings, modules, timeout) as session:
        session.ask(facts.check_operators, case, modules)
        reduction = _Reduction(session, settings, say)
        if case.large:
            calls_of = session.ask(large.calls_of, case, settings, session.reference_modules(case))
            case, result = large.failing_call(case, result, calls_of, lambda call: session.judge(call)[0])
        case, check = reduction.fail_again(case, result, lambda: calls_before(before, run, session, modules))
        if takes_many_calls:
            say("it takes many calls to show, so the script needs opcheck and the case keeps its size")
            info, references = session.backends.infos[0], session.reference_modules(case)
            parts = settings, info, run.backend_options, modules, references
            return _tried(rejudged.write_script(case, check, *parts), check, timeout or 60.0)
        calls, check = reduction.shrink(case, check, budget, _RERUNS if result.varies else 1)
        gather = cache(partial(reduction.gather, check=check))
        *earlier, last = ((call, gather(call)) for call in calls)
        info, environment, model = session.backends.infos[0], session.backends.environment, None
        if is_source(case.function) and has_levels(info.name):
            info, model = reduction.at_lowest_level(calls, check, info)
    versions = {"torch": environment.versions["torch"], **info.versions}
    sample, found = last
    finding = ReducedFinding(
        sample,
        check,
        found,
        info,
        result.case,
        versions,
        modules,
        timeout or 60.0,
        earlier,
        reduction.notes,
        model,
    )
    reproducer = _tried(write_script(finding), check, finding.timeout)
    if earlier and not reproducer.confirmed:
        # A script has another heap, and makes each call once where the judge may have made it several times.
        longer = replace(finding, earlier=insistently(earlier, last))
        if (second := _tried(write_script(longer), check, finding.timeout)).confirmed:
            return second
    return reproducer


class _Reduction:
    """The steps that need a backend."""

    def __init__(self, session: Session, settings: Settings, say: Callable[[str], None]) -> None:
        self._session, self._settings, self._say = session, settings, say
        self.notes: list[str] = []

    def fail_again(
        self, case: Case, recorded: Result, past: Callable[[], Sequence[PastCall]]
    ) -> tuple[Case, Check]:
        """The case with the earlier calls that it needs and no others, and how it fails in a new process."""
        for _ in range(_RERUNS if recorded.varies else 1):
            result = self._afresh(case)
            if result.status in FINDINGS:
                break
        if result.status not in FINDINGS and recorded.status in ("crash", "timeout") and case.grad:
            case, result = self._in_a_variant(case) or (case, result)
        search = HistorySearch(case, recorded, self._afresh)
        was_traced = recorded.history is not None and recorded.history.search == "found"
        if result.status in FINDINGS and case.after and search.is_like(alone := self._afresh(case.alone())):
            case, result = case.alone(), alone
        elif result.status in RAN and not search.is_like(result) and was_traced:
            longer = replace(case, after=tuple(insistently(case.after, case.alone())))
            if search.is_like(again := self._afresh(longer)):
                case, result = longer, again
        elif result.status in RAN and not search.is_like(result):
            traced = search.run(partial(self._past, past))
            if traced.result and traced.result.call:
                case, result = decode(traced.result.call), traced.result
        if result.status not in FINDINGS:
            why = f" ({result.reason})" if result.reason else ""
            why += "; if the program loads kernels of its own, name them with --module" * bool(recorded.place)
            raise NotReproduced(
                text.plain(f"the case was {recorded.status} in the report, but is {result.status} here{why}")
            )
        if recorded.digest and result.digest and recorded.digest != result.digest:
            self._say("the inputs differ from the report's: it was written by another version of opcheck")
        check = Failure.of(recorded).among(result)
        if check is None:
            check = Failure.of(result).check
            self._say("it fails here in another way than in the report")
        self._say(f"fails again, in {check.name}: {symptom(check, result)}")
        if case.after:
            self._say(f"only after {text.listed(dict.fromkeys(call.id for call in case.after), 3)}")
        return case, check

    def shrink(
        self, case: Case, check: Check, budget: float, reruns: int
    ) -> tuple[list[ConcreteCase], Check]:
        """The calls of the script, of which the last fails."""
        if isinstance(case, GrownCase):
            self._say(f"it takes a large call, which the script builds: {case.growth}")
            return self._frozen(case), check
        deadline, size = time.monotonic() + budget, sum(call.numel for call in (*case.after, case))
        tries = 0
        if is_source(case.function):
            return self._shrink_program(case, check, deadline, reruns)
        if not case.after:
            # The tries share a process, which is far quicker, and right unless the kernel keeps state.
            quick = Shrinker(case, check, lambda smaller: self._session.judge(smaller)[0], budget)
            quick.shrink(self._freeze)
            small, tries = quick.sample.runnable(), quick.tries
            if not quick.tries or any(quick.failure.among(self._afresh(small)) for _ in range(reruns)):
                self._tell(size, [quick.sample], quick.tries, quick.finished)
                return [quick.sample], quick.check
            self._say("the smaller case needs the tries before it; starting again, with a process for each")
            # The judge calls a kernel several times for one case, so a case can be its own earlier call.
            if again := quick.failure.among(self._afresh(twice := replace(small, after=(small,)))):
                case, check = twice, again
        shrinker = SequenceShrinker(case, check, self._afresh, deadline - time.monotonic())
        shrinker.shrink(self._freeze)
        self._tell(size, shrinker.calls, tries + shrinker.tries, shrinker.finished)
        return shrinker.calls, shrinker.check

    def _shrink_program(
        self, case: Case, check: Check, deadline: float, reruns: int
    ) -> tuple[list[ConcreteCase], Check]:
        subject = Subject(
            lambda smaller: self._session.judge(smaller)[0], self._session.ask, self._settings.seed
        )
        found = assemble(case, "", [check])
        cutting = StatementShrinker(case, found, subject, deadline - time.monotonic())
        cutting.shrink(met={})
        sizing = TensorShrinker(
            cutting.case, Failure.of(cutting.result).check, subject, deadline - time.monotonic()
        )
        sizing.shrink(self._freeze)
        small, tries = sizing.sample.runnable(), cutting.tries + sizing.tries
        if tries and not any(sizing.failure.among(self._afresh(small)) for _ in range(reruns)):
            self._say("the smaller program needs the tries before it, so the script has the whole one")
            return self._frozen(case), check
        before, after = (len(read_source(each.function).operators) for each in (case, small))
        self._say(f"from {text.counted(before, 'operator')} to {after}")
        self._note(cutting.note())
        self._tell(case.numel, [sizing.sample], tries, cutting.finished and sizing.finished)
        return self._frozen(small), sizing.check

    def at_lowest_level(
        self, calls: Sequence[ConcreteCase], check: Check, backend: BackendInfo
    ) -> tuple[BackendInfo, ExportedModel | None]:
        """The least optimisation that shows it; and the model, if ONNX Runtime's optimiser is at fault."""
        *earlier, last = (call.runnable() for call in calls)
        case, session = replace(last, after=tuple(earlier)), self._session
        level = lowest_level(
            backend, lambda at: bool(Failure(check).among(session.judge_with(case, {OPTION: at})))
        )
        self._note(level_note(level))
        is_forward = check.name.startswith("output") and check.cause != "dtype" and not earlier
        is_optimisers = level != LEVELS[0] and is_forward
        model = session.ask(exported_model, last, backend.options["opset"]) if is_optimisers else None
        return msgspec.structs.replace(backend, options={**backend.options, OPTION: level}), model

    def _note(self, note: str | None) -> None:
        if note:
            self._say(note)
            self.notes.append(note)

    def _frozen(self, case: Case) -> list[ConcreteCase]:
        return [ConcreteCase(call, self._freeze(call)) for call in (*case.after, case.alone())]

    def gather(self, call: ConcreteCase, check: Check) -> facts.Facts:
        session = self._session
        try:
            modules = session.reference_modules(call.case)
            found = session.ask(facts.gather, call.runnable(), check, self._settings, modules)
            return large.grown_facts(found, call.case) if isinstance(call.case, GrownCase) else found
        except Died:
            return facts.Facts()

    def _in_a_variant(self, case: Case) -> tuple[Case, Result] | None:
        """A process that died could not record which backward pass it was trying."""
        cotangents = self.gather(ConcreteCase(case), Check("output", "pass")).cotangents or {}
        for change in variants(case, {at: array.shape for at, (array, _) in cotangents.items()}):
            variant = varied(case, change)
            if (result := self._session.judge(variant)[0]).status in FINDINGS:
                self._say(f"it fails only {condition(case, change)}")
                return variant, result
        return None

    def _past(self, past: Callable[[], Sequence[PastCall]]) -> Sequence[PastCall]:
        try:
            calls = past()
        except OpcheckError as error:
            self._say(f"it does not fail so alone, and the cases before it cannot be made here: {error}")
            return []
        if calls:
            self._say(
                f"it does not fail so alone; trying it after the {text.counted(len(calls), 'call')} before it"
            )
        return calls

    def _afresh(self, case: Case) -> Result:
        return self._session.judge(case, afresh=True)[0]

    def _freeze(self, case: Case) -> dict[str, Array]:
        return self._session.ask(facts.input_values, case, self._settings.seed)

    def _tell(self, size: int, calls: Sequence[ConcreteCase], tries: int, finished: bool) -> None:
        left, ending = sum(call.case.numel for call in calls), "" if finished else ", when --budget ran out"
        self._say(f"from {size:,} input elements to {left:,} in {tries} runs{ending}")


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
