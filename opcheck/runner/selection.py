"""From what the user asked for to a plan, or to an error that says which part of it selects nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import chain
from pathlib import Path

from opcheck.cases.expand import expand, without_formats
from opcheck.cases.model import Case
from opcheck.errors import ExitCode, FileError, NotAnOperator, OpcheckError, OperatorMissing, UsageError
from opcheck.report import text
from opcheck.report.model import BackendInfo, Run
from opcheck.report.selector import Selector
from opcheck.runner.plan import Plan, make_plan
from opcheck.runner.targets import Asker
from opcheck.spec.load import builtin_root, load_specs
from opcheck.spec.model import LEVELS, Spec
from opcheck.spec.parse import short_name


class NothingToRun(OpcheckError):
    exit_code = ExitCode.NOTHING_CHECKED


class Selection:
    """Reads the specs at once, so that a mistake in one shows before torch has loaded."""

    def __init__(self, run: Run, ask: Asker) -> None:
        self._run, self._ask = run, ask
        self._loaded = load_specs([Path(path) for path in run.specs], run.suites, run.modules)
        names = {name for spec in self._loaded for name in (spec.op, spec.name)}
        for pattern in run.ops:
            if not Selector([pattern]).matches(*names):
                raise UsageError(f"--op {pattern} matches no operator or spec{nearest(pattern, names)}")
        ops = Selector(run.ops)
        self._specs = [spec for spec in self._loaded if ops.matches(spec.op, spec.name)]

    def plan(self, infos: Sequence[BackendInfo]) -> Plan:
        run = self._run
        plan = make_plan(self._groups(run.level, run.dtypes, infos), infos, Selector(run.cases), run.shard)
        for info in infos:
            self._check_kernel_names(info, plan)
        for pattern in run.cases:
            if pattern not in plan.patterns:
                self._check_case_pattern(pattern)
        if not plan.whole_size:
            raise self._why_empty(infos)
        self._check_operators(plan)
        return plan

    def _groups(
        self, level: str, dtypes: Sequence[str] = (), infos: Sequence[BackendInfo] = ()
    ) -> Iterator[Iterable[Case]]:
        specs = self._specs
        if infos and all(info.operators is not None for info in infos):
            specs = _may_call(specs, [name for info in infos for name in info.operators or ()])
        return (expand(spec, level, dtypes) for spec in specs)

    def _check_kernel_names(self, info: BackendInfo, plan: Plan) -> None:
        """A kernel may be left out by this run's specs or filters, but some spec has to call it."""
        for name in info.operators or ():
            if name in plan.names:
                continue
            specs = [*self._loaded, *load_specs()]
            cases = (case for spec in _may_call(specs, [name]) for case in expand(spec, LEVELS[-1]))
            if not any(case.function == name for case in cases):
                hint = nearest(name, {spec.op for spec in specs} - {name})
                raise FileError(info.name, None, f"there is no spec for {name!r}{hint}")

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
        own = {}
        for spec in reversed(self._specs):
            if not Path(spec.path).is_relative_to(builtin_root()):
                own[spec.name, spec.op] = spec
        names = {name: own[caller] for name, caller in plan.names.items() if caller in own}
        if names and (problem := self._ask(_first_unresolved, list(names), self._run.modules)):
            name, cause = problem
            raise FileError(names[name].path, names[name].line, cause)


def nearest(word: str, names: Iterable[str]) -> str:
    """Like `did_you_mean`, but by the last part: people say `softplus` for the whole dotted name."""
    by_end: dict[str, list[str]] = {}
    for name in sorted(names):
        by_end.setdefault(short_name(name), []).append(name)
    ends = get_close_matches(word.strip("*").removesuffix(".default").rpartition(".")[2], by_end, n=1)
    return f"; did you mean {get_close_matches(word, by_end[ends[0]], n=1, cutoff=0)[0]!r}?" if ends else ""


def _may_call(specs: Iterable[Spec], functions: Sequence[str]) -> list[Spec]:
    """Spares expanding the whole catalog for a few kernels. A spec calls its operator or an in-place twin."""
    stems = {short_name(name).rstrip("_") for name in functions}
    return [spec for spec in specs if spec.inplace in functions or short_name(spec.op).rstrip("_") in stems]


def _first_unresolved(names: Sequence[str], modules: Sequence[str]) -> tuple[str, str] | None:
    from opcheck.cases.operators import allow_modules, resolve

    allow_modules(modules)
    for name in names:
        try:
            resolve(name)
        except NotAnOperator as error:
            return name, str(error)
        except OperatorMissing:
            pass  # Its own backend may have it, and the others say `unsupported`.
    return None
