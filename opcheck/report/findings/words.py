"""What is wrong with a result, in words."""

from __future__ import annotations

import struct

from opcheck.report import text
from opcheck.report.elements import Elements
from opcheck.report.findings.checks import checks_of, problems
from opcheck.report.findings.faults import fault_of
from opcheck.report.findings.places import place_facts
from opcheck.report.findings.rerun import rerun_command
from opcheck.report.findings.size import worst_of
from opcheck.report.model import (
    REGIONS,
    Check,
    Element,
    Environment,
    Origin,
    Region,
    Result,
    Run,
    Scale,
    Sweep,
)

REGION_MEANINGS: dict[Region, str] = {
    "ordinary": "at everyday inputs",
    "kink": "only at a step, threshold or tie",
    "tiny": "only where an input or the answer is near underflow",
    "huge": "only where an input or the answer is near overflow",
    "non-finite": "only where an input or the answer is NaN or infinite",
}
_MOST_INPUTS = 4
_LOG_LINES = 8


def describe(result: Result, run: Run, environment: Environment | None = None) -> str:
    """One finding as plain text."""
    head = text.plain(f"{result.op} on {result.backend}, {result.dtype}: {result.status}")
    rows = [*facts(result), ("rerun", rerun_command(result, run, environment))]
    return "\n".join([head, *(f"  {label:<9}{value}" for label, value in rows)])


def facts(result: Result) -> list[tuple[str, str]]:
    """Labelled lines that say what happened. They are safe to print."""
    rows = [*place_facts(result), ("case", result.case)]
    first, *others = problems(result) or checks_of(result)[:1]
    if result.scale:
        rows.append(("data", scale_line(result)))
    rows += _check_facts(first, result)
    rows += [("and", f"{check.name}: {symptom(check, result)}") for check in others[:3]]
    rows += waived_facts(result)
    rows += history_facts(result)
    if result.varies:
        rows.append(("varies", "a second run gave other numbers: suspect a race or uninitialised memory"))
    rows += [("note", note) for note in result.notes]
    if result.tolerance:
        rows.append(("spec", ", ".join(f"{key} {value}" for key, value in result.tolerance.items())))
    printed = [line for line in (result.log or "").splitlines() if line.strip()][-_LOG_LINES:]
    rows += [("" if row else "log", text.clipped(line, 300)) for row, line in enumerate(printed)]
    if result.known is not None:
        size = f" Its size: {result.known_size}." if result.known_size else ""
        rows.append(("known", known_note(result) + size))
    if result.outgrew is not None:
        rows.append(("outgrew", result.outgrew))
    return [(label, text.plain(value)) for label, value in rows]


def history_facts(result: Result) -> list[tuple[str, str]]:
    """A line on the earlier calls that a finding needs, or may need. Not yet safe to print."""
    history = result.history
    if history is None or history.crash:
        return []
    names = ["repeats of itself" if call.case == result.case else call.case for call in history.earlier]
    calls = text.listed(names, 3)
    if history.cause and names[1:]:
        calls = (
            f"{history.cause}, which seems to do the damage, and {text.counted(len(names) - 1, 'other case')}"
        )
    came_after = f"it came after {calls}; " if calls else ""
    line = {
        "found": f"only after {calls}; alone in a new process it does not fail so",
        "not-found": "not so alone in a new process, nor after the same calls: suspect a race",
        "not-searched": f"{came_after}not so in another process; `opcheck explain` looks for the cause",
        "untested": f"{came_after}it was not tried alone",
    }[history.search]
    return [("history", line)]


def waived_facts(result: Result) -> list[tuple[str, str]]:
    """A line for each check that has open or excused elements. Not yet safe to print."""
    return [
        ("rules", f"{check.name}: {Elements.of([check]).line()}")
        for check in result.checks
        if check.open or check.excused
    ]


def known_note(result: Result) -> str:
    return f"{result.known} ({result.ticket})" if result.ticket else result.known or ""


