"""A report as JUnit XML for Jenkins and GitLab: a test fails exactly where the run does."""

from __future__ import annotations

from collections import Counter, defaultdict
from xml.etree import ElementTree as ET

from opcheck.report import text
from opcheck.report.diff.settings import flattened
from opcheck.report.elements import Elements
from opcheck.report.findings import describe, known_note, problems, symptom, waived_facts
from opcheck.report.model import NOT_RUN, RAN, Report, Result
from opcheck.report.summary import fails_run

_COUNTED = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def to_junit(report: Report) -> str:
    cases: dict[str, list[ET.Element]] = defaultdict(list)
    elements: dict[str, Elements] = defaultdict(Elements)
    for result in report.results:
        elements[result.backend].add(result.checks)
        cases[result.backend].append(_test_case(result, report))
    # Without this, a run that was cut short or tested nothing would show as all green.
    if not report.run.finished:
        cases["opcheck"].append(_run_error("finished", "the run is unfinished"))
    if not any(result.status in RAN for result in report.results):
        cases["opcheck"].append(_run_error("compared", "no case was compared"))

    root = ET.Element("testsuites", name="opcheck", time=f"{report.run.seconds:.3f}")
    totals: Counter[str] = Counter()
    for backend, members in cases.items():
        counts = Counter({"tests": len(members)} | dict.fromkeys(_COUNTED.values(), 0))
        counts.update(_COUNTED[child.tag] for case in members for child in case if child.tag in _COUNTED)
        totals.update(counts)
        suite = ET.SubElement(root, "testsuite", {key: str(count) for key, count in counts.items()})
        suite.set("name", text.plain(backend))
        properties = ET.SubElement(suite, "properties")
        for name, value in (flattened(report.environment, backend) | _counts(elements[backend])).items():
            ET.SubElement(properties, "property", name=text.plain(name), value=text.plain(value))
        suite.extend(members)
    root.attrib.update({key: str(totals[key]) for key in ("tests", "failures", "errors")})
    ET.indent(root, " ")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ET.tostring(root, encoding="unicode")}\n'


def _test_case(result: Result, report: Report) -> ET.Element:
    # GitLab shows one of the tests that share a class and a name, so the class holds the backend.
    case = ET.Element(
        "testcase", classname=text.plain(f"{result.backend}.{result.op}"), name=text.plain(result.case)
    )
    found = problems(result)
    if fails_run(result, report.run.strict):
        first = found[0]
        tag = "error" if first.status in ("crash", "timeout", "error") else "failure"
        message = text.plain(f"{first.name}: {first.status}: {symptom(first, result)}")
        ET.SubElement(case, tag, type=first.status, message=message).text = describe(
            result, report.run, report.environment
        )
    elif result.known is not None and result.status != "pass":
        ET.SubElement(case, "skipped", message=text.plain(f"known {result.status}: {known_note(result)}"))
    elif result.status in NOT_RUN:
        reason = result.reason or next((check.reason for check in result.checks if check.reason), "")
        ET.SubElement(case, "skipped", message=text.plain(f"{result.status}: {reason}".rstrip(": ")))
    elif found:
        ET.SubElement(case, "system-out").text = describe(result, report.run, report.environment)
    elif waived := waived_facts(result):
        ET.SubElement(case, "system-out").text = "\n".join(text.plain(line) for _, line in waived)
    return case


def _counts(elements: Elements) -> dict[str, str]:
    counts = {
        "elements": elements.total,
        "elements.open": elements.open,
        "elements.excused": elements.excused,
    }
    counts |= {f"elements.rule.{name}": count for name, count in elements.rules()}
    return {name: str(count) for name, count in counts.items()} if elements.waived else {}


def _run_error(name: str, message: str) -> ET.Element:
    case = ET.Element("testcase", classname="opcheck.run", name=name)
    ET.SubElement(case, "error", type="run", message=message)
    return case
