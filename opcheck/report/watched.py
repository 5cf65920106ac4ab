"""What every view says about a watched program: the answer, the other defects, and what was not judged."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from opcheck.report import text
from opcheck.report.elements import Elements
from opcheck.report.findings import (
    Group,
    facts,
    module_name,
    place_facts,
    place_line,
    rerun_command,
    scale_line,
)
from opcheck.report.model import FINDINGS, Cell, Origin, Result, Watch
from opcheck.report.summary import Summary

MEANING = "An error is a call's largest, in epsilons of its dtype times the largest value of that tensor."
_ORIGINS = {"nan": "First NaN, made of inputs with none", "inf": "First infinity, made of finite inputs"}
_JUDGEMENTS = {"pass": "the kernel is right: its inputs or arguments call for it"}


class Entry(NamedTuple):
    """Safe to print."""

    status: str
    title: str
    facts: list[tuple[str, str]]


def defects(summary: Summary) -> list[Entry]:
    """The new ones, each once and by its earliest call. The first is the answer."""
    return [_defect(group, summary) for group in summary.groups.earliest_first()]


def origins(watch: Watch) -> list[Entry]:
    return [
        Entry(each.status, text.plain(f"{_ORIGINS[each.value]}: {each.op}"), _origin(each))
        for each in watch.origins
    ]


def headline(summary: Summary) -> str:
    """Empty if nothing is wrong."""
    first = next((group.example for group in summary.groups.earliest_first()), None)
    return text.plain(f"Earliest wrong call: {first.op} {place_line(first)}.") if first else ""


def error_rows(watch: Watch) -> list[list[str]]:
    """Each module's largest error, with its steps and operator, the worst first. Not yet safe to print."""

    def size(cell: Cell) -> tuple[bool, bool, float]:
        return cell.wrong > 0, cell.error is None, cell.error or 0.0

    pairs = zip(names_of(watch), watch.modules, strict=True)
    worst = [(name, max(module.cells, key=size)) for name, module in pairs if module.cells]
    return [
        [name, _error(cell), steps_of(cell.step, watch), cell.op.removeprefix("torch.ops.")]
        for name, cell in sorted(worst, key=lambda pair: size(pair[1]), reverse=True)
    ]


def names_of(watch: Watch) -> list[str]:
    """Of its modules. One that shares its name with another model's has its model before it."""
    counts = Counter(each.module for each in watch.modules)
    return [
        f"{each.model}: {each.module}"
        if each.module and counts[each.module] > 1
        else module_name(each.model, each.module)
        for each in watch.modules
    ]


def _error(cell: Cell) -> str:
    return "NaN or infinity" if cell.error is None else text.amount(cell.error)


def steps_of(first: int, watch: Watch) -> str:
    return str(first) if watch.steps_per_cell == 1 else f"{first}-{first + watch.steps_per_cell - 1}"


def gaps(watch: Watch) -> list[str]:
    """A line for each reason why calls were not judged, with their operators."""
    by_reason: dict[str, Counter[str]] = {}
    for gap in watch.unjudged:
        by_reason.setdefault(gap.reason, Counter())[gap.op.removeprefix("torch.ops.")] += gap.count
    lines = []
    for reason, ops in sorted(by_reason.items(), key=lambda pair: -pair[1].total()):
        names = ", ".join(op for op, _ in ops.most_common())
        lines.append(text.plain(f"{text.counted(ops.total(), 'call')} of {names}: {reason}"))
    return lines


def elements_line(watch: Watch) -> str:
    counted = Elements(watch.elements, watch.open, Counter(watch.excused))
    return counted.line() if counted.waived else ""


def _defect(group: Group, summary: Summary) -> Entry:
    first: Result = group.example
    # The repeats were not all tried in full, so they have no kind of their own.
    repeats = sum(
        each.count
        for each in summary.run.left_out()
        if each.status in FINDINGS and (each.op, each.backend) == (group.op, group.backend)
    )
    own = module_name(first.place.model if first.place else None, first.module)
    others = [name for name in group.modules if name != own]
    rows = facts(first)
    if group.count + repeats > 1:
        also = (
            f", also {'' if others[0].startswith('outside') else 'in '}{text.listed(others, 6)}"
            if others
            else ""
        )
        rows.append(("calls", text.plain(f"{group.count + repeats:,} are wrong{also}")))
    rows += [("tensors", text.plain(first.source))] if first.source else []
    rows.append(("rerun", rerun_command(first, summary.run, summary.environment)))
    return Entry(group.status, group.title, rows)


def _origin(origin: Origin) -> list[tuple[str, str]]:
    verdict = _JUDGEMENTS.get(
        origin.status, "it is a finding" if origin.status in FINDINGS else "it was not judged"
    )
    rows = [*place_facts(origin), ("case", origin.case), ("data", scale_line(origin)), ("verdict", verdict)]
    return [(label, text.plain(words)) for label, words in rows if words]
