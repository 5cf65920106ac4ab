"""From what the user asked for to a plan, or to an error that says which part of it selects nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import chain
from pathlib import Path

from opcheck.backends.registry import is_kernel_file
from opcheck.cases.expand.keywords import check_keywords
from opcheck.cases.expand.specs import expand, without_formats
from opcheck.core.case import Case
from opcheck.errors import (
    ExitCode,
    FileError,
    NotAnOperator,
    OpcheckError,
    OperatorMissing,
    UsageError,
    did_you_mean,
)
from opcheck.report import text
from opcheck.report.model import BackendInfo, Run
from opcheck.report.selector import Selector
from opcheck.runner.given.from_file import packed_cases
from opcheck.runner.plan.batches import Plan, make_plan
from opcheck.runner.plan.opinfo_suite import SUITE, OpInfoSuite
from opcheck.runner.plan.targets import Asker
from opcheck.runner.workers.protocol import unpack
from opcheck.spec.load import builtin_root, builtin_suites, load_specs
from opcheck.spec.model import LEVELS, Spec
from opcheck.spec.parse import short_name

#: Cases held at once, at about 1.5 kB each, before they are packed into the plan.
_MOST_EXPANDED = 20_000


class NothingToRun(OpcheckError):
    exit_code = ExitCode.NOTHING_CHECKED


class Selection:
    """Reads the specs at once, so that a mistake in one shows before torch has loaded."""

    def __init__(self, run: Run, ask: Asker, backends: Sequence[str] = ()) -> None:
        self._run, self._ask = run, ask
        paths, suites = [Path(path) for path in run.specs], [name for name in run.suites if name != SUITE]
        for suite in suites:
            if suite not in (known := [*builtin_suites(), SUITE]):
                raise UsageError(
                    f"no suite {suite!r}{did_you_mean(suite, known) or '; there are ' + ', '.join(known)}"
                )
        self._loaded = load_specs(paths, suites, run.modules) if paths or suites or not run.suites else []
        self._opinfo = OpInfoSuite(ask) if SUITE in run.suites else None
        entries = self._opinfo.operators if self._opinfo else {}
        self._names = {
            *entries,
            *entries.values(),
            *(name for spec in self._loaded for name in (spec.op, spec.name)),
        }
        #: The cases of the kernels that have their own reference in their file, by name.
        self._given: dict[str, list[Case]] = {}
        if not any(map(is_kernel_file, backends)):
            self._check_op_patterns()
        ops = Selector(run.ops)
        self._specs = [spec for spec in self._loaded if ops.matches(spec.op, spec.name)]
        self._entries = {name: op for name, op in entries.items() if ops.matches(name, op)}
        self._expanded: dict[int, list[Case]] = {}

    def expand_while(self, idle: Callable[[], bool]) -> None:
        """Use time that would be spent waiting to make the first cases of the plan."""
        room = _MOST_EXPANDED
        # A mistake in a spec counts only once the plan turns out to need that spec.
        with contextlib.suppress(OpcheckError):
            for spec in self._specs:
                if room <= 0 or not idle():
                    return
                self._expanded[id(spec)] = list(expand(spec, self._run.level, self._run.dtypes))
                room -= len(self._expanded[id(spec)])

    def plan(self, infos: Sequence[BackendInfo]) -> Plan:
        run = self._run
        self._read_files(infos)
        self._check_op_patterns()
        groups = self._groups(run.level, run.dtypes, infos)
        plan = make_plan(groups, infos, Selector(run.cases), run.shard, run.level)
        self._expanded = {}
        called = {*plan.names, *self._given}
        if self._opinfo:
            left_out = (
                op
                for name, op in self._opinfo.operators.items()
                if run.dtypes or run.cases or name not in self._entries
            )
            called.update(self._opinfo.operators.values(), (f"torch.Tensor.{_stem(op)}_" for op in left_out))
        for info in infos:
            check_kernel_names(info, self._loaded, called)
        for pattern in run.cases:
            if pattern not in plan.patterns:
                self._check_case_pattern(pattern)
        if not plan.whole_size:
            raise self._why_empty(infos)
        self._check_operators(plan)
        check_keywords(self._specs, self._ask, run.modules)
        return plan

    def checked_specs(self, infos: Sequence[BackendInfo]) -> list[Spec]:
        """For a caller that makes its own cases: the selected specs that these backends may run."""
        if self._opinfo:
            raise UsageError(f"--suite {SUITE} has fixed samples, and no specs to draw cases from")
        for info in infos:
            check_kernel_names(info, self._loaded, {spec.op for spec in self._loaded})
        specs = self._specs
        if all(info.operators is not None for info in infos):
            kernels = [name for info in infos for name in info.operators or ()]
            specs = [
                spec for spec in may_call(specs, kernels) if spec.op in kernels or _is_twin(spec, kernels)
            ]
        named = ((name, spec) for spec in self.own_specs() for name in (spec.op, spec.reference) if name)
        check_operators(dict(named), self._ask, self._run.modules)
        check_keywords(specs, self._ask, self._run.modules)
        return specs

    def sources(self) -> dict[tuple[str, str], str]:
        """The user's file for each spec name and operator that only one file has."""
        paths: dict[tuple[str, str], set[str]] = {}
        for spec in self._specs:
            paths.setdefault((spec.name, spec.op), set()).add(spec.path)
        return {key: path for key, (path, *others) in paths.items() if not others and not is_built_in(path)}

    def own_specs(self) -> list[Spec]:
        """Those of the selected specs that are the user's."""
        return [spec for spec in self._specs if not is_built_in(spec.path)]

    def _check_op_patterns(self) -> None:
        names = {*self._names, *self._given}
        for pattern in self._run.ops:
            if not Selector([pattern]).matches(*names):
                raise UsageError(f"--op {pattern} matches no operator or spec{nearest(pattern, names)}")

    def _read_files(self, infos: Sequence[BackendInfo]) -> None:
        run, self._given = self._run, {}
        for info in infos:
            if is_kernel_file(info.name) and any(name.isidentifier() for name in info.operators or ()):
                made = self._ask(packed_cases, info.name, run.ops, run.dtypes, run.level, run.seed)
                for name in made.keys() & self._given.keys():
                    raise FileError(
                        info.name, None, f"another file of this run has a kernel called {name} too"
                    )
                self._given |= {name: unpack(cases) for name, cases in made.items()}

    def _groups(
        self, level: str, dtypes: Sequence[str] = (), infos: Sequence[BackendInfo] = ()
    ) -> Iterator[Iterable[Case]]:
        specs, entries = self._specs, list(self._entries)
        if infos and all(info.operators is not None for info in infos):
            kernels = [name for info in infos for name in info.operators or ()]
            specs, stems = may_call(specs, kernels), set(map(_stem, kernels))
            entries = [name for name in entries if _stem(self._entries[name]) in stems]
        for spec in specs:
            yield self._expanded.pop(id(spec), []) or expand(spec, level, dtypes)
        yield from self._given.values()
        if self._opinfo:
            yield from self._opinfo.groups(entries, level, dtypes)

    def _check_case_pattern(self, pattern: str) -> None:
        run, wanted, ids = self._run, Selector([pattern]), set()
        for level in LEVELS[LEVELS.index(run.level) :]:
            for case in chain.from_iterable(self._groups(level)):
                if wanted.matches(case.id, without_formats(case).id):
                    if level == run.level:
                        return
                    raise UsageError(f"--case {pattern} matches no case at this level; add --level {level}")
                if case.id.partition("/")[0] == pattern.partition("/")[0]:
                    ids.add(case.id)
        near = get_close_matches(pattern, ids, n=1)
        hint = f"did you mean {near[0]!r}?" if near else "`opcheck list --cases` shows their ids"
        raise UsageError(f"--case {pattern} matches no case; {hint}")

    def _why_empty(self, infos: Sequence[BackendInfo]) -> OpcheckError:
        run = self._run
        there = {case.dtype for group in self._groups(run.level, (), infos) for case in group}
        if there and run.dtypes and there.isdisjoint(run.dtypes):
            have = ", ".join(text.in_dtype_order(there))
            return UsageError(
                f"--dtype {', '.join(run.dtypes)} matches no case; those selected are in {have}"
            )
        if all(info.operators is not None for info in infos):
            kernels = text.listed(name for info in infos for name in info.operators or ())
            return NothingToRun(f"nothing to run: none of the selected cases is a plain call of {kernels}")
        if there:
            return UsageError("no case matches both --case and --dtype")
        return NothingToRun(f"nothing to run: the selected specs have no case at --level {run.level}")

    def _check_operators(self, plan: Plan) -> None:
        """Only in the user's specs. A built-in operator that an older torch lacks is skipped."""
        own = {(spec.name, spec.op): spec for spec in reversed(self.own_specs())}
        names = {name: own[caller] for name, caller in plan.names.items() if caller in own}
        check_operators(names, self._ask, self._run.modules)


