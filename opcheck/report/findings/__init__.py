"""What the views say of findings: which checks fail, in words, and grouped so that one defect is one entry.

Every view lists `Groups.worst_first()`, counts with `Groups.by_region()`, and among some of a group's results
shows the first by `example_order`.
"""

from opcheck.report.findings.checks import (
    FAILING,
    FAILING_IF_STRICT,
    RANK,
    checks_of,
    problems,
    region_of,
    region_rank,
    side_of,
)
from opcheck.report.findings.faults import fault_of
from opcheck.report.findings.groups import Group, Groups, defect_of, example_order
from opcheck.report.findings.ids import case_words
from opcheck.report.findings.places import module_name, place_facts, place_line, time_of
from opcheck.report.findings.rerun import rerun_command
from opcheck.report.findings.size import error_of, extents_of, share_of, worst_of
from opcheck.report.findings.words import (
    REGION_MEANINGS,
    describe,
    facts,
    failing_ranges,
    history_facts,
    known_note,
    region_heading,
    region_line,
    scale_line,
    sweep_line,
    symptom,
    waived_facts,
)

__all__ = [
    "FAILING",
    "FAILING_IF_STRICT",
    "RANK",
    "REGION_MEANINGS",
    "Group",
    "Groups",
    "case_words",
    "checks_of",
    "defect_of",
    "describe",
    "error_of",
    "example_order",
    "extents_of",
    "facts",
    "failing_ranges",
    "fault_of",
    "history_facts",
    "known_note",
    "module_name",
    "place_facts",
    "place_line",
    "problems",
    "region_heading",
    "region_line",
    "region_of",
    "region_rank",
    "rerun_command",
    "scale_line",
    "share_of",
    "side_of",
    "sweep_line",
    "symptom",
    "time_of",
    "waived_facts",
    "worst_of",
]
