"""Known issues: findings that a team has accepted for now, each with its reason.

A result is known only if *every* check that fails it is expected by some entry. So an entry for a
wrong gradient does not hide a wrong output, nor one for a mismatch a crash, nor one with a size a
failure that is past it.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from opcheck.errors import did_you_mean
from opcheck.report import text
from opcheck.report.findings import problems
from opcheck.report.known import shipped
from opcheck.report.known.file import Entry, read_entries
from opcheck.report.model import RAN, Check, Environment, Result


@dataclass(frozen=True)
class Leftover:
    """An entry that excused nothing."""

    entry: Entry
    #: "passes", "differs", "version", "untested" or "unmatched".
    kind: str
    detail: str

    def __str__(self) -> str:
        reason = text.clipped(self.entry.reason, 60)
        return text.plain(f"{self.entry.path}:{self.entry.line}: {self.detail} ({reason})")


@dataclass
class _Use:
    """What the results under one entry's selector did."""

    entry: Entry
    matched: int = 0
    passed: int = 0
    differed: int = 0
    untested: int = 0
    #: By backend: why its versions are outside the entry's range, or None if they are inside.
    outside: dict[str, str | None] = field(default_factory=dict)


class KnownIssues:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._uses = [_Use(entry) for entry in entries]
        self._by_cell: dict[tuple[str, str | None, str, str], list[_Use]] = {}

    @classmethod
    def load(cls, path: str | Path) -> KnownIssues:
        return cls(read_entries(shipped.PATH if shipped.is_meant_by(path) else Path(path)))

    def mark(self, result: Result, environment: Environment) -> Result:
        """`result` with `known` set if it is a known issue, and cleared if it is not."""
        uses = [use for use in self._candidates(result, environment) if use.entry.case.matches(result.case)]
        failing = problems(result) if uses else []
        excuses: dict[int, Entry] = {}
        outgrown: dict[int, str] = {}
        for use in uses:
            expected = [at for at, check in enumerate(failing) if _expects(use.entry, check)]
            for at in expected:
                if (how := use.entry.size.outgrown_by(failing[at])) is None:
                    excuses.setdefault(at, use.entry)
                else:
                    outgrown.setdefault(at, f"{use.entry.path}:{use.entry.line}: {failing[at].name} {how}")
            if expected:
                use.matched += 1
            else:
                _count_miss(use, result)
        marks: dict[str, str | None] = dict.fromkeys(("known", "ticket", "known_size", "outgrew"))
        if failing and len(excuses) == len(failing):
            sizes = dict.fromkeys(str(excuses[at].size) for at in sorted(excuses))
            size = "; ".join(filter(None, sizes)) or None
            marks |= {"known": excuses[0].reason, "ticket": excuses[0].ticket, "known_size": size}
        else:
            marks["outgrew"] = next((how for at, how in sorted(outgrown.items()) if at not in excuses), None)
        if all(getattr(result, name) == mark for name, mark in marks.items()):
            return result
        return msgspec.structs.replace(result, **marks)

    def _candidates(self, result: Result, environment: Environment) -> list[_Use]:
        key = (result.op, result.spec, result.backend, result.dtype)
        if key not in self._by_cell:
            self._by_cell[key] = [
                use
                for use in self._uses
                if use.entry.op.matches(result.op, result.spec)
                and use.entry.backend.matches(result.backend, _device(result.backend))
                and use.entry.dtype.matches(result.dtype)
                and _in_range(use, result.backend, environment)
            ]
        return self._by_cell[key]

    def leftovers(self) -> list[Leftover]:
        """The entries that excused none of the results marked so far, those that now pass first."""
        seen = {
            "op": {name for op, spec, _, _ in self._by_cell for name in (op, spec) if name},
            "backend": {name for _, _, backend, _ in self._by_cell for name in (backend, _device(backend))},
        }
        found = [_leftover(use, seen) for use in self._uses if not use.matched]
        order = ("passes", "differs", "version", "untested", "unmatched")
        return sorted(found, key=lambda leftover: order.index(leftover.kind))


def _device(backend: str) -> str:
    """`npu` covers `npu:3`, but `onnxruntime` does not cover another provider's kernels."""
    return re.sub(r":[\d,]+$", "", backend)


def _concerns(entry: Entry, check: Check) -> bool:
    return entry.check.matches(check.name, check.name.partition("[")[0])


def _expects(entry: Entry, check: Check) -> bool:
    return check.status in entry.status and _concerns(entry, check) and entry.cause.matches(check.cause or "")


def _count_miss(use: _Use, result: Result) -> None:
    ran = [check.status for check in result.checks if check.status in RAN and _concerns(use.entry, check)]
    if not result.checks and result.status in RAN:
        ran = [result.status]
    if any(status != "pass" for status in ran) or result.status in ("crash", "timeout", "error"):
        use.differed += 1
    elif ran:
        use.passed += 1
    else:
        use.untested += 1


def _in_range(use: _Use, backend: str, environment: Environment) -> bool:
    if backend not in use.outside:
        versions = dict(environment.versions)
        for info in environment.backends:
            if info.name == backend:
                versions |= info.versions
        use.outside[backend] = use.entry.outside_range(versions)
    return use.outside[backend] is None


def _leftover(use: _Use, seen: dict[str, set[str]]) -> Leftover:
    if use.differed:
        return Leftover(use.entry, "differs", f"fails in another way in {text.counted(use.differed, 'case')}")
    if use.passed:
        detail = f"now passes in {text.counted(use.passed, 'case')}; remove it if the bug is fixed"
        return Leftover(use.entry, "passes", detail)
    if use.untested:
        return Leftover(use.entry, "untested", "matches nothing that ran")
    if use.outside and all(use.outside.values()):
        return Leftover(use.entry, "version", f"does not apply, as {next(iter(use.outside.values()))}")
    detail = "matches nothing in this run"
    for key, selector in (("backend", use.entry.backend), ("op", use.entry.op)):
        if selector.patterns and not selector.matches(*seen[key]):
            word = selector.patterns[0]
            near = did_you_mean(unicodedata.normalize("NFKC", word).lower(), seen[key])
            return Leftover(use.entry, "unmatched", f"{detail}, which has no {key} {word!r}{near}")
    return Leftover(use.entry, "unmatched", detail)
