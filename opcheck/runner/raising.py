"""A user's spec whose calls torch itself refuses checks less than it says."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opcheck.cases.expand.specs import without_formats
from opcheck.core.case import Case
from opcheck.core.settings import Settings
from opcheck.errors import CannotJudge, FileError, OperatorMissing
from opcheck.report import text
from opcheck.report.model import Result
from opcheck.runner.workers.own_references import Modules, ReferenceModules, import_references
from opcheck.runner.workers.process import Died
from opcheck.spec.model import Spec

#: By case id: what its reference raised, or None if it did not.
Raised = Mapping[str, str | None]


@dataclass(frozen=True)
class Raising:
    """The cases of one spec in which the reference raised."""

    error: FileError
    #: Whether they are most of the spec, which makes it a wrong spec. Fewer only fail a strict run.
    is_most: bool


def raised_in(result: Result) -> str | None:
    refused = result.status == "skipped" and any(check.cause == "reference" for check in result.checks)
    return result.reason if refused else None


def find_raising(
    spec: Spec, cases: Iterable[Case], seen: Raised, try_others: Callable[[list[Case]], Raised]
) -> Raising | None:
    """`cases` are all of the spec's, of which a shard or a filter may have let the run see only a part.

    If most of that part raised, `try_others` is given the rest: what is asked of a spec does not depend on
    how it was cut.
    """
    valid: dict[str, Case] = {}
    known: dict[str, str | None] = {}
    for case in cases:
        if not case.raises and not case.derived:
            plain = without_formats(case)
            valid[plain.id] = plain
            if (name := case.id if case.id in seen else plain.id) in seen:
                known[plain.id] = seen[name]
    raised, total = {name: reason for name, reason in known.items() if reason}, len(known)
    if not raised:
        return None
    is_most = 2 * len(raised) > total
    if is_most and 2 * len(raised) <= len(valid):
        others = try_others([case for name, case in valid.items() if name not in known])
        whole = raised | {name: reason for name, reason in others.items() if reason}
        if is_most := 2 * len(whole) > len(valid):
            raised, total = whole, len(valid)
    name, reason = next(iter(raised.items()))
    cause = f"nothing can be checked in {len(raised):,} of {text.counted(total, 'case')} of {spec.op}"
    return Raising(FileError(spec.path, spec.line, text.plain(f"{cause}. In {name}, {reason}")), is_most)


def try_in_worker(
    ask: Callable[..., Any], modules: Sequence[str], settings: Settings, cases: Sequence[Case]
) -> Raised:
    """The cases are of one spec, and so have their references in one place."""
    (needed,) = ReferenceModules(modules, ask).of(cases[:1])
    with contextlib.suppress(Died):
        return ask(try_references, cases, settings, needed)
    return {}


def try_references(cases: Sequence[Case], settings: Settings, modules: Modules = ()) -> Raised:
    from opcheck.judge.trial import Trial
    from opcheck.oracle.oracle import ReferenceRaised

    import_references(modules)
    raised = {}
    for case in cases:
        try:
            Trial(case, settings).oracle  # noqa: B018
        except ReferenceRaised as error:
            raised[case.id] = str(error)
        except (CannotJudge, OperatorMissing, MemoryError):
            pass
    return raised
