"""Tries a case that has passed in its variants, which mostly owe the very same gradients.

Invariant: a finding is that of a variant judged as a case of its own, so its recorded call reproduces it.
What comes before that only spares the cost of another oracle.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from opcheck.backends.base import Backend, Outcome, Refusal
from opcheck.cases.contract import allows_backward
from opcheck.cases.data.tensors import make_cotangent
from opcheck.cases.variants import condition, variants, varied
from opcheck.core.case import Case
from opcheck.core.cotangents import REPEATING_COTANGENTS
from opcheck.judge.properties.aliasing import check_aliasing
from opcheck.judge.tensors import TensorJudge
from opcheck.oracle.arrays import same_bits
from opcheck.oracle.evaluate import Cotangents, grad_name
from opcheck.oracle.oracle import Oracle
from opcheck.oracle.precision import inexact
from opcheck.report.model import FINDINGS, Check, Result

#: Runs a case on the trial's own inputs.
Run = Callable[[Cotangents | None, Case], Outcome | Refusal]

#: Kinds of data that are there for their values. The case's twin on plain numbers is probed.
_HARD_DATA = frozenset(("special", "ladder", "moderate", "points", "halves", "sparse"))
#: The most input elements of a case that gets one variant, and of one that gets them all.
_MOST_FOR_ONE, _MOST_FOR_ALL = 1 << 17, 1 << 22
#: Where not all are tried, one case in so many gets one variant.
_ONE_IN = 3


def probe(
    judge: TensorJudge, backend: Backend, first: Outcome, run: Run, trial: Callable[[Case], Result]
) -> Iterator[Result]:
    """The results of the variants that fail. `first` is the outcome of the case itself."""
    case = judge.oracle.case
    for change in _chosen(judge.oracle, backend) if first.is_eager and isinstance(first.grads, list) else ():
        if backend.spent:
            break
        variant = varied(case, change)
        if change.get("cotangent") in REPEATING_COTANGENTS:
            suspect = _depends_on_layout(judge.oracle, variant, run)
        else:
            cotangents = judge.oracle.reference.cotangents
            suspect = "cotangent_for" in change or _is_suspect(
                judge, variant, run(cotangents, variant), first
            )
        if suspect:
            result = trial(variant)
            if result.status in FINDINGS:
                result.notes.append(f"fails only {condition(case, change)}")
                yield result


def find_missing(oracle: Oracle, outcome: Outcome, run: Run) -> list[Check]:
    """No gradient at all is a kernel's stated limit, unless it gives some once another input needs one."""
    case = oracle.case
    if not outcome.is_eager or not _is_empty(outcome.grads) or oracle.reference.cotangents is None:
        return []
    tracked = tuple(at for at, (_, spec) in enumerate(case.inputs) if spec.grad)
    names = (grad_name(case.inputs[at][0]) for at in tracked)
    owed = [name for name in names if name in oracle.values and oracle.values[name].nan_to_num().any()]
    for at, tensor in enumerate(oracle.reference.tensors) if owed else ():
        if at not in (*tracked, *case.aliases) and inexact(tensor.dtype):
            other = run(oracle.reference.cotangents, varied(case, {"tracked": (*tracked, at)}))
            if isinstance(other, Outcome) and isinstance(other.grads, list) and not _is_empty(other.grads):
                reason = f"there is no gradient, unless input {case.inputs[at][0]} requires one too"
                return [Check(name, "mismatch", cause="missing", reason=reason) for name in owed]
    return []


def _chosen(oracle: Oracle, backend: Backend) -> Sequence[dict[str, object]]:
    case, extent, cotangents = oracle.case, oracle.settings.probes, oracle.reference.cotangents
    if extent == "none" or cotangents is None or backend.info.compiles or oracle.is_random:
        return ()
    if not case.probed or any(spec.data.kind in _HARD_DATA for _, spec in case.inputs):
        return ()
    # A user's own kernels are few, so there is time for all.
    everything = extent == "all" or backend.info.operators is not None
    if case.numel > (_MOST_FOR_ALL if everything else _MOST_FOR_ONE):
        return ()
    turn, rest = divmod(zlib.crc32(f"{oracle.settings.seed} {case.id}".encode()), _ONE_IN)
    if rest and not everything:
        return ()
    changes = list(variants(case, {at: tuple(c.shape) for at, c in enumerate(cotangents) if c is not None}))
    changes = [change for change in changes if not case.contract or allows_backward(varied(case, change))]
    return changes if everything or not changes else [changes[turn % len(changes)]]


def _is_suspect(judge: TensorJudge, variant: Case, outcome: Outcome | Refusal, first: Outcome) -> bool:
    if isinstance(outcome, Refusal):
        return outcome.status == "error"
    if not isinstance(outcome.grads, list):
        return outcome.grads is not None and outcome.grads.status == "error"
    memory = check_aliasing(judge.oracle, outcome)
    if outcome.alternatives or _is_empty(outcome.grads) or (memory and memory.status != "pass"):
        return True
    assert isinstance(first.grads, list)
    pairs = zip(variant.inputs, outcome.grads, first.grads, strict=True)
    grads = [now if spec.grad else before for (_, spec), now, before in pairs]
    got, passed = judge.results_in(outcome := replace(outcome, grads=grads)), judge.results_in(first)
    if got.keys() == passed.keys() and all(a is passed[n] or same_bits(a, passed[n]) for n, a in got.items()):
        return False
    return any(check.status in FINDINGS for check in judge.check(outcome))


def _depends_on_layout(oracle: Oracle, variant: Case, run: Run) -> bool:
    """A cotangent that repeats has other values than the oracle's. So it is held against a copy of itself."""
    given = enumerate(oracle.reference.cotangents or ())
    seed = oracle.settings.seed
    cotangents = [c if c is None else make_cotangent(variant, seed, at, c.shape, c.dtype) for at, c in given]
    expanded, copied = run(cotangents, variant), run(cotangents, oracle.case)
    if not isinstance(expanded, Outcome) or not isinstance(copied, Outcome):
        return True
    if not isinstance(expanded.grads, list) or not isinstance(copied.grads, list):
        return True
    pairs = zip(expanded.grads, copied.grads, strict=True)
    same = all(a is b or (a is not None and b is not None and same_bits(a, b)) for a, b in pairs)
    return not same or bool(expanded.alternatives or expanded.changed_cotangents)


def _is_empty(grads: object) -> bool:
    return isinstance(grads, list) and all(grad is None for grad in grads)
