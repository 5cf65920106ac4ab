"""Drafts a known-issues file that excuses a report's findings and no case that passes in it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import yaml

from opcheck.report import text
from opcheck.report.findings import RANK, case_words, problems, symptom
from opcheck.report.gate import fails_run
from opcheck.report.known.sizing import Found, alike_in_size, size_of
from opcheck.report.model import RAN, Report, Result, Status
from opcheck.report.selector import escape
from opcheck.userfiles import plain_scalar

_WIDTH = 110


@dataclass
class Draft:
    text: str
    entries: int
    #: Results that the entries excuse, and those left out because they are known already.
    covered: int
    already_known: int


@dataclass
class _Bug:
    """Checks of one operator and backend that fail with one status."""

    found: list[Found] = field(default_factory=list)

    def split(self, broad: bool) -> list[_Bug]:
        """So that a large failure does not lend its caps to a small one."""
        units: dict[tuple[str, str], list[Found]] = defaultdict(list)
        for result, check in sorted(self.found, key=lambda pair: (pair[0].dtype, pair[0].case)):
            side = check.name.partition("[")[0] if check.region else ""
            units[result.dtype if broad else result.case, side].append((result, check))
        return [_Bug(found) for found in alike_in_size(units.values())]

    def selectors(self, neighbours: Sequence[Result], broad: bool) -> dict[str, list[str]]:
        failing = {result.case for result, _ in self.found}
        dtypes = text.in_dtype_order(result.dtype for result, _ in self.found)
        keys = {}
        if any(result.dtype not in dtypes for result in neighbours):
            keys["dtype"] = dtypes
        others = [
            r.case for r in neighbours if r.dtype in dtypes and r.case not in failing and r.status in RAN
        ]
        if others and not broad:
            keys["case"] = _patterns(failing, others)
        return keys

    def expectations(self) -> dict[str, list[str]]:
        checks = [check for _, check in self.found]
        keys = {"status": [str(checks[0].status)]}
        keys["check"] = sorted({escape(check.name.partition("[")[0]) for check in checks}, reverse=True)
        if all(check.cause for check in checks):
            keys["cause"] = sorted({escape(check.cause or "") for check in checks})
        return keys

    def reason(self) -> str:
        result, check = min(self.found, key=lambda pair: pair[0].case)
        return text.plain(f"Not yet triaged: {text.clipped(symptom(check, result), 120)}")


def draft(report: Report, strict: bool, broad: bool) -> Draft:
    neighbours: dict[tuple[str, str], list[Result]] = defaultdict(list)
    bugs: dict[tuple[str, str, Status], _Bug] = defaultdict(_Bug)
    # A search's cases are chance, and the next one draws others.
    covered, broad = 0, broad or report.run.search is not None
    for result in report.results:
        neighbours[result.backend, result.op].append(result)
        if fails_run(result, strict, report.run.fail_on):
            covered += 1
            for check in problems(result):
                bugs[result.backend, result.op, check.status].found.append((result, check))

    # Operators that fail alike throughout, as with one missing library, share an entry.
    entries: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (backend, op, _), whole in sorted(bugs.items(), key=lambda item: (*item[0][:2], RANK[item[0][2]])):
        for bug in whole.split(broad):
            keys = {"backend": [escape(backend)], **bug.selectors(neighbours[backend, op], broad)}
            lines = [_line(key, values) for key, values in (keys | bug.expectations()).items()]
            lines += [f"  {key}: {value}" for key, value in size_of(bug.found).fields().items()]
            entries[backend, "\n".join([*lines, _line("reason", [bug.reason()])])].append(escape(op))
    blocks = ["- " + _line("op", ops).lstrip() + f"\n{body}\n" for (_, body), ops in entries.items()]
    known = sum(result.known is not None for result in report.results)
    return Draft("\n".join([_heading(report), *blocks]), len(blocks), covered, known)


def _heading(report: Report) -> str:
    versions = dict(report.environment.versions)
    for info in report.environment.backends:
        versions |= info.versions
    lines = [
        f"Drafted by `opcheck known` from a run at level {report.run.level}, seed {report.run.seed}.",
        ", ".join(f"{name} {version}" for name, version in versions.items()),
        "Give each entry its real reason, and a `ticket` and `versions` where it has them.",
    ]
    return "".join(f"# {text.plain(line)}\n" for line in lines if line)


def _patterns(failing: set[str], others: Sequence[str]) -> list[str]:
    """Globs that select every failing id and none of the others: shared words first, then whole ids."""
    spared = "\n".join(others)
    words = {word for case in failing for word in case_words(case) if word not in spared}
    reach = {word: {case for case in failing if word in case} for word in sorted(words)}
    patterns, left = [], set(failing)
    while reach := {word: cases & left for word, cases in reach.items() if len(cases & left) > 1}:
        # A word without digits names a layout or a kind of value, and so says more than a shape does.
        best = max(reach, key=lambda word: (len(reach[word]), not re.search(r"\d", word), len(word)))
        patterns.append(f"*{escape(best)}*")
        left -= reach[best]
    return patterns + [escape(case) for case in sorted(left)]


def _line(key: str, values: Sequence[str]) -> str:
    spelt = [_scalar(value) for value in values]
    if len(spelt) == 1:
        return f"  {key}: {spelt[0]}"
    inline = f"  {key}: [{', '.join(spelt)}]"
    return inline if len(inline) <= _WIDTH else "\n    - ".join([f"  {key}:", *spelt])


def _scalar(value: str) -> str:
    if re.fullmatch(r"[A-Za-z][\w./=+-]*", value) and isinstance(plain_scalar(value), str):
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=2**30).strip()
