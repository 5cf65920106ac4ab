"""Calls a random operator many times, and holds the answers to what their own draws imply."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from opcheck.backends.base import Outcome, Refusal
from opcheck.core.case import Case, Data
from opcheck.core.dtypes import differentiable
from opcheck.errors import CannotJudge
from opcheck.judge.repeated.invariance import UNSEEDED
from opcheck.judge.repeated.statistics import find_fault, is_enough
from opcheck.judge.results import not_compared, of_refusal
from opcheck.judge.tensors import TensorJudge
from opcheck.oracle.acceptance import Acceptance, Rule
from opcheck.oracle.arrays import Array
from opcheck.oracle.chance.laws import Law
from opcheck.oracle.chance.reading import Reader, Reading
from opcheck.oracle.chance.replay import given
from opcheck.oracle.oracle import Oracle
from opcheck.report.model import FINDINGS, Check

DISTRIBUTION, REPEATABILITY = "distribution", "repeatability"
#: The draws that show a share of one half to be a tenth off, and the most that are sought for a rarer one.
_SAMPLE, _LARGEST_SAMPLE = 1 << 15, 1 << 19
_LEAST_CALLS, _MOST_CALLS = 2, 64
_DIAGONAL, _MOST_DIAGONALS = Data("diagonal"), 3

#: Makes the case's call, after seeding torch's generators if it is given a seed.
SeededRun = Callable[[int | None], Outcome | Refusal]


class _Ended(Exception):
    """A later call failed in a way that needs no statistics."""

    def __init__(self, checks: list[Check]) -> None:
        self.checks = checks


def check_draws(
    judge: TensorJudge, rules: Sequence[Rule], checks: list[Check], is_eager: bool, run: SeededRun
) -> list[Check]:
    """What replaces `checks`, whose elements are all open, and what is added to them."""
    if any(check.status in FINDINGS[:-1] for check in checks):
        return []
    try:
        if not is_eager:
            raise CannotJudge("the backend runs outside torch's autograd, so each pass may draw anew")
        return _check_sample(judge, rules, run)
    except CannotJudge as why:
        reason = f"its random numbers cannot be judged: {why}"
        left = [structs.replace(check, reason=reason) for check in checks if check.open]
        return [*left, not_compared(DISTRIBUTION, "skipped", reason)]


def with_diagonals(case: Case) -> Iterator[tuple[str, Case]]:
    """The case with one matrix made diagonal, by its label. A product with that shows each of its terms."""
    specs = [spec for _, spec in case.inputs]
    if case.shares_memory or any(spec.data == _DIAGONAL for spec in specs):
        return
    for at, (label, spec) in reversed(list(enumerate(case.inputs[:_MOST_DIAGONALS]))):
        if at and len(spec.shape) > 1 and differentiable(spec.dtype):
            yield label, case.with_inputs([*specs[:at], replace(spec, data=_DIAGONAL), *specs[at + 1 :]])


def _check_sample(judge: TensorJudge, rules: Sequence[Rule], run: SeededRun) -> list[Check]:
    oracle, reader = judge.oracle, Reader(judge.oracle)
    seed = zlib.crc32(f"{oracle.case.seed_in(oracle.settings.seed)} draws {oracle.case.id}".encode())
    try:
        first = _answer(judge, run(seed))
        readings = [reader.read(judge.results_in(first))]
        # Only one call is compared in full: the one that fits its own draw least.
        compared = first, readings[0]
        for _ in range(1, _calls(reader.law, int(readings[0].known.sum()))):
            outcome = _answer(judge, run(None))
            readings.append(reader.read(judge.results_in(outcome)))
            compared = max(compared, (outcome, readings[-1]), key=lambda pair: pair[1].misfit)
        again = _answer(judge, run(seed))
    except _Ended as ended:
        return ended.checks
    distribution = _check_distribution(reader, readings, seed)
    checks = [] if distribution.cause == "support" else _compare(judge, rules, reader, *compared)
    # A kernel that only starts a stream of its own from torch's draws from that just once.
    drew, repeated = first.drew and again.drew, reader.read(judge.results_in(again))
    checks += [distribution, _check_repeatability(readings[0], repeated, drew, reader.law)]
    if distribution.status == "skipped" and not any(check.status in FINDINGS for check in checks):
        raise CannotJudge(distribution.reason)
    return checks


def _answer(judge: TensorJudge, outcome: Outcome | Refusal) -> Outcome:
    if isinstance(outcome, Refusal):
        raise _Ended([of_refusal(next(iter(judge.oracle.slots)), outcome)])
    got, slots = judge.results_in(outcome), judge.oracle.slots
    unfit = (name for name in got.keys() & slots.keys() if (got[name].shape, got[name].dtype) != slots[name])
    if any(unfit) or len(outcome.outputs) < len(judge.oracle.outputs):
        raise _Ended(judge.check(outcome))
    return outcome


def _calls(law: Law, each: int) -> int:
    rarer = min(law.cut, 1 - law.cut)
    wanted = min(_SAMPLE * (1 - rarer) / rarer, _LARGEST_SAMPLE)
    return int(np.clip(np.ceil(wanted / max(each, 1)), _LEAST_CALLS, _MOST_CALLS))


def _compare(
    judge: TensorJudge, rules: Sequence[Rule], reader: Reader, outcome: Outcome, reading: Reading
) -> list[Check]:
    """The ordinary comparison, with a reference that draws what the backend drew."""
    reached, reference = reader.reached(reading), judge.oracle.reference

    def unread(tensor: Acceptance) -> Iterator[Array]:
        if tensor.name in reached:
            yield reached[tensor.name]

    with given(judge.oracle.case, reading.values) as case:
        oracle = Oracle(case, reference.tensors, judge.oracle.settings)
        precedent = judge.precedent and oracle.torch_cpu
        return TensorJudge(oracle, [Rule("random", "open", unread), *rules], precedent).check(outcome)


def _check_distribution(reader: Reader, readings: Sequence[Reading], seed: int) -> Check:
    values, known = np.stack([each.values for each in readings]), np.stack([each.known for each in readings])
    return check_law(reader.law, values, known, reader.shape, reader.is_plain, seed)


def check_law(
    law: Law, values: Array, known: Array, shape: tuple[int, ...], is_plain: bool, seed: int
) -> Check:
    """`values` has a row for each call, which holds a draw of this `shape`."""
    if (wrong := law.impossible(values, is_plain) & known).any():
        call, position = np.argwhere(wrong)[0]
        index = [int(at) for at in np.unravel_index(position, shape)]
        share = f"{wrong.sum():,} of {known.sum():,} draws"
        reason = f"{law.name} cannot give {values[call, position]:.9g} at {index}; it rules out {share}"
        return Check(DISTRIBUTION, "mismatch", cause="support", reason=reason)
    low, high = law.span(values)
    # Keyed, so that it is not the stream of a kernel that seeds numpy with torch's seed.
    within = np.random.default_rng([seed, zlib.crc32(b"within")]).random(values.shape)
    sample = np.where(known, high - (high - low) * within, np.nan)
    count = int(np.count_nonzero(sample == sample))
    if fault := find_fault(sample, shape, law):
        if len(values) > 1 and (values == values[0]).all() and np.ptp(values[known]):
            reason = f"each of {len(values)} calls made the very same draw"
            return Check(DISTRIBUTION, "mismatch", cause="dependence", reason=reason)
        return Check(DISTRIBUTION, "mismatch", cause=fault.cause, reason=fault.reason)
    if not is_enough(count, law):
        return not_compared(DISTRIBUTION, "skipped", f"{count:,} draws are too few to test {law.name}")
    return Check(DISTRIBUTION, "pass", reason=f"{count:,} draws of {law.name} in {len(values)} calls")


def _check_repeatability(first: Reading, again: Reading, drew: bool, law: Law) -> Check:
    """Of the draw alone: a sum behind it may come in any order. `drew` says if both used torch's stream."""
    gap = np.abs(first.values - again.values)
    differing = np.count_nonzero(gap > 4 * law.slack * np.abs(first.values) * law.is_scaled)
    if not differing:
        return Check(REPEATABILITY, "pass")
    if not drew:
        return not_compared(REPEATABILITY, "skipped", UNSEEDED)
    count = f"{differing:,} of {first.known.sum():,} draws"
    reason = f"it uses torch's generator, but {count} differ after the same seed"
    return Check(REPEATABILITY, "mismatch", cause="unrepeatable", reason=reason)
