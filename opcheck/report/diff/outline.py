"""A diff as a reader meets it: categories, then operators worst first, then one line a kind of change.

All its strings are safe to print; each format adds its own escaping.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from opcheck.report import text
from opcheck.report.diff.model import CATEGORIES, Change, Diff, Setting, Side
from opcheck.report.findings import RANK, fault_of, known_note, region_rank, rerun_command, share_of, symptom
from opcheck.report.findings.size import wrongness
from opcheck.report.model import FINDINGS, NOT_RUN, REGIONS, Check, Region

_DRIFTS = ("worse", "better")


@dataclass(frozen=True)
class Line:
    """The cases of one operator and backend that changed alike, and the plainest of them."""

    backend: str
    #: Such as "grad[0]: pass -> unsupported".
    change: str
    count: int
    dtypes: str
    detail: str
    case: str
    #: Set where a reader will want to see it again.
    rerun: str | None


@dataclass(frozen=True)
class Section:
    category: str
    title: str
    count: int
    fails: bool
    operators: list[tuple[str, list[Line]]]
    #: Its cases by region, such as "3 ordinary, 1 huge". Empty where none has one.
    regions: str = ""


def sections(diff: Diff) -> list[Section]:
    return [
        Section(name, title, len(changes), name in diff.failing, _operators(changes, diff), _regions(changes))
        for name, title in CATEGORIES.items()
        if (changes := diff.changes[name])
    ]


def _regions(changes: list[Change]) -> str:
    counts = Counter(map(region_in, changes))
    return ", ".join(f"{counts[region]:,} {region}" for region in REGIONS if counts[region])


def _operators(changes: list[Change], diff: Diff) -> list[tuple[str, list[Line]]]:
    alike: dict[tuple[str, str, bool, str, str], list[Change]] = defaultdict(list)
    for change in changes:
        backward = bool(change.checks) and change.checks[0].startswith("grad")
        key = change.result.op, change.result.backend, backward, _status(change.old), _status(change.new)
        alike[key].append(change)
    ranked = []
    for key, members in alike.items():
        example = min(members, key=severity)
        *rank, size, _ = severity(example)
        order = (*rank, size, -len(members)) if example.category in _DRIFTS else (*rank, -len(members), size)
        ranked.append((order, key, _line(example, members, diff)))
    operators: dict[str, list[Line]] = defaultdict(list)
    for _, key, line in sorted(ranked, key=lambda entry: entry[:2]):
        operators[text.plain(key[0])].append(line)
    return list(operators.items())


def _status(check: Check | None) -> str:
    return check.status if check else "absent"


def region_in(change: Change) -> Region | None:
    """Where the case fails now or, if it no longer does, where it did."""
    return next((check.region for check in (change.new, change.old) if check and check.region), None)


def severity(change: Change) -> tuple[int, bool, float, int, float, str]:
    """By region, then by how wrong it is, then by how widespread it is or how far its error moved."""
    old, new = change.old, change.new
    rank = min(RANK[old.status] if old else len(RANK), RANK[new.status] if new else len(RANK))
    failing = next((check for check in (new, old) if check and check.status in FINDINGS), None)
    if failing:
        wrong = wrongness(failing, change.result.case)
        order = region_rank(failing.region), failing.status == "imprecise", -wrong
        return *order, rank, -share_of(failing), change.result.case
    before, after = (old and old.max_ulp) or 0.0, (new and new.max_ulp) or 0.0
    moved = abs(math.log((abs(after) + 0.5) / (abs(before) + 0.5)))
    return len(REGIONS), True, 0.0, rank, -moved, change.result.case


def transition(change: Change) -> str:
    """Such as "grad[0]: pass -> mismatch (ordinary)"."""
    old, new = _status(change.old), _status(change.new)
    if change.category in ("new", "vanished"):
        words = new if change.new else f"was {old}"
    else:
        words = new if old == new else f"{old} -> {new}"
    words += f" ({region})" if (region := region_in(change)) else ""
    return f"{text.listed(change.checks, 2)}: {words}" if change.checks else words


def _line(example: Change, members: list[Change], diff: Diff) -> Line:
    backend = example.result.backend
    if diff.old.backend not in (None, backend):
        backend = f"{diff.old.backend} -> {backend}"
    dtypes = text.in_dtype_order(member.result.dtype for member in members)
    wanted = example.category in ("regressed", "lost", "changed", "worse") or _status(example.new) in FINDINGS
    return Line(
        backend=text.plain(backend),
        change=transition(example),
        count=len(members),
        dtypes=" ".join(map(text.short_dtype, dtypes)) if len(dtypes) <= 5 else f"{len(dtypes)} dtypes",
        detail=text.plain(detail(example)),
        case=text.plain(example.result.case),
        rerun=rerun_command(example.result, diff.new.run, diff.new.environment) if wanted else None,
    )


def detail(change: Change) -> str:
    """What a change amounts to, in a few words."""
    old, new, result = change.old, change.new, change.result
    parts = [change.note] if change.note else []
    if new and change.checks and new.status in (*FINDINGS, *NOT_RUN):
        if new.worst or new.reason or result.reason:
            parts.append(symptom(new, result))
    elif old and change.checks and old.status != "pass":
        if old.worst:
            expected, got = (text.element(x, result.dtype) for x in (old.worst.expected, old.worst.got))
            parts.append(f"gave {got} for {expected}")
        elif old.reason:
            parts.append(f"was: {text.clipped(old.reason, 200)}")
    if old and new:
        if old.cause and new.cause and old.cause != new.cause:
            parts.append(f"{old.cause} -> {new.cause}")
        if old.total and new.total and old.open != new.open:
            parts.append(f"open elements {old.open or 0:,} -> {new.open or 0:,}")
        told = (new.worst is not None and old.status != new.status) or change.category == "grew"
        told = told or bool(fault_of(old) or fault_of(new))
        if old.max_ulp is not None and new.max_ulp is not None and old.max_ulp != new.max_ulp and not told:
            parts.append(f"largest error {text.amount(old.max_ulp)} -> {text.amount(new.max_ulp)} ULP")
        if old.sweep and new.sweep:
            shares = text.share(old.sweep.correctly_rounded), text.share(new.sweep.correctly_rounded)
            parts.append("correctly rounded {} -> {}".format(*shares))
    if change.category == "known":
        parts.append(known_note(result))
    elif result.outgrew and change.new:
        parts.append(f"outgrew its known issue: {result.outgrew}")
    return "; ".join(parts)


def side_line(side: Side) -> str:
    about = [side.backend, text.counted(side.results, "result"), side.run.started]
    return text.plain(f"{side.path} ({', '.join(part for part in about if part)})")


def setting_row(setting: Setting) -> tuple[str, str, str]:
    old, new = ("(none)" if value is None else value for value in (setting.old, setting.new))
    return text.plain(setting.name), text.plain(old), text.plain(new)


def verdict(diff: Diff) -> str:
    counts = [f"{len(changes):,} {name}" for name, changes in diff.changes.items() if changes]
    if counts:
        tally = f"{', '.join(counts)}; {diff.unchanged:,} unchanged."
    else:
        tally = f"No change in {text.counted(diff.unchanged, 'result')}."
    if diff.failing:
        return f"{tally} Fails on: {', '.join(diff.failing)}."
    return f"{tally} Nothing fails the comparison." if counts else tally
