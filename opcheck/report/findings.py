"""What is wrong with a result, in words, and the grouping that makes one bug one entry."""

from __future__ import annotations

import math
import re
import struct
from collections import Counter
from dataclasses import dataclass, field

from opcheck.report import text
from opcheck.report.elements import Elements
from opcheck.report.model import FINDINGS, STATUSES, Check, Element, Environment, Result, Run, Status, Sweep

#: Statuses that fail any run, and those that fail only a strict one.
FAILING: tuple[Status, ...] = ("crash", "timeout", "error", "mismatch")
FAILING_IF_STRICT: tuple[Status, ...] = ("imprecise", "fallback", "unsupported")
RANK = {status: rank for rank, status in enumerate(STATUSES)}

_TIERS = (FAILING, ("imprecise",), ("fallback", "unsupported"))
#: One wrong kernel shows as several of these, depending on the input that it meets.
_WRONG_NUMBERS = frozenset({None, "value", "non-finite", "zero-sign", "bias", "position"})
_MOST_SYMPTOMS = 6
_LOG_LINES = 8


def checks_of(result: Result) -> list[Check]:
    """The result's checks, with one for its own status where none carries that, as after a crash."""
    for check in result.checks:
        if check.status == result.status:
            return result.checks
    named = any(check.name == "output" for check in result.checks)
    return [Check("call" if named else "output", result.status, reason=result.reason), *result.checks]


def problems(result: Result) -> list[Check]:
    """The checks that fail a run; if there are none, those that fail a strict run. Worst first."""
    checks = checks_of(result)
    for tier in _TIERS:
        if found := [check for check in checks if check.status in tier]:
            return sorted(found, key=lambda check: RANK[check.status])
    return []


def side_of(result: Result, side: str) -> tuple[Status | None, float | None, float | None]:
    """The worst status, absolute error and ULP error among the "output" or the "grad" checks."""
    status: Status | None = None
    absolute = ulp = None
    for check in result.checks:
        if check.name.startswith(side):
            if status is None or RANK[check.status] < RANK[status]:
                status = check.status
            if check.max_abs is not None:
                absolute = max(check.max_abs, absolute or 0.0)
            if check.max_ulp is not None:
                ulp = max(check.max_ulp, ulp or 0.0)
    return status, absolute, ulp


def case_words(case: str) -> list[str]:
    """The words of an id between its operator and its digest: dtype, shapes, values, layout, arguments."""
    return [word for part in case.split("/")[1:-1] for word in part.split(",") if word]


def rerun_command(result: Result, run: Run, environment: Environment | None = None) -> str:
    modules = _repeated("--module", run.modules)
    if run.command == "sweep":
        words = ["sweep", result.op, "--dtype", result.dtype, "--backend", result.backend, *modules]
        words += _repeated("--arg", run.arguments)
        words += ["--exhaustive"] if run.level == "full" else []
        words += ["--seed", str(run.seed)] if run.seed else []
    else:
        # A file of kernels is refused unless each of its kernels has a spec.
        alone = result.source is not None and not result.backend.endswith(".py")
        specs, suites = ([str(result.source)], []) if alone else (run.specs, run.suites)
        words = ["run", *(f"./{spec}" if spec.startswith("-") else spec for spec in specs)]
        words += [*_repeated("--suite", suites), *modules]
        words += ["--op", result.op, "--case", result.case, "--backend", result.backend]
        words += ["--level", run.level, "--seed", str(run.seed)]
    if run.tolerance != "opcheck":
        words += ["--tolerance", run.tolerance]
    for flag, overrides in (("--rtol", run.rtol), ("--atol", run.atol)):
        for dtype, value in overrides.items():
            words += [flag, repr(value) if dtype == "*" else f"{dtype}={value!r}"]
    for key, setting in run.backend_options.items():
        # An option that only the run's other backends take would be refused.
        takers = [info.name for info in environment.backends if key in info.options] if environment else []
        if result.backend in takers or not takers:
            words += ["--backend-option", f"{key}={setting}"]
    return " ".join(["opcheck", *map(text.shell_word, words)])


