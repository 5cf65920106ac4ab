"""Counts and grouped findings of a run. Memory grows with operators, not with results."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from opcheck.report import text
from opcheck.report.elements import Elements
from opcheck.report.findings import RANK, Groups, problems, region_of, region_rank
from opcheck.report.gate import fails_run
from opcheck.report.model import FINDINGS, NOT_RUN, RAN, Check, Environment, Report, Result, Run, Status

_MOST_REASONS = 200
_MOST_SWEEPS = 2000


@dataclass
class Tally:
    """Results by status. Findings that are known issues are counted apart."""

    counts: Counter[Status] = field(default_factory=Counter)
    known: int = 0
    #: Passing results with a check that did not run, such as a gradient that the backend lacks.
    partial: int = 0
    elements: Elements = field(default_factory=Elements)

    @property
    def total(self) -> int:
        return self.counts.total() + self.known

    @property
    def state(self) -> str:
        """What a reader should see first: a status, "known", or "partial" for a pass with gaps."""
        for status in FINDINGS:
            if self.counts[status]:
                return status
        if self.known:
            return "known"
        if self.counts["fallback"]:
            return "fallback"
        if self.counts["pass"]:
            return "partial" if self.partial or self.counts["unsupported"] else "pass"
        return "unsupported" if self.counts["unsupported"] else "skipped"

    def add(self, result: Result, partial: bool) -> None:
        self.elements.add(result.checks)
        if result.known is not None and result.status in FINDINGS:
            self.known += 1
        else:
            self.counts[result.status] += 1
            self.partial += partial

    def parts(self) -> list[tuple[str, int]]:
        """Each status that occurs with its count, passes first."""
        named: list[tuple[str, int]] = [(status, self.counts[status]) for status in ("pass", *FINDINGS)]
        named += [("known", self.known), *((status, self.counts[status]) for status in NOT_RUN)]
        return [(name, count) for name, count in named if count]


class Summary:
    def __init__(self, run: Run, environment: Environment) -> None:
        self.run, self.environment = run, environment
        #: By (operator, backend, dtype).
        self.cells: dict[tuple[str, str, str], Tally] = defaultdict(Tally)
        self.by_backend: dict[str, Tally] = defaultdict(Tally)
        self.groups = Groups()
        #: Results that were not tested, or not wholly, by (backend, status, reason).
        self.gaps: Counter[tuple[str, Status, str]] = Counter()
        self.sweeps: list[tuple[Result, Check]] = []
        #: Each operator that was checked under a contract, with that contract.
        self.contracts: dict[tuple[str, str], None] = {}
        self.total = 0
        #: Results in which the backend was put to the test.
        self.compared = 0
        #: Results that fail the run.
        self.failing = 0
        #: Those that would but for `--fail-on`, and those that are past the size of their known issue.
        self.outside_gate = self.outgrown = 0
        #: Each check that was asked for and has run on no case, with the reason where a result gives one.
        asked = {"determinism": run.deterministic, "batch-invariance": run.batch_invariant}
        self._untried = {name: "" for name, is_asked in asked.items() if is_asked}
        #: Findings that were counted and not listed.
        self.repeats = 0
        # Whether a finding is known cannot be told without it, so those are only mentioned in `caveats`.
        for each in run.left_out():
            if each.status in FINDINGS:
                self.repeats += each.count
            else:
                self.total += each.count
                self.compared += each.count * (each.status in RAN)
                for tally in self.cells[each.op, each.backend, each.dtype], self.by_backend[each.backend]:
                    tally.counts[each.status] += each.count
        for gap in run.watch.unjudged if run.watch else ():
            self.gaps[gap.backend, gap.status, f"{gap.op}: {gap.reason}"] += gap.count

    @classmethod
    def of(cls, report: Report) -> Summary:
        summary = cls(report.run, report.environment)
        for result in report.results:
            summary.add(result)
        return summary

    @property
    def failed(self) -> bool:
        return self.failing > 0

    @property
    def is_whole(self) -> bool:
        """Whether the run did all that it set out to."""
        return self.run.finished and not (self.run.watch and self.run.watch.troubles)

    @property
    def backends(self) -> list[str]:
        """In the order in which they were asked for, whichever answered first."""
        asked = [info.name for info in self.environment.backends if info.name in self.by_backend]
        return list(dict.fromkeys([*asked, *sorted(self.by_backend)]))

    def add(self, result: Result) -> None:
        self.total += 1
        self.compared += result.status in RAN
        if result.contract:
            self.contracts[result.op, result.contract] = None
        gap = None
        for check in result.checks:
            if check.name in self._untried:
                self._untried[check.name] = check.reason or ""
                if check.status != "skipped":
                    del self._untried[check.name]
            if check.sweep and len(self.sweeps) < _MOST_SWEEPS:
                self.sweeps.append((result, check))
            if check.status in NOT_RUN and (gap is None or RANK[check.status] < RANK[gap.status]):
                gap = check
        partial = gap is not None and has_gap(result)
        self.cells[result.op, result.backend, result.dtype].add(result, partial)
        self.by_backend[result.backend].add(result, partial)
        if result.status == "pass" and gap is None:
            return
        self.groups.add(result)
        fails = fails_run(result, self.run.strict, self.run.fail_on)
        self.failing += fails
        self.outside_gate += not fails and fails_run(result, self.run.strict)
        self.outgrown += result.outgrew is not None
        if self.run.watch:
            return  # It counts its gaps itself.
        if result.status in NOT_RUN:
            self._add_gap(result.backend, result.status, result.reason or (gap and gap.reason) or "")
        elif gap:
            self._add_gap(result.backend, gap.status, f"{gap.name.partition('[')[0]}: {gap.reason or ''}")

    def _add_gap(self, backend: str, status: Status, reason: str) -> None:
        key = (backend, status, text.clipped(reason, 200))
        if key not in self.gaps and len(self.gaps) >= _MOST_REASONS:
            key = (backend, status, "other reasons")
        self.gaps[key] += 1

    def waivers(self) -> list[tuple[str, str, Elements]]:
        """Each operator and backend that has open or excused elements, the largest share first."""
        sums: dict[tuple[str, str], Elements] = defaultdict(Elements)
        for (op, backend, _), tally in self.cells.items():
            sums[op, backend].join(tally.elements)
        found = [(op, backend, elements) for (op, backend), elements in sums.items() if elements.waived]
        return sorted(found, key=lambda entry: (-entry[2].share, entry[:2]))

    def verdict(self) -> str:
        """The run's outcome in a sentence or two."""
        operators = text.counted(len({op for op, _, _ in self.cells}), "operator")
        if not self.compared:
            return f"Nothing was compared ({text.counted(self.total, 'result')})."
        groups = self.groups.worst_first()
        new = [group for group in groups if group.known is None]
        scope = f"Compared {text.counted(self.compared, 'result')} of {operators}"
        if self.run.watch:
            judged, total = self.compared + self.repeats, self.total + self.repeats
            calls = f"{text.counted(total, 'call')} ({text.share(judged / total)})"
            scope = f"Judged {judged:,} of {calls} of {operators}"
        if new and self.run.watch:
            outcome = text.counted(len(new), "defect")
        elif new:
            cases = text.counted(sum(group.count for group in new), "case")
            outcome = f"{text.counted(len(new), 'distinct finding')} in {cases}"
        else:
            outcome = "no new findings" if groups else "no findings"
        if known := sum(tally.known for tally in self.by_backend.values()):
            outcome += f", besides {text.counted(known, 'known case')}"
        if self.outgrown:
            outcome += f". {text.counted(self.outgrown, 'case')} outgrew a known issue"
        if self.outside_gate:
            gate = f"--fail-on {','.join(self.run.fail_on)}"
            outcome += (
                f". {gate} fails {text.counted(self.failing, 'case')} and lets {self.outside_gate:,} pass"
            )
        elif new and not self.failed:
            outcome += ". Nothing is worse than imprecise, which fails only with --strict"
        elif self.failed and not new:
            outcome += f". --strict fails {text.counted(self.failing, 'result')} that a backend did not run"
        return f"{scope}: {outcome}."

    def regions(self) -> str:
        """The new findings by region, in a sentence. Empty if there are none, or they have no regions."""
        parts = [
            f"{region} {findings:,} ({text.counted(cases, 'case')})"
            for region, findings, cases in self.groups.by_region()
            if region
        ]
        return f"Findings by region: {', '.join(parts)}." if parts else ""

    def untried(self) -> list[str]:
        """A request that could be tried on no case must not pass in silence."""
        return [
            text.plain(f"{name} could not be checked{f': {reason}' if reason else ''}.")
            for name, reason in ({} if self.failed else self._untried).items()
        ]

    def caveats(self) -> list[str]:
        """Why the counts may not be the whole story."""
        notes = self.untried()
        if watch := self.run.watch:
            notes += [] if self.run.finished else ["The watch is unfinished: these are its findings so far."]
            notes += (
                [text.plain(f"Only the calls in {text.shell_words(watch.choice)} were watched.")]
                if watch.choice
                else []
            )
            notes += map(text.plain, [*filter(None, [_ending(watch.exit_status or 0)]), *watch.troubles])
        elif not self.run.finished:
            planned = f" of {self.run.planned:,}" if self.run.planned else ""
            notes.append(f"The run is unfinished: it has {self.total:,}{planned} results.")
        if search := self.run.search:
            repeats = self.repeats
            notes.append(
                f"This search, with seed {self.run.seed}, drew {text.counted(search.judged, 'case')}, "
                f"of which torch refused {search.refused:,}. The report lists a few of each sort"
                + (f", and leaves {text.counted(repeats, 'repeat')} of findings out." if repeats else ".")
            )
        notes += [
            text.plain(f"{op} was checked only within its contract: {words}.") for op, words in self.contracts
        ]
        if self.run.shard:
            notes.append("This is shard {} of {}.".format(*self.run.shard))
        return notes


def _ending(status: int) -> str:
    """How a watched program failed. Empty if it did not."""
    if status < 0:
        return f"The program was killed by signal {-status}. The calls that it made until then were judged."
    return f"The program exited with status {status}." if status else ""


def in_order(results: Sequence[Result]) -> list[Result]:
    """By region, then as the groups are listed. What has no region follows in the order of the run."""
    groups = Groups()
    for result in results:
        groups.add(result)
    orders = {id(group): group.order for group in groups.worst_first()}
    found = [result for result in results if region_of(result)]
    # A group holds cases of several regions.
    found.sort(key=lambda r: (r.known is not None, region_rank(region_of(r)), orders[id(groups.of(r))]))
    return found + [result for result in results if not region_of(result)]


def has_gap(result: Result) -> bool:
    """Whether a result passes though the backend did not run one of its checks."""
    return result.status == "pass" and bool(problems(result))