def check_operators(callers: Mapping[str, Spec], ask: Asker, modules: Sequence[str]) -> None:
    """A name that resolves to nothing is an error in the spec that calls it."""
    if callers and (problem := ask(_first_unresolved, list(callers), modules)):
        name, cause = problem
        raise FileError(callers[name].path, callers[name].line, cause)


def check_kernel_names(info: BackendInfo, loaded: Sequence[Spec], called: Collection[str] = ()) -> None:
    """A kernel may be left out by a run's specs or filters, but some spec has to call it."""
    for name in info.operators or ():
        if name not in called:
            specs = [*loaded, *load_specs()]
            cases = (case for spec in may_call(specs, [name]) for case in expand(spec, LEVELS[-1]))
            if not any(case.function == name for case in cases):
                hint = nearest(name, {*called, *(spec.op for spec in specs)} - {name})
                raise FileError(info.name, None, f"there is no spec for {name!r}{hint}")


def nearest(word: str, names: Iterable[str]) -> str:
    """Like `did_you_mean`, but by the last part: people say `softplus` for the whole dotted name."""
    by_end: dict[str, list[str]] = {}
    for name in sorted(names):
        by_end.setdefault(short_name(name), []).append(name)
    ends = get_close_matches(word.strip("*").removesuffix(".default").rpartition(".")[2], by_end, n=1)
    return f"; did you mean {get_close_matches(word, by_end[ends[0]], n=1, cutoff=0)[0]!r}?" if ends else ""


def may_call(specs: Iterable[Spec], functions: Sequence[str]) -> list[Spec]:
    """Spares expanding the whole catalog for a few kernels. A spec calls its operator or an in-place twin."""
    stems = set(map(_stem, functions))
    return [spec for spec in specs if spec.inplace in functions or _stem(spec.op) in stems]


def _is_twin(spec: Spec, functions: Sequence[str]) -> bool:
    return any(case.function in functions for case in expand(spec, LEVELS[0]))


def is_built_in(path: str) -> bool:
    return Path(path).is_relative_to(builtin_root())


def _stem(name: str) -> str:
    return short_name(name).rstrip("_")


def _first_unresolved(names: Sequence[str], modules: Sequence[str]) -> tuple[str, str] | None:
    from opcheck.cases.operators.resolve import allow_modules, resolve

    allow_modules(modules)
    for name in names:
        try:
            resolve(name)
        except NotAnOperator as error:
            return name, str(error)
        except OperatorMissing:
            pass  # Its own backend may have it, and the others say `unsupported`.
    return None
