"""Whether a kernel has passed against its reference function, and if not, what to tell its author."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from opcheck.backends.base import Backend
from opcheck.cases.given.pair import Pair
from opcheck.cases.given.variations import Variation
from opcheck.core.layouts import placement
from opcheck.oracle.evaluate import grad_name
from opcheck.report import text
from opcheck.report.findings import FAILING, FAILING_IF_STRICT, facts, problems, symptom
from opcheck.report.model import Check, Result

Judged = Sequence[tuple[Variation, Result]]

_IN_FULL, _IN_BRIEF = 3, 8
_MOST_TENSORS = 6
_ADVICE = {
    "layout": 'If it is not meant for such layouts, say so, as in contract={"layouts": "contiguous"}.',
    "size": "If it is not meant for such sizes, say so, as in "
    'contract={"shapes": {"x": "... D"}, "sizes": {"D": {"multiple": 64}}}.',
    "dtype": 'If the dtype of its result is meant, say so, as in contract={"output_dtype": "float32"}.',
    "overwritten": 'If it may write there, say so, as in contract={"overwrites": ["x", "cotangent"]}.',
}


def failure(pair: Pair, judged: Judged, strict: bool, backend: Backend | None = None) -> str | None:
    """None if the kernel has passed. `backend` is the one that the user named, for a program."""
    name = pair.name if backend is None else f"{pair.name} on {backend.info.name}"
    failing = (*FAILING, *(FAILING_IF_STRICT if strict else ()))
    wrong = [(v, r) for v, r in judged if any(check.status in failing for check in problems(r))]
    if not wrong:
        # That opcheck cannot export a backward pass says nothing about a runtime for inference.
        owed = () if backend is not None and backend.exports else pair.tensors
        return next(filter(None, (_unchecked(name, owed, r) for v, r in judged if not v.case.derived)), None)
    # A wrong number says more than a refusal, and each kind of variation shows a fault of its own.
    wrong.sort(key=lambda each: each[1].status == "error")
    firsts = list({(v.case.derived, r.status): (v, r) for v, r in reversed(wrong)}.values())
    shown = [(v, r) for v, r in wrong if any(r is first for _, first in firsts)][:_IN_FULL]
    lines = [_headline(name, judged, wrong)]
    for number, (variation, result) in enumerate(shown, 1):
        lines += ["", f"{number}. [{result.status}] {variation.description}"]
        rows = [("inputs", _tensors(variation)), *(row for row in facts(result) if row[0] != "case")]
        lines += [f"   {label:<9}{fact}" for label, fact in rows]
    if others := [(v, r) for v, r in wrong if not any(r is each for _, each in shown)]:
        lines += ["", "It also fails with:", *(f"   {_brief(v, r)}" for v, r in others[:_IN_BRIEF])]
        lines += [f"   and {len(others) - _IN_BRIEF} more"] if len(others) > _IN_BRIEF else []
    kinds = {_kind(variation, check) for variation, result in wrong for check in problems(result)}
    # What a program writes and returns is not the user's to excuse.
    kinds -= set() if backend is None else {"dtype", "overwritten"}
    lines += [line for kind, advice in _ADVICE.items() if kind in kinds for line in ("", advice)]
    if backend is None and (contract := judged[0][1].contract):
        lines += ["", text.plain(f"Its contract: {contract}.")]
    return "\n".join(lines)


def _kind(variation: Variation, check: Check) -> str | None:
    """The part of a contract that would bear on a failure."""
    if check.cause == "dtype" or (check.detail and check.detail.kind in ("input", "cotangent")):
        return check.cause
    return variation.case.derived if check.status == "error" else None


def _unchecked(name: str, inputs: Iterable[str], given: Result) -> str | None:
    """The user asked for exactly this call, so no part of it may go untested in silence."""
    if given.status in ("unsupported", "skipped", "fallback"):
        return text.plain(
            f"Nothing was compared: on the given inputs {name} is {given.status}: {given.reason}"
        )
    lacking = {check.name: check.reason for check in given.checks if check.status == "unsupported"}
    for label in inputs:
        if reason := lacking.get(grad_name(label)):
            advice = "Pass grad=False for a kernel that has no backward pass."
            return text.plain(f"{name} gives no gradient for {label}, which requires one: {reason}. {advice}")
    return None


def _headline(name: str, judged: Judged, wrong: Judged) -> str:
    if statuses := {result.status for variation, result in wrong if not variation.case.derived}:
        fault = "raises" if statuses == {"error"} else "differs from its reference"
        return f"{name} {fault} on the given inputs."
    counts = Counter(result.status for variation, result in judged if variation.case.derived)
    refused = counts.pop("skipped", 0)
    share = f"{len(wrong)} of the {counts.total()}"
    line = f"{name} is right on the given inputs, but fails in {share} variations tried."
    return line + (f" {refused} more were skipped." if refused else "")


def _tensors(variation: Variation) -> str:
    words = []
    for label, spec in variation.case.inputs[:_MOST_TENSORS]:
        place = placement(spec)
        memory = "" if place is None else f" with strides {list(place.strides)}"
        memory += f" at offset {place.offset}" if place and place.offset else ""
        words.append(f"{label}: {spec.dtype} {list(spec.shape)}{memory}")
    more = len(variation.case.inputs) - _MOST_TENSORS
    return text.plain("; ".join(words) + (f"; and {more} more" if more > 0 else ""))


def _brief(variation: Variation, result: Result) -> str:
    check = problems(result)[0]
    return text.plain(f"{variation.description}: {check.name}: {symptom(check, result)}")
