"""What a failed assertion says: the terminal's findings, as plain text."""

from __future__ import annotations

from opcheck.report import text
from opcheck.report.summary import Summary

_MOST_FINDINGS = 5
_MOST_GAPS = 3


def failure_text(summary: Summary, rerun: bool) -> str:
    """`rerun` adds the command that runs a finding's case, where there is one that can."""
    lines = [summary.verdict(), *filter(None, [summary.regions()])]
    groups = [group for group in summary.groups.worst_first() if group.known is None]
    for number, group in enumerate(groups[:_MOST_FINDINGS], 1):
        lines += ["", f"{number}. [{group.status}] {group.title}"]
        lines += [
            f"   {label:<9}{fact}"
            for label, fact in group.facts(summary.run, summary.environment)
            if rerun or label != "rerun"
        ]
    if len(groups) > _MOST_FINDINGS:
        lines += ["", f"and {len(groups) - _MOST_FINDINGS} more"]
    if not groups:
        gaps = summary.gaps.most_common(_MOST_GAPS)
        lines += [text.plain(f"{count:,} {status}: {reason}") for (_, status, reason), count in gaps]
    return "\n".join(lines)
