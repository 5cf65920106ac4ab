"""Compares two reports of `opcheck fuzz` by their defects. Their cases are chance, and mostly differ."""

from __future__ import annotations

from collections.abc import Iterable

from opcheck.report import text
from opcheck.report.diff.model import Change
from opcheck.report.findings import Group, Groups, problems
from opcheck.report.model import Result


def compare_searches(
    old: Iterable[Result], new: Iterable[Result], by_backend: bool
) -> tuple[list[Change], list[str], int]:
    """The changes, notes on them, and how many defects both searches met."""
    before, after = _defects(old, by_backend), _defects(new, by_backend)
    changes = [
        Change(
            "regressed" if group.known is None else "known",
            group.example,
            [],
            None,
            problems(group.example)[0],
            "the old search did not meet this, which may be chance",
        )
        for key, group in after.items()
        if key not in before
    ]
    notes = ["Both reports are searches, so they are compared by their defects and not case by case."]
    if gone := [group.title for key, group in before.items() if key not in after and group.known is None]:
        notes.append(
            f"The new search did not meet {text.listed(gone, 5)}. That may be chance; "
            "`opcheck run` on the saved specs tells."
        )
    return changes, notes, len(after) - len(changes)


def _defects(results: Iterable[Result], by_backend: bool) -> dict[tuple[str, str, str, bool], Group]:
    """One that is only imprecise differs from one that fails a run. A new group hides a known one."""
    groups = Groups()
    for result in results:
        groups.add(result)
    return {
        (group.backend if by_backend else "", group.op, group.kind, group.status != "imprecise"): group
        for group in reversed(groups.worst_first())
    }
