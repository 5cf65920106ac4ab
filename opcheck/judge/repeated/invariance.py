"""What is owed only on request: the same bits on another call, and for a row whatever batch it sits in."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from opcheck.backends.base import Call, Outcome, Refusal
from opcheck.cases.contract import breach
from opcheck.cases.data.tensors import arrange
from opcheck.core.case import TensorSpec
from opcheck.core.cotangents import cotangent_spec
from opcheck.judge.results import not_compared, of_refusal
from opcheck.judge.tensors import TensorJudge
from opcheck.oracle.arrays import flat, magnitude, same_bits
from opcheck.oracle.evaluate import Slots, attempt, grad_name, is_grad
from opcheck.oracle.oracle import Oracle
from opcheck.report.model import Check

DETERMINISM, BATCH_INVARIANCE = "determinism", "batch-invariance"
UNSEEDED = "it draws from a stream that torch does not seed"
_CALLS = 4
#: Kernels change their tiling as a batch grows. The larger one has so many rows, if it has room for them.
_MANY_ROWS, _MOST_ELEMENTS = 260, 1 << 22
#: The sets of inputs that are tried as those that have a row for each member of the batch.
_MOST_GUESSES = 16


def check_determinism(judge: TensorJudge, run: Callable[[int | None], Outcome | Refusal]) -> Check:
    """`run` makes the case's call. A random operator is given the same seed each time."""
    is_random, before = judge.oracle.is_random, Slots()
    for turn in range(1, _CALLS + 1):
        if isinstance(outcome := run(0 if is_random else None), Refusal):
            return of_refusal(DETERMINISM, outcome)
        before = before or judge.results_in(outcome)
        if found := _difference(before, judge.results_in(outcome)):
            if is_random and not outcome.drew:
                return not_compared(DETERMINISM, "skipped", UNSEEDED)
            reason = f"in call {turn} on the same inputs, {found}"
            return Check(DETERMINISM, "mismatch", cause="unrepeatable", reason=reason)
    return Check(DETERMINISM, "pass")


class _Batch(NamedTuple):
    """The case's call on some of its rows."""

    words: str
    rows: Tensor
    call: Call


def check_batch_invariance(
    judge: TensorJudge, first: Outcome, run: Callable[[Call], Outcome | Refusal]
) -> Check:
    oracle, before, tried = judge.oracle, judge.results_in(first), []
    if oracle.is_random or oracle.case.form == "out":
        return not_compared(BATCH_INVARIANCE, "skipped", "it is not tried on random calls, nor with out=")
    names, batches = _find_batches(oracle)
    why = "the reference has no result whose rows each depend on one row of the inputs"
    for batch in batches:
        if beyond := breach(batch.call.case):
            why = f"no other batch is within the contract: {beyond}"
        elif isinstance(outcome := run(batch.call), Refusal):
            why = f"the call was refused {batch.words}: {outcome.reason}"
        else:
            owed = {name: before[name][batch.rows] for name in names if name in before}
            if found := _difference(owed, judge.results_in(outcome), batch.rows):
                reason = f"{batch.words}, {found}"
                return Check(BATCH_INVARIANCE, "mismatch", cause="batch", reason=reason)
            tried += [batch.words] if owed else []
    if not tried:
        return not_compared(BATCH_INVARIANCE, "skipped", why)
    return Check(BATCH_INVARIANCE, "pass", reason=f"{', '.join(names)}: {'; '.join(tried)}")


def _find_batches(oracle: Oracle) -> tuple[list[str], list[_Batch]]:
    """The results that have rows, and other batches for them. The reference says which inputs have rows."""
    slots, reference = oracle.slots, oracle.reference
    size = next((slot.shape[0] for name, slot in slots.items() if slot.shape and not is_grad(name)), 0)
    fitting = [at for at, tensor in enumerate(reference.tensors) if tensor.shape[:1] == (size,) and size > 1]
    guesses = (each for count in range(len(fitting), 0, -1) for each in combinations(fitting, count))
    for batched in islice(guesses, _MOST_GUESSES):
        shared = {grad_name(label) for at, (label, _) in enumerate(oracle.case.inputs) if at not in batched}
        names = [name for name, slot in slots.items() if slot.shape[:1] == (size,) and name not in shared]
        batches = list(_batches(oracle, batched, size))
        for batch in batches:
            call = batch.call
            case = reference.case.with_inputs(spec for _, spec in call.case.inputs)
            other = replace(reference, case=case, tensors=call.tensors, cotangents=call.cotangents)
            values = attempt(lambda: other.values)  # noqa: B023
            names = [name for name in names if _agree(reference.values[name][batch.rows], values.get(name))]
            if all(map(is_grad, names)):
                break
        else:
            return names, [batch for batch in batches if _fits_layouts(batch.call)]
    return [], []


