"""The grouping that makes one defect one entry, and the order in which a maintainer would take them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from opcheck.report import text
from opcheck.report.findings.checks import RANK, problems, region_rank
from opcheck.report.findings.ids import has_empty_input, whole_words
from opcheck.report.findings.places import module_name, time_of
from opcheck.report.findings.rerun import rerun_command
from opcheck.report.findings.size import cause_of, error_of, share_of, wrongness
from opcheck.report.findings.words import facts, symptom
from opcheck.report.model import (
    FINDINGS,
    REGIONS,
    SECOND_ORDER,
    Check,
    Environment,
    Region,
    Result,
    Run,
    Status,
)

#: One wrong kernel shows as several of these, depending on the input that it meets.
_WRONG_NUMBERS = frozenset({None, "value", "non-finite", "zero-sign", "bias", "position"})
_MOST_SYMPTOMS = 6


@dataclass
class Symptom:
    """One way in which a bug shows, with its plainest example."""

    label: str
    example: Result
    check: Check
    count: int = 0


@dataclass
class _Reach:
    """How wrong and how widespread some cases are."""

    #: By wrongness. A case counts by the fourth root of its failing share: 1 element in 10,000 is a tenth.
    weights: dict[float, float] = field(default_factory=lambda: defaultdict(float))
    elements: int = 0
    #: The largest relative error and failing share, where elements were compared.
    error: float = 0.0
    share: float = 0.0

    def add(self, check: Check, case: str) -> None:
        self.weights[wrongness(check, case)] += share_of(check) ** 0.25
        if check.failed:
            self.elements += check.failed
            self.error, self.share = max(self.error, error_of(check)), max(self.share, share_of(check))

    def words(self) -> str:
        off = "no digit right" if self.error >= 1 else f"off by up to {text.percent(self.error)}"
        where = f"at up to {text.percent(self.share)} of a case's elements"
        return f"{off if self.error else 'the sign of zero'}, {where}"


@dataclass
class Group:
    """The findings that one bug most likely explains. Its size does not grow with theirs."""

    backend: str
    op: str
    #: "output values", "gradient shape", "hangs" and so on.
    kind: str
    known: str | None
    dtypes: Counter[str] = field(default_factory=Counter)
    #: Its cases by the most serious region of each. None stands for that of an older report.
    regions: Counter[Region | None] = field(default_factory=Counter)
    symptoms: dict[str, Symptom] = field(default_factory=dict)
    #: The words that every one of its case ids has. A layout or an argument there points at the bug.
    shared_words: set[str] = field(default_factory=set)
    #: For a watched program, the modules that it shows in.
    modules: dict[str, None] = field(default_factory=dict)
    #: The size of its cases of each gravity. The gravest decide its place.
    _reach: dict[tuple[bool, int], _Reach] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return self.dtypes.total()

    @property
    def ranked(self) -> list[Symptom]:
        return sorted(self.symptoms.values(), key=lambda s: example_order(s.example))

    @property
    def region(self) -> Region | None:
        return self.ranked[0].check.region

    @property
    def example(self) -> Result:
        return self.ranked[0].example

    @property
    def status(self) -> Status:
        return self.ranked[0].check.status

    def add(self, result: Result, check: Check) -> None:
        # Most of an operator's cases share a shape, so a shape says little.
        words = {word for word in whole_words(result) if word[0].isalpha()} - {result.dtype}
        self.shared_words = self.shared_words & words if self.dtypes else words
        self.dtypes[result.dtype] += 1
        if result.place:
            self.modules[module_name(result.place.model, result.module)] = None
        self.regions[check.region] += 1
        self._reach.setdefault(_gravity(check), _Reach()).add(check, result.case)
        label = cause_of(check) or check.status
        # Messages that differ only in their numbers come from one place in a backend.
        key = re.sub(r"\d+", "", check.reason or result.reason or "") if check.status == "error" else label
        if key not in self.symptoms and len(self.symptoms) >= _MOST_SYMPTOMS:
            key = label
        seen = self.symptoms.setdefault(key, Symptom(label, result, check))
        seen.count += 1
        if example_order(result) < example_order(seen.example):
            seen.example, seen.check = result, check

    def facts(self, run: Run, environment: Environment) -> list[tuple[str, str]]:
        (first, *others), reach = self.ranked, self._reach[min(self._reach)]
        spread = ", ".join(text.in_dtype_order(self.dtypes))
        if len(self.regions) > 1:
            spread += ": " + ", ".join(
                f"{self.regions[name]:,} {name}" for name in REGIONS if self.regions[name]
            )
        also = [
            f"{other.label} in {text.counted(other.count, 'case')}: {symptom(other.check, other.example)}"
            for other in others
        ]
        shared = ", ".join(sorted(self.shared_words)) if self.count > 1 else ""
        return [
            ("cases", text.plain(f"{self.count:,}, in {spread}")),
            *([("all have", text.plain(shared))] if shared else []),
            *([("extent", reach.words())] if reach.elements and self.count > 1 else []),
            *facts(first.example),
            *(("also", text.plain(line)) for line in also),
            ("rerun", rerun_command(first.example, run, environment)),
        ]

    @property
    def order(self) -> tuple[float, ...]:
        """By region, then by how wrong, then by how widespread."""
        reach, is_mild = self._reach[min(self._reach)], self.status == "imprecise"
        wrong, weight = max(reach.weights.items())
        return region_rank(self.region), is_mild, -wrong, -round(weight, 6), -reach.elements

    @property
    def title(self) -> str:
        return text.plain(f"{self.op} on {self.backend}: {self.kind}")


def example_order(result: Result) -> tuple[object, ...]:
    """Sorts findings of one group so that the best example comes first, whatever order they came in."""
    check = problems(result)[0]
    is_untraced = result.history is not None and result.history.search != "found"
    size = sum(scale.elements for scale in result.scale.values()), check.total or 0
    return (
        # Of a program's calls the earliest, which the others may follow from.
        (check.status == "imprecise", *time_of(result)) if result.place else _gravity(check),
        is_untraced,
        has_empty_input(result.case),
        RANK[check.status],
        not result.source,
        size,
        -error_of(check),
        result.case,
    )


def _gravity(check: Check) -> tuple[bool, int]:
    """What fails a run comes before what is only imprecise, so that a group stands where its gate does."""
    return check.status == "imprecise", region_rank(check.region)


class Groups:
    """Groups findings by backend, operator and kind of fault, across dtypes, shapes and layouts."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, str, str, str | None], Group] = {}

    def add(self, result: Result) -> None:
        if result.status in FINDINGS:
            # Outputs come before gradients: a wrong forward pass explains a wrong backward pass.
            check = problems(result)[0]
            key = defect_of(result)
            if key not in self._groups:
                self._groups[key] = Group(*key)
            self._groups[key].add(result, check)

    def of(self, result: Result) -> Group | None:
        """The group that an added result went into."""
        if result.status not in FINDINGS:
            return None
        return self._groups[defect_of(result)]

    def worst_first(self) -> list[Group]:
        return sorted(
            self._groups.values(),
            key=lambda g: (g.known is not None, g.order, g.title, g.known or ""),
        )

    def earliest_first(self) -> list[Group]:
        """The new findings of a watched program. Those that are only imprecise come last."""
        new = (group for group in self._groups.values() if group.known is None)
        return sorted(new, key=lambda group: (group.status == "imprecise", time_of(group.example)))

    def by_region(self) -> list[tuple[Region | None, int, int]]:
        """For each region that has new findings: the groups whose most serious it is, and their cases."""
        new = [group for group in self._groups.values() if group.known is None]
        return [
            (region, len(found), sum(group.count for group in found))
            for region in (None, *REGIONS)
            if (found := [group for group in new if group.region == region])
        ]