def _repeated(flag: str, values: list[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def describe(result: Result, run: Run, environment: Environment | None = None) -> str:
    """One finding as plain text."""
    head = text.plain(f"{result.op} on {result.backend}, {result.dtype}: {result.status}")
    rows = [*facts(result), ("rerun", rerun_command(result, run, environment))]
    return "\n".join([head, *(f"  {label:<9}{value}" for label, value in rows)])


def facts(result: Result) -> list[tuple[str, str]]:
    """Labelled lines that say what happened. They are safe to print."""
    rows = [("case", result.case)]
    first, *others = problems(result) or checks_of(result)[:1]
    rows += _check_facts(first, result)
    rows += [("and", f"{check.name}: {symptom(check, result)}") for check in others[:3]]
    rows += waived_facts(result)
    if result.varies:
        rows.append(("varies", "a second run gave other numbers: suspect a race or uninitialised memory"))
    rows += [("note", note) for note in result.notes]
    if result.tolerance:
        rows.append(("spec", ", ".join(f"{key} {value}" for key, value in result.tolerance.items())))
    printed = [line for line in (result.log or "").splitlines() if line.strip()][-_LOG_LINES:]
    rows += [("" if row else "log", text.clipped(line, 300)) for row, line in enumerate(printed)]
    if result.known is not None:
        rows.append(("known", known_note(result)))
    return [(label, text.plain(value)) for label, value in rows]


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
    if reason := check.reason or result.reason:
        rows.append(("reason", text.clipped(reason, 1000)))
    if worst := check.worst:
        inputs = [f"{_input(label)} = {text.element(x, result.dtype)}" for label, x in worst.inputs.items()]
        rows.append(("worst", ", ".join([f"at {worst.index}", *inputs])))
        rows.append(("expected", text.element(worst.expected, result.dtype)))
        rows.append(("got", text.element(worst.got, result.dtype)))
        sizes = [] if worst.ulp is None else [f"{text.amount(worst.ulp)} ULP"]
        if isinstance(worst.got, float) and isinstance(worst.expected, float):
            sizes.append(f"{text.amount(abs(worst.got - worst.expected))} absolute")
        if worst.bound is not None:
            sizes.append(f"bound {text.amount(worst.bound)}")
        if sizes:
            rows.append(("error", ", ".join(sizes)))
    elif check.max_ulp is not None:
        rows.append(("error", f"up to {text.amount(check.max_ulp)} ULP"))
    if check.sweep:
        rows.append(("sweep", sweep_line(check.sweep, result.dtype)))
        if check.sweep.failing:
            rows.append(("fails on", failing_ranges(check.sweep, result.dtype)))
    return rows


def _input(label: str) -> str:
    return f"input {label}" if label[:1].isdigit() else label


def symptom(check: Check, result: Result) -> str:
    """A check's fault in a few words. Not yet safe to print."""
    if worst := check.worst:
        expected, got = (text.element(value, result.dtype) for value in (worst.expected, worst.got))
        size = f" ({text.amount(worst.ulp)} ULP)" if worst.ulp else ""
        return f"expected {expected}, got {got}{size}"
    if reason := check.reason or result.reason:
        return text.clipped(reason, 200)
    return check.status if check.max_ulp is None else f"up to {text.amount(check.max_ulp)} ULP"


def sweep_line(sweep: Sweep, dtype: str) -> str:
    parts = [text.counted(sweep.inputs, "input"), f"{text.share(sweep.correctly_rounded)} correctly rounded"]
    if sweep.worst_ulp is not None:
        where = "" if sweep.worst_input is None else f" at {text.element(sweep.worst_input, dtype)}"
        parts.append(f"worst {text.amount(sweep.worst_ulp)} ULP{where}")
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


@dataclass
class Symptom:
    """One way in which a bug shows, with its plainest example."""

    label: str
    example: Result
    check: Check
    count: int = 0


@dataclass
class Group:
    """The findings that one bug most likely explains. Its size does not grow with theirs."""

    backend: str
    op: str
    #: "output values", "gradient shape", "hangs" and so on.
    kind: str
    known: str | None
    dtypes: Counter[str] = field(default_factory=Counter)
    symptoms: dict[str, Symptom] = field(default_factory=dict)
    #: The words that every one of its case ids has. A layout or an argument there points at the bug.
    shared_words: set[str] = field(default_factory=set)

    @property
    def count(self) -> int:
        return self.dtypes.total()

    @property
    def ranked(self) -> list[Symptom]:
        return sorted(self.symptoms.values(), key=lambda s: (RANK[s.check.status], -s.count, s.label))

    @property
    def example(self) -> Result:
        return self.ranked[0].example

    @property
    def status(self) -> Status:
        return self.ranked[0].check.status

    def add(self, result: Result, check: Check) -> None:
        # Most of an operator's cases share a shape, so a shape says little.
        words = {word for word in case_words(result.case) if word[0].isalpha()} - {result.dtype}
        self.shared_words = self.shared_words & words if self.dtypes else words
        self.dtypes[result.dtype] += 1
        label = check.cause or check.status
        # Messages that differ only in their numbers come from one place in a backend.
        key = re.sub(r"\d+", "", check.reason or result.reason or "") if check.status == "error" else label
        if key not in self.symptoms and len(self.symptoms) >= _MOST_SYMPTOMS:
            key = label
        seen = self.symptoms.setdefault(key, Symptom(label, result, check))
        seen.count += 1
        if _plainness(result, check) < _plainness(seen.example, seen.check):
            seen.example, seen.check = result, check

    def facts(self, run: Run, environment: Environment) -> list[tuple[str, str]]:
        first, *others = self.ranked
        spread = ", ".join(text.in_dtype_order(self.dtypes))
        also = [
            f"{other.label} in {text.counted(other.count, 'case')}: {symptom(other.check, other.example)}"
            for other in others
        ]
        shared = ", ".join(sorted(self.shared_words)) if self.count > 1 else ""
        return [
            ("cases", text.plain(f"{self.count:,}, in {spread}")),
            *([("all have", text.plain(shared))] if shared else []),
            *facts(first.example),
            *(("also", text.plain(line)) for line in also),
            ("rerun", rerun_command(first.example, run, environment)),
        ]

    @property
    def title(self) -> str:
        return text.plain(f"{self.op} on {self.backend}: {self.kind}")


def _plainness(result: Result, check: Check) -> tuple[int, float, int, str]:
    """The largest error first, then the smallest tensor. The id keeps it independent of the order."""
    ulp = check.worst.ulp if check.worst else check.max_ulp
    size = math.inf if ulp is None and check.worst else ulp or 0.0
    return RANK[check.status], -size, check.total or 0, result.case


class Groups:
    """Groups findings by backend, operator and kind of fault, across dtypes, shapes and layouts."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, str, str, str | None], Group] = {}

    def add(self, result: Result) -> None:
        if result.status in FINDINGS:
            # Outputs come before gradients: a wrong forward pass explains a wrong backward pass.
            check = problems(result)[0]
            key = (result.backend, result.op, _kind(check), result.known)
            if key not in self._groups:
                self._groups[key] = Group(*key)
            self._groups[key].add(result, check)

    def of(self, result: Result) -> Group | None:
        """The group that an added result went into."""
        if result.status not in FINDINGS:
            return None
        return self._groups[result.backend, result.op, _kind(problems(result)[0]), result.known]

    def worst_first(self) -> list[Group]:
        return sorted(
            self._groups.values(),
            key=lambda g: (g.known is not None, RANK[g.status], -g.count, g.op, g.backend, g.kind),
        )


def _kind(check: Check) -> str:
    backward = check.name.startswith("grad")
    if verb := {"crash": "kills its process", "timeout": "hangs", "error": "raises"}.get(check.status):
        return f"{verb} in the backward pass" if backward else verb
    if check.cause in _WRONG_NUMBERS:
        return "gradient values" if backward else f"{check.name.partition('[')[0]} values"
    phrases = {
        "overwritten": "an input overwritten",
        "aliasing": "not written in place",
        "view": "an output that shares an input's memory",
        "reused": "a result that a later call overwrites",
        "accepted": "an invalid call accepted",
    }
    side = "gradient" if backward else "output"
    return phrases.get(check.cause or "", f"{side} {check.cause}")