def _batches(oracle: Oracle, batched: Sequence[int], size: int) -> Iterator[_Batch]:
    case, reference, rows = oracle.case, oracle.reference, torch.arange(size)
    row = max(sum(reference.tensors[at][0].numel() for at in batched), *_row_sizes(oracle, size), 1)
    times = max(2, min(-(-_MANY_ROWS // size), _MOST_ELEMENTS // (row * size)))
    choices = {
        "with the first row alone": rows[:1],
        "with the last row alone": rows[-1:],
        **({f"with the last {size // 2} rows alone": rows[-(size // 2) :]} if size > 3 else {}),
        "with the rows in reverse": rows.flip(0),
        f"in a batch of {size * times} rows": rows.repeat(times),
    }
    for words, chosen in choices.items():
        tensors = [tensor[chosen] if at in batched else tensor for at, tensor in enumerate(reference.tensors)]
        specs = (replace(s, shape=tuple(t.shape)) for (_, s), t in zip(case.inputs, tensors, strict=True))
        cotangents = reference.cotangents and [
            each[chosen] if each is not None and each.shape[:1] == (size,) else each
            for each in reference.cotangents
        ]
        yield _Batch(words, chosen, Call(case.with_inputs(specs), tensors, cotangents))


def _row_sizes(oracle: Oracle, size: int) -> Iterator[int]:
    shapes = (oracle.slots[name].shape for name in oracle.outputs)
    return (torch.Size(shape[1:]).numel() for shape in shapes if shape[:1] == (size,))


def _fits_layouts(call: Call) -> bool:
    """A layout that repeats elements, or has strides of its own, may not hold other rows."""
    case = call.case
    placed: list[tuple[Tensor, TensorSpec]] = [
        *zip(call.tensors, (replace(spec, names=None) for _, spec in case.inputs), strict=True),
        *(
            (each, cotangent_spec(case.cotangent, tuple(each.shape), case.dtype))
            for each in call.cotangents or ()
            if each is not None
        ),
    ]
    return all(same_bits(arrange(tensor, spec).contiguous(), tensor) for tensor, spec in placed)


def _agree(expected: Tensor, other: Tensor | None) -> bool:
    """Within float64's own dependence on the batch."""
    if other is None or other.shape != expected.shape:
        return False
    if not (expected.is_floating_point() or expected.is_complex()):
        return torch.equal(expected, other)
    atol = 1e-12 * float(magnitude(flat(expected)).max(initial=0.0))
    return torch.allclose(other, expected, rtol=1e-9, atol=atol, equal_nan=True)


def _difference(before: Slots, after: Slots, rows: Tensor | None = None) -> str | None:
    """The first tensor that has other bits. One NaN is as good as another."""
    for name, owed in before.items():
        got = after.get(name)
        if got is None or (got.shape, got.dtype) != (owed.shape, owed.dtype):
            return f"{name} is missing, or has another shape or dtype"
        if same_bits(owed, got):
            continue
        a, b = flat(owed), flat(got)
        differs = ((a != b) | (np.signbit(a.real) != np.signbit(b.real))) & ((a == a) | (b == b))
        if differs.any():
            at = int(differs.argmax())
            index = [int(each) for each in np.unravel_index(at, owed.shape)]
            index = index if rows is None else [int(rows[index[0]]), *index[1:]]
            count = f"{differs.sum():,} of {differs.size:,} elements"
            return f"{name} has other bits in {count}: at {index}, {a[at]} became {b[at]}"
    return None
