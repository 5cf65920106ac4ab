"""Reports and diffs as JUnit XML for Jenkins and GitLab: a test fails exactly where the command does."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import partial

from opcheck.report import text
from opcheck.report.diff import outline
from opcheck.report.diff.model import Change, Diff
from opcheck.report.diff.settings import flattened
from opcheck.report.diff.standard import Grading
from opcheck.report.elements import Elements
from opcheck.report.findings import describe, known_note, problems, region_of, symptom, waived_facts
from opcheck.report.formats import standard
from opcheck.report.formats.junit_xml import Outcome, Row, document
from opcheck.report.gate import fails_run
from opcheck.report.model import NOT_RUN, RAN, Report, Result
from opcheck.report.summary import in_order


def to_junit(report: Report) -> str:
    rows = []
    # Without this, a run that was cut short or tested nothing would show as all green.
    if not report.run.finished:
        rows.append(Row("opcheck", "opcheck.run", "finished", "error", "run", "the run is unfinished"))
    if not any(result.status in RAN for result in report.results):
        rows.append(Row("opcheck", "opcheck.run", "compared", "error", "run", "no case was compared"))
    elements: dict[str, Elements] = defaultdict(Elements)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in in_order(report.results):
        elements[result.backend].add(result.checks)
        rows.append(row := _of_result(result, report))
        counts[result.backend].update(["results", f"results.{row.kind}"])
        if result.known is None and (region := region_of(result)):
            counts[result.backend][f"region.{region}"] += 1
    properties = {
        suite: flattened(report.environment, suite) | _spelt(counts[suite], elements[suite])
        for suite in {row.suite for row in rows}
    }
    return document("opcheck", rows, properties, report.run.seconds)


def _of_result(result: Result, report: Report) -> Row:
    # GitLab shows one of the tests that share a class and a name, so the class holds the backend.
    row = partial(Row, result.backend, f"{result.backend}.{result.op}", result.case)
    found, run = problems(result), report.run
    details = partial(describe, result, run, report.environment)
    if fails_run(result, run.strict, run.fail_on):
        first = found[0]
        outcome: Outcome = "error" if first.status in ("crash", "timeout", "error") else "failure"
        region = f"[{first.region}] " if first.region else ""
        return row(
            outcome, first.status, f"{region}{first.name}: {first.status}: {symptom(first, result)}", details
        )
    if result.known is not None and result.status != "pass":
        return row("skipped", "known", f"known {result.status}: {known_note(result)}")
    if result.status in NOT_RUN:
        reason = result.reason or next((check.reason for check in result.checks if check.reason), "")
        return row("skipped", result.status, f"{result.status}: {reason}".rstrip(": "))
    if fails_run(result, run.strict):
        message = f"{result.status} in {found[0].region}, outside --fail-on: {symptom(found[0], result)}"
        return row("skipped", "outside-fail-on", message)
    if found:
        return row("pass", result.status, details=details)
    waived = "\n".join(text.plain(line) for _, line in waived_facts(result))
    return row("pass", result.status, details=(lambda: waived) if waived else None)


def _spelt(counts: Counter[str], elements: Elements) -> dict[str, str]:
    found = dict(counts)
    if elements.waived:
        found |= {"elements": elements.total, "elements.open": elements.open}
        found |= {"elements.excused": elements.excused}
        found |= {f"elements.rule.{name}": count for name, count in elements.rules()}
    return {name: str(count) for name, count in found.items()}


def diff_to_junit(diff: Diff) -> str:
    """A suite for each category, with a test for each case in it, and one test for all that is unchanged."""
    whole = partial(Row, "opcheck diff", "opcheck.diff")
    unchanged = f"No change in {text.counted(diff.unchanged, 'result')}"
    rows = [whole("unchanged", "pass", "unchanged", unchanged)]
    outcome: Outcome = "error" if "incomparable" in diff.failing else "skipped"
    rows += [whole("comparable", outcome, "incomparable", " ".join(diff.problems))] if diff.problems else []
    if diff.flags_loosened:
        flags = "; ".join("{}: {} -> {}".format(*outline.setting_row(flag)) for flag in diff.tolerances)
        rows.append(
            whole("tolerances", "failure" if "loosened" in diff.failing else "pass", "loosened", flags)
        )
    failing = diff.failing
    for category, changes in diff.changes.items():
        rows += [
            _of_change(each, diff, category in failing) for each in sorted(changes, key=outline.severity)
        ]
    about = {"old": outline.side_line(diff.old), "new": outline.side_line(diff.new)}
    about |= {f"count.{name}": str(len(changes)) for name, changes in diff.changes.items() if changes}
    about |= {"count.unchanged": str(diff.unchanged)}
    about |= {name: f"{old} -> {new}" for name, old, new in map(outline.setting_row, diff.environment)}
    return document("opcheck diff", rows, {"opcheck diff": about}, 0.0)


def _of_change(change: Change, diff: Diff, fails: bool) -> Row:
    result, category = change.result, change.category
    message = "; ".join(filter(None, [f"{category}: {outline.transition(change)}", outline.detail(change)]))
    run, environment = diff.new.run, diff.new.environment
    details = partial(describe, result, run, environment) if fails and change.new else None
    # A case can be in several categories, and GitLab shows one of the tests that share a class and a name.
    classname = f"{category}.{result.backend}.{result.op}"
    return Row(category, classname, result.case, "failure" if fails else "pass", category, message, details)


def grading_to_junit(grading: Grading) -> str:
    """A test for each operator and dtype."""
    rows = []
    for (op, dtype, verdict, *_), reasons in standard.rows(grading):
        outcome: Outcome = "pass" if verdict == "meets" else "failure"
        rows.append(
            Row(
                grading.level,
                f"{grading.level}.{op}",
                dtype,
                outcome,
                verdict,
                "; ".join([verdict, *reasons]),
            )
        )
    return document("opcheck diff", rows, {}, 0.0)
