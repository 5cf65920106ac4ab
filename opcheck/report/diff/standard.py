"""Whether each operator and dtype of a report meets a level of Ascend's standard, against a benchmark."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from opcheck.core.ascend.limits import GRADES, Grade
from opcheck.errors import ExitCode, FileError, UsageError
from opcheck.report import text
from opcheck.report.diff.compare import Source, backends_of, indexed, paired_checks, why_incomparable
from opcheck.report.diff.model import Side
from opcheck.report.diff.ratios import Pair, Sample
from opcheck.report.findings import case_words, symptom
from opcheck.report.model import FINDINGS, BackendInfo, Check, Result

Key = tuple[str, str, str]
#: What the figures speak for. Any other cause is a fault at every level.
_OF_VALUES = (None, "value", "non-finite", "zero-sign", "bias")
_FORMAT = re.compile(r"format\d+")
_COMPARED = ("pass", "imprecise", "mismatch")


@dataclass(frozen=True)
class Shortfall:
    case: str
    check: str
    #: ratio, unequal, non-finite, missing, no-benchmark, or the check's cause or status.
    kind: str
    reason: str


@dataclass
class Standing:
    """One operator in one dtype."""

    op: str
    dtype: str
    #: The cases in which values were compared.
    cases: int = 0
    #: The largest ratio of each figure, among the checks that are not put down to chance.
    ratios: dict[str, float] = field(default_factory=dict)
    shortfalls: list[Shortfall] = field(default_factory=list)
    #: Checks over a limit that are put down to chance.
    chance: list[Shortfall] = field(default_factory=list)
    #: Checks that opcheck skipped or neither side supports, and cases that one side is never given.
    left_out: int = 0
    #: Checks whose NaN, infinities or unequal elements the bound accepts, and the benchmark has too.
    excused: int = 0
    #: Checks that were judged, those without values included.
    judged: int = 0

    @property
    def verdict(self) -> Literal["meets", "fails", "not judged"]:
        # A dtype may have nothing but invalid calls. Their refusals cannot stand in for what was left out.
        has_grounds = self.cases or (self.judged and not self.left_out)
        return "fails" if self.shortfalls else "meets" if has_grounds else "not judged"


@dataclass(frozen=True)
class Grading:
    level: str
    benchmark: Side
    new: Side
    standings: list[Standing]
    notes: list[str]

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.CLEAN if all(s.verdict == "meets" for s in self.standings) else ExitCode.FINDINGS


def grade(benchmark: Source, new: Source, level: str, every_case: bool = False) -> Grading:
    """With `every_case`, nothing is put down to chance."""
    benchmark, new = _of_one_backend(benchmark, "--old-backend"), _of_one_backend(new, "--new-backend")
    theirs, ours = indexed(benchmark), indexed(new)
    digests = [(theirs[key].digest, ours[key].digest) for key in ours if key in theirs]
    other_inputs = sum(bool(a and b and a != b) for a, b in digests)
    if problems := why_incomparable(benchmark, new, len(digests), other_inputs):
        raise UsageError(" ".join(problems))
    groups: dict[tuple[str, str], list[tuple[Result | None, Result | None]]] = defaultdict(list)
    apart = _never_given(theirs, ours, new) | {
        key
        for key in _never_given(ours, theirs, benchmark)
        if ours[key].status not in (*FINDINGS, "fallback")
    }
    left_out = Counter[tuple[str, str]]()
    for key, result in (theirs | ours).items():
        groups[result.op, result.dtype] += [] if key in apart else [(theirs.get(key), ours.get(key))]
        left_out[result.op, result.dtype] += key in apart
    by_bound = new.report.run.tolerance == "opcheck"
    order = {dtype: place for place, dtype in enumerate(text.in_dtype_order(d for _, d in groups))}
    standings = [
        _standing(Standing(*key, left_out=left_out[key]), groups[key], GRADES[level], by_bound, every_case)
        for key in sorted(groups, key=lambda key: (key[0], order[key[1]]))
    ]
    first, second = (
        Side(source.path, source.report.run, source.report.environment, len(results), source.backend)
        for source, results in ((benchmark, theirs), (new, ours))
    )
    return Grading(level, first, second, standings, _notes(standings, level))


def _of_one_backend(source: Source, flag: str) -> Source:
    names = [source.backend] if source.backend else backends_of(source)
    if len(names) > 1:
        raise FileError(source.path, None, f"it has results of {text.listed(names)}; choose one with {flag}")
    source = replace(source, backend=names[0] if names else None)
    for result in indexed(source).values():
        if any(c.max_abs is not None and c.metrics is None and c.total != 0 for c in result.checks):
            writer = "a sweep" if source.report.run.command == "sweep" else "an earlier opcheck"
            cause = f"it has no MARE, MERE and RMSE for {text.plain(result.case)}, as {writer} wrote it"
            raise FileError(source.path, None, f"{cause}; make the report with `opcheck run`")
    return source


def _never_given(own: Mapping[Key, Result], others: Mapping[Key, Result], other: Source) -> set[Key]:
    """The cases of one side that no run would give to the other side's backend."""
    infos = other.report.environment.backends
    info = next((info for info in infos if info.name == other.backend), BackendInfo(""))

    def sketch(result: Result) -> tuple[str, ...]:
        return result.op, *(word for word in case_words(result.case) if not _FORMAT.fullmatch(word))

    def has_format(result: Result) -> bool:
        return any(map(_FORMAT.fullmatch, case_words(result.case)))

    # A case in an NPU format runs elsewhere without it, under another id and so on other inputs.
    twins = {sketch(result) for result in others.values() if has_format(result)}
    return {
        key
        for key, result in own.items()
        if key not in others
        and (
            (not info.formats if has_format(result) else sketch(result) in twins)
            or (info.operators is not None and not {"out", "invalid"}.isdisjoint(case_words(result.case)))
        )
    }


