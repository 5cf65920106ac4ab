"""Spec files as pytest tests: one for each spec, backend and dtype.

Collecting needs neither torch nor a device, so it is quick, and every xdist worker finds the same tests.
"""

from __future__ import annotations

import contextlib
import fnmatch
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pytest

from opcheck.cases.expand.keywords import check_keywords
from opcheck.cases.expand.specs import expand
from opcheck.core.settings import PROBES, Settings
from opcheck.errors import OpcheckError
from opcheck.report import text
from opcheck.report.gate import parse_regions
from opcheck.report.known import KnownIssues
from opcheck.report.model import Result, Run
from opcheck.report.summary import Summary
from opcheck.runner.plan.selection import check_kernel_names, check_operators, is_built_in
from opcheck.runner.plan.targets import check_options, parse_options
from opcheck.runner.raising import find_raising, raised_in, try_in_worker
from opcheck.runner.session import Session
from opcheck.runner.verdict_text import failure_text
from opcheck.runner.workers.protocol import OWN_FAULT
from opcheck.spec.load import load_file
from opcheck.spec.model import Spec
from opcheck.spec.names import own_code_advice


class SpecCollector:
    """The plug-in proper. It owns the workers that this pytest process uses."""

    def __init__(self, config: pytest.Config) -> None:
        option = config.option
        self.backends: list[str] = list(dict.fromkeys(option.opcheck_backend or ["cpu"]))
        self._globs, self._timeout = config.getini("opcheck_files"), option.opcheck_timeout
        self._known_path = Path(option.opcheck_known).resolve() if option.opcheck_known else None
        try:
            self._known = KnownIssues.load(self._known_path) if self._known_path else None
            options = parse_options(option.opcheck_backend_option)
            fail_on = parse_regions(option.opcheck_fail_on, "--opcheck-fail-on")
        except OpcheckError as error:
            raise pytest.UsageError(str(error)) from None
        self.run = Run(
            modules=option.opcheck_module,
            level=option.opcheck_level,
            seed=option.opcheck_seed,
            strict=option.opcheck_strict,
            fail_on=fail_on,
            tolerance=option.opcheck_tolerance,
            backend_options=options,
        )
        self.specs: list[Spec] = []
        self._session: Session | OpcheckError | None = None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> SpecFile | None:
        matches = any(fnmatch.fnmatch(file_path.as_posix(), f"*/{glob}") for glob in self._globs)
        if not matches or file_path.name.startswith(".") or file_path.resolve() == self._known_path:
            return None
        return SpecFile.from_parent(parent, path=file_path, collector=self)

    def pytest_unconfigure(self) -> None:
        if isinstance(self._session, Session):
            self._session.close()

    def judge(self, spec: Spec, target: int, dtype: str) -> tuple[Summary, list[Result]]:
        session = self._open()
        check_keywords([spec], session.ask, self.run.modules)
        environment, cases = session.backends.environment, list(expand(spec, self.run.level, [dtype]))
        results = list(session.judge_all(cases, target, self.run.level))
        summary = Summary(msgspec.structs.replace(self.run, specs=[spec.path]), environment)
        for result in results:
            summary.add(self._known.mark(result, environment) if self._known else result)
        if any(result.status == "skipped" for result in results):
            # A misspelt operator would otherwise be one more skip.
            names = {name: spec for case in cases for name in (case.function, case.reference) if name}
            check_operators(names, session.ask, self.run.modules)
        return summary, results

    def check_reference(self, spec: Spec, results: list[Result]) -> None:
        run, seen = self.run, {result.case: raised_in(result) for result in results}
        if any(seen.values()) and not is_built_in(spec.path):
            try_others = partial(
                try_in_worker, self._open().ask, run.modules, Settings(run.seed, run.tolerance)
            )
            found = find_raising(spec, expand(spec, run.level), seen, try_others)
            if found and (found.is_most or run.strict):
                raise found.error

    def _open(self) -> Session:
        if self._session is None:
            run = self.run
            try:
                settings = Settings(run.seed, run.tolerance, probes=PROBES[run.level])
                session = Session(self.backends, run.backend_options, settings, run.modules, self._timeout)
                with contextlib.ExitStack() as unless_sound:
                    unless_sound.enter_context(session)
                    check_options(session.ask, self.backends, run.backend_options)
                    for info in session.backends.infos:
                        check_kernel_names(info, self.specs)
                    unless_sound.pop_all()
                self._session = session
            except OpcheckError as error:
                self._session = error
        if isinstance(self._session, OpcheckError):
            raise self._session
        return self._session


class SpecFile(pytest.File):
    def __init__(self, *, collector: SpecCollector, **rest: Any) -> None:
        super().__init__(**rest)
        self._collector = collector

    def collect(self) -> Iterator[SpecItem]:
        collector, seen = self._collector, Counter[str]()
        try:
            with own_code_advice("to call your own code, pass --opcheck-module {module}"):
                specs = load_file(self.path, collector.run.modules)
            dtypes = [{case.dtype for case in expand(spec, collector.run.level)} for spec in specs]
        except OpcheckError as error:
            raise self.CollectError(str(error)) from None
        collector.specs += specs
        for spec, own in zip(specs, dtypes, strict=True):
            seen[spec.name] += 1
            name = text.plain(spec.name) + (f"-{seen[spec.name]}" if seen[spec.name] > 1 else "")
            for target, backend in enumerate(collector.backends):
                for dtype in text.in_dtype_order(own):
                    label = f"{name}[{backend}-{dtype}]"
                    yield SpecItem.from_parent(
                        self, name=label, collector=collector, job=(spec, target, dtype)
                    )


class SpecItem(pytest.Item):
    def __init__(self, *, collector: SpecCollector, job: tuple[Spec, int, str], **rest: Any) -> None:
        super().__init__(**rest)
        self._collector, self._job = collector, job
        self.add_marker("opcheck")

    def runtest(self) -> None:
        summary, results = self._collector.judge(*self._job)
        if summary.failed:
            raise OpcheckError(failure_text(summary, rerun=True))
        for result in results:
            if (result.reason or "").startswith(OWN_FAULT):
                raise OpcheckError(f"{result.case}: {result.reason}\n{result.log}")
        self._collector.check_reference(self._job[0], results)
        if summary.outside_gate:
            pytest.xfail(f"{summary.regions()} None is in --opcheck-fail-on.")
        if known := dict.fromkeys(group.known for group in summary.groups.worst_first() if group.known):
            pytest.xfail(text.plain("; ".join(known)))
        if not summary.compared:
            gaps = (f"{status}: {reason}" for (_, status, reason), _ in summary.gaps.most_common(1))
            pytest.skip(text.plain(next(gaps, "the backend has no kernel for it")))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        error = excinfo.value
        return str(error) if isinstance(error, OpcheckError) else super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, (self._job[0].line or 1) - 1, self.name
