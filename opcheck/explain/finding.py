"""Picks a finding out of a report, and says when another result fails in the same way."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from opcheck.backends.registry import is_kernel_file
from opcheck.cases.codec import decode
from opcheck.core.case import Case
from opcheck.core.programs.model import is_source
from opcheck.core.programs.syntax import read_source
from opcheck.core.settings import IN_DUMP
from opcheck.errors import UsageError, did_you_mean
from opcheck.report import text
from opcheck.report.findings import RANK, checks_of, problems, region_of, region_rank
from opcheck.report.findings.size import cause_of, worst_of
from opcheck.report.model import FINDINGS, Check, Element, Report, Result
from opcheck.report.selector import Selector
from opcheck.spec.names import check_operator_name
from opcheck.spec.programs import check_calls

#: A smaller case has to stay this far outside the bound, or half as far as the original if that is less.
#: One that barely fails is unconvincing, and passes on the next machine.
_CLEARLY = 16.0


@dataclass(frozen=True)
class Failure:
    """The way in which a case fails, which a smaller case has to keep."""

    check: Check

    @classmethod
    def of(cls, result: Result) -> Failure:
        """The worst check. Among equals, outputs come first: a wrong output explains a wrong gradient."""
        return cls(_as_shown((problems(result) or checks_of(result))[0]))

    def among(self, result: Result) -> Check | None:
        """The check of `result` that has the same name and cause, and is no milder in status or region."""
        mine = self.check
        for check in map(_as_shown, checks_of(result)):
            if mine.region and region_rank(check.region) > region_rank(mine.region):
                continue
            if (check.name, check.cause) != (mine.name, mine.cause) or RANK[check.status] > RANK[mine.status]:
                continue
            # A report of an older release has no details.
            if mine.detail and (check.detail is None or check.detail.kind != mine.detail.kind):
                continue
            if mine.status in ("mismatch", "imprecise") or gist(check.reason) == gist(mine.reason):
                return check
        return None

    def renumbered(self, result: Result) -> list[Failure]:
        """The same failure in each output, gradient or updated input of `result`, whichever kind it is in."""
        kind = self.check.name.partition("[")[0]
        names = [check.name for check in checks_of(result) if check.name.partition("[")[0] == kind]
        return [Failure(msgspec.structs.replace(self.check, name=name)) for name in names]

    def clearly_among(self, result: Result) -> Check | None:
        check = self.among(result)
        return check if check and _excess(check) >= min(_excess(self.check) / 2, _CLEARLY) else None


def _as_shown(check: Check) -> Check:
    """With the element that the report shows, which is the worst of the most serious region."""
    if check.region not in check.regions:
        return check
    return msgspec.structs.replace(check, worst=worst_of(check), cause=cause_of(check), regions={})


def choose(report: Report, pattern: str, backend: str | None) -> tuple[Result, int]:
    """The worst finding that `pattern` selects, and how many it selects."""
    selector = Selector([pattern])
    named = [r for r in report.results if r.case == pattern] or [
        r for r in report.results if selector.matches(r.case, r.op, r.spec, r.case.rpartition("/")[2])
    ]
    if not named:
        flagged = [result.case for result in report.results if result.status in FINDINGS][:2000]
        raise UsageError(text.plain(f"the report has no case {pattern!r}{did_you_mean(pattern, flagged)}"))
    if backend is not None:
        ran_on = text.listed(sorted({result.backend for result in named}))
        named = [r for r in named if r.backend == backend] or [r for r in named if _alike(r.backend, backend)]
        if not named:
            raise UsageError(text.plain(f"{pattern} did not run on {backend}, but on {ran_on}"))
    findings = [result for result in named if result.status in FINDINGS]
    if not findings:
        statuses = text.listed(sorted({result.status for result in named}))
        raise UsageError(
            text.plain(f"{pattern} is not a finding ({statuses}), so there is nothing to explain")
        )
    return min(findings, key=lambda r: (region_rank(region_of(r)), RANK[r.status])), len(findings)


def trusted(result: Result, backend: str | None, modules: Sequence[str]) -> tuple[Case, str]:
    """The case and the backend to run it on. Code that a report names runs only if the user names it too."""
    if backend is None and is_kernel_file(result.backend):
        raise UsageError(
            "this finding is in a file of kernels, which a report alone may not run; "
            f"if you trust it, add --backend {text.shell_word(result.backend)}"
        )
    if backend is None and result.backend == IN_DUMP:
        raise UsageError("a dump does not say which device made it; name that with --backend, such as npu")
    if result.call is None:
        raise UsageError(
            "the report does not hold this finding's call; run the case again to get one that does"
        )
    case = decode(result.call)
    in_file = is_kernel_file(backend or result.backend)
    for call in (call for call in (*case.after, case) if not (in_file and call.is_from_file)):
        if is_source(call.function):
            check_calls(read_source(call.function).source)
        for name in names_in(call):
            check_operator_name(name, modules)
    return case, backend or result.backend


def names_in(case: Case) -> list[str]:
    """The dotted names that it calls or is about. A program's own are in its source."""
    own = () if is_source(case.function) else (case.op, case.function)
    return list(filter(None, (*own, case.reference)))


def number(value: Element) -> bool | int | float | complex:
    """Undoes the spelling of what JSON cannot hold."""
    if not isinstance(value, str):
        return value
    return complex(value) if "j" in value else float(value)


def _alike(recorded: str, given: str) -> bool:
    """A file may have moved since the run, and a finding on one device may be tried on its neighbour."""
    if recorded == IN_DUMP:
        return True
    if is_kernel_file(recorded) or is_kernel_file(given):
        return is_kernel_file(recorded) and is_kernel_file(given)
    return recorded.partition(":")[0] == given.partition(":")[0]


def gist(reason: str | None) -> str:
    """A backend's own error, without the sizes, shapes and indices in it."""
    return re.sub(r"[-\d\s,.]+", "", reason or "")[:160]


def _excess(check: Check) -> float:
    worst = check.worst
    if worst is None or not worst.bound or check.cause != "value":
        return float("inf")
    return abs(number(worst.got) - number(worst.expected)) / worst.bound