def _standing(
    standing: Standing,
    results: list[tuple[Result | None, Result | None]],
    level: Grade,
    by_bound: bool,
    every_case: bool,
) -> Standing:
    floating: dict[str, list[Pair]] = defaultdict(list)
    for old, new in results:
        if old is None or new is None:
            case = (old or new).case  # type: ignore[union-attr]
            kind, side = ("missing", "new report") if old else ("no-benchmark", "benchmark")
            standing.shortfalls.append(Shortfall(case, "", kind, f"the {side} lacks this case"))
            continue
        has_values = False
        for before, after in paired_checks(old, new):
            if after is None and before is not None and before.name == "inputs":
                continue  # Only a backend that can write to its inputs has them checked.
            if _is_left_out(before, after):
                standing.left_out += 1
            elif fault := _fault(before, after, new, by_bound):
                name = (after or before or new.checks[0]).name
                standing.shortfalls.append(Shortfall(new.case, name, *fault))
            elif after is not None:
                standing.judged += 1
                standing.excused += bool(after.metrics and after.metrics.unmatched)
                if before is not None and after.metrics and after.metrics.mare is not None:
                    floating[after.name].append(Pair(new.case, before, after))
            has_values |= bool(after and after.metrics and after.total)
        standing.cases += has_values
    for pairs in floating.values():
        _hold_to_level(standing, pairs, level, every_case)
    return standing


def _is_left_out(before: Check | None, after: Check | None) -> bool:
    """To skip is opcheck's decision, as for `out=` on a graph, and says nothing of the backend."""
    if after is not None and after.status != "unsupported":
        return after.status == "skipped"
    return before is None or before.status in ("skipped", "unsupported")


def _fault(before: Check | None, after: Check | None, new: Result, by_bound: bool) -> tuple[str, str] | None:
    """The kind and the reason of what keeps a check from any level, whatever its ratios are."""
    if after is None:
        return "missing", "the new report lacks this check"
    metrics, theirs = after.metrics, before.metrics if before else None
    if after.status not in _COMPARED:
        return after.status, f"{after.status}: {symptom(after, new)}"
    if after.cause not in _OF_VALUES or (metrics is None and after.status != "pass"):
        return after.cause or after.status, f"{after.cause or after.status}: {symptom(after, new)}"
    if metrics is None:
        return ("missing", "no values were compared") if after.total else None
    if metrics.unmatched:
        accepted = after.status == "pass" or (metrics.mare is not None and after.cause in ("value", "bias"))
        if not (by_bound and accepted and theirs and metrics.unmatched <= theirs.unmatched):
            count = text.counted(metrics.unmatched, "element")
            if metrics.mare is None:
                return "unequal", f"it must be exact, and differs in {count}"
            return "non-finite", f"NaN or infinity on one side only, in {count}"
    if metrics.mare is not None and (theirs is None or theirs.mare is None):
        return "no-benchmark", f"the benchmark has no figures: {before.status if before else 'no such check'}"
    return None


def _hold_to_level(standing: Standing, pairs: list[Pair], level: Grade, every_case: bool) -> None:
    sample = Sample(pairs, level)
    for pair in sorted(pairs, key=lambda pair: -(pair.new.total or 0)):
        if over := pair.over(level):
            reason = "; ".join(
                "{} {:.4g} against {:.4g}".format(figure_name(name), *pair.figures(name)[::-1])
                for name in over
            )
            shortfall = Shortfall(pair.case, pair.new.name, "ratio", reason)
            if not every_case and sample.puts_down_to_chance(pair):
                standing.chance.append(shortfall)
                continue
            standing.shortfalls.append(shortfall)
        for name in level.limits:
            standing.ratios[name] = max(standing.ratios.get(name, 0.0), pair.ratio(name))


def figure_name(name: str) -> str:
    return "small-value errors" if name == "small" else name.upper()


def _notes(standings: list[Standing], name: str) -> list[str]:
    level, notes, cases = GRADES[name], [], Counter[str]()
    for standing in standings:
        cases[standing.op] += standing.cases
    thin = {standing.op for standing in standings if standing.cases < level.cases_per_dtype}
    if short := [f"{op} ({count:,})" for op, count in cases.items() if count < level.cases or op in thin]:
        notes.append(
            f"Fewer cases than {name} asks for, which is {level.cases:,} of an operator and "
            f"{level.cases_per_dtype} of each dtype: {text.listed(short)}."
        )
    for count, sentence in (
        (sum(len(s.chance) for s in standings), "over a limit, but put down to chance (see --every-case)"),
        (sum(s.excused for s in standings), "with a departure that the bound and the benchmark share"),
        (
            sum(s.left_out for s in standings),
            "left out: skipped, unsupported on both sides, or never given to one",
        ),
    ):
        notes += [f"{text.counted(count, 'check')} {sentence}."] if count else []
    return notes