def _check_facts(check: Check, result: Result) -> list[tuple[str, str]]:
    verdict = f"{check.name}: {check.status}" + (f" ({check.cause})" if check.cause else "")
    if check.failed and check.total:
        verdict += f", {check.failed:,} of {text.counted(check.total, 'element')}"
    rows = [("check", verdict)]
    if check.region:
        rows.append(("region", region_line(check)))
    if reason := check.reason or result.reason:
        rows.append(("reason", text.clipped(reason, 1000)))
    rows += [("" if row else "trace", line) for row, line in enumerate((check.traceback or "").splitlines())]
    if worst := worst_of(check):
        inputs = [f"{_input(label)} = {text.element(x, result.dtype)}" for label, x in worst.inputs.items()]
        rows.append(("worst", ", ".join([f"at {worst.index}", *inputs])))
        rows.append(("expected", text.element(worst.expected, result.dtype)))
        rows.append(("got", text.element(worst.got, result.dtype)))
        sizes = [] if worst.ulp is None else [f"{text.amount(worst.ulp)} ULP"]
        if isinstance(worst.got, float) and isinstance(worst.expected, float):
            sizes.append(f"{text.amount(abs(worst.got - worst.expected))} absolute")
        if worst.bound is not None:
            sizes.append(f"bound {text.amount(worst.bound)}")
        if size := fault_of(check) or ", ".join(sizes):
            rows.append(("error", size))
    elif check.max_ulp is not None and not fault_of(check):
        rows.append(("error", f"up to {text.amount(check.max_ulp)} ULP"))
    if check.sweep:
        rows.append(("sweep", sweep_line(check.sweep, result.dtype)))
        if check.sweep.failing:
            rows.append(("fails on", failing_ranges(check.sweep, result.dtype)))
    return rows


def region_heading(region: Region | None, findings: int) -> str:
    if region is None:
        return "Findings, worst first"
    return f"{region.capitalize()}: {text.counted(findings, 'finding')} {REGION_MEANINGS[region]}"


def region_line(check: Check) -> str:
    """Where a check fails: `ordinary`, or `ordinary (3), huge (120)` with the elements of each."""
    if len(check.regions) < 2:
        return check.region or ""
    return ", ".join(f"{name} ({check.regions[name].failed:,})" for name in REGIONS if name in check.regions)


def scale_line(result: Result | Origin) -> str:
    """The size of a finding's inputs. Not yet safe to print."""
    parts = [f"{_input(label)}: {_scale(scale)}" for label, scale in result.scale.items()]
    more = len(parts) - _MOST_INPUTS
    return "; ".join(parts[:_MOST_INPUTS]) + (f"; and {more:,} more" if more > 0 else "")


def _scale(scale: Scale) -> str:
    parts = []
    if scale.low is not None and scale.high is not None:
        low, high = f"{scale.low:.3g}", f"{scale.high:.3g}"
        parts.append(low if low == high else f"{low} to {high}")
        if scale.typical and scale.typical < max(-scale.low, scale.high) / 30:
            parts.append(f"typically {scale.typical:.2g} in size")
    if scale.non_finite:
        parts.append(f"{scale.non_finite:,} not finite")
    return ", ".join(parts)


def _input(label: str) -> str:
    return f"input {label}" if label[:1].isdigit() else label


def symptom(check: Check, result: Result) -> str:
    """A check's fault in a few words. Not yet safe to print."""
    if worst := worst_of(check):
        expected, got = (text.element(value, result.dtype) for value in (worst.expected, worst.got))
        size = f" ({text.amount(worst.ulp)} ULP)" if worst.ulp and not fault_of(check) else ""
        return f"expected {expected}, got {got}{size}"
    if reason := check.reason or result.reason:
        return text.clipped(reason, 200)
    size = check.status if check.max_ulp is None else f"up to {text.amount(check.max_ulp)} ULP"
    return fault_of(check) or size


def sweep_line(sweep: Sweep, dtype: str) -> str:
    parts = [text.counted(sweep.inputs, "input"), f"{text.share(sweep.correctly_rounded)} correctly rounded"]
    not_finite = [x for x, ulp in sweep.curve if ulp is None]
    if not_finite:
        parts.append(f"NaN or infinity wrong at {text.element(not_finite[0], dtype)}")
    if sweep.worst_ulp is not None and (sweep.worst_ulp or not (not_finite or sweep.failing)):
        where = "" if sweep.worst_input is None else f" at {text.element(sweep.worst_input, dtype)}"
        parts.append(f"{'otherwise ' if not_finite else ''}worst {text.amount(sweep.worst_ulp)} ULP{where}")
    return ", ".join(parts)


def failing_ranges(sweep: Sweep, dtype: str) -> str:
    """The widest first: a failing region frays into many tiny ranges at its edges."""
    widest = sorted(sweep.failing, key=lambda ends: -abs(_ordinal(ends[1]) - _ordinal(ends[0])))
    ends = [(text.element(first, dtype), text.element(last, dtype)) for first, last in widest]
    return text.listed((first if first == last else f"{first} to {last}" for first, last in ends), 4)


def _ordinal(value: Element) -> int:
    """A number's place among the floats, by which 1e-30 to 1 is a wider range than 1 to 1000."""
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return 0
    place = int.from_bytes(struct.pack(">d", abs(number)), "big")
    return -place if number < 0 else place