def defect_of(result: Result) -> tuple[str, str, str, str | None]:
    """Equal for the findings of one group: their backend, operator, kind and known issue."""
    return result.backend, result.op, _kind(problems(result)[0]) + _condition(result), result.known


def _condition(result: Result) -> str:
    history = result.history
    is_needed = history is not None and not history.crash and history.search in ("found", "not-searched")
    return ", after an earlier call" if is_needed else ""


def _kind(check: Check) -> str:
    backward = check.name.startswith("grad")
    if verb := {"crash": "kills its process", "timeout": "hangs", "error": "raises"}.get(check.status):
        return f"{verb} in the backward pass" if backward else verb
    if check.cause in _WRONG_NUMBERS:
        if check.name.startswith(SECOND_ORDER):
            return "second-order gradient values"
        return "gradient values" if backward else f"{check.name.partition('[')[0]} values"
    if check.detail and check.detail.kind in ("output", "cotangent"):
        return f"its {check.detail.kind} overwritten in the backward pass"
    phrases = {
        "overwritten": "an input overwritten",
        "aliasing": "a copy where torch shares memory",
        "view": "an output that shares an input's memory",
        "reused": "a result that a later call overwrites",
        "accepted": "an invalid call accepted",
    }
    side = "gradient" if backward else "output"
    return phrases.get(check.cause or "", f"{side} {check.cause}")
