"""Judges the one draw that a program made, where its law is known."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from opcheck.core.call import bind
from opcheck.errors import CannotJudge
from opcheck.judge.repeated.sampling import check_law
from opcheck.oracle.arrays import flat
from opcheck.oracle.chance.laws import LAWS
from opcheck.oracle.precision import inexact, standard
from opcheck.report.model import Check
from opcheck.watch.judging.cases import Seen, arguments_of, overload_of

#: Of a larger draw, evenly spaced rows with about so many numbers are tested. All must be possible.
_SAMPLE = 1 << 14
#: Any of these that is zero or false turns the operator's randomness off.
_SWITCHES = ("dropout_p", "train", "training")
_WHOLE_DRAWS = ("multinomial", "randperm")


def is_random(op: str, seen: Seen) -> bool:
    if not op.startswith("aten.") or torch.Tag.nondeterministic_seeded not in overload_of(op).tags:
        return False
    given = _arguments(op, seen)
    return all(given.get(name) in (None, True) or given[name] for name in _SWITCHES)


def check_draw(op: str, seen: Seen) -> Check:
    """Raises `CannotJudge`. For `native_dropout` it is the mask that is checked."""
    name, given, drawn = op.split(".")[1].rstrip("_"), _arguments(op, seen), seen.outputs[-1]
    if name == "native_dropout":
        name, given = "bernoulli", {"self": None, "p": 1 - given["p"]}
    if name not in LAWS or name == "rrelu_with_noise" or drawn.is_complex() or not drawn.numel():
        raise CannotJudge("it is random, and opcheck does not know its distribution")
    coarsest = next((t.dtype for t in (drawn, *seen.tensors) if inexact(t.dtype)), torch.float32)
    shape, precision = tuple(drawn.shape), standard(coarsest)
    law = LAWS[name](given, shape, precision)
    if (
        name in _WHOLE_DRAWS
        or any(torch.is_tensor(given.get(key)) for key in ("p", "mean", "std"))
        or (name == "bernoulli" and "p" not in given)
    ):
        sample = drawn
    else:
        ends = np.array([[float(end) for end in torch.aminmax(drawn)]])
        is_fractional = name == "bernoulli" and bool(drawn.is_floating_point() and drawn.frac().any())
        rows = drawn.reshape(-1, shape[-1] if len(shape) > 1 else 1)
        step = (
            1 if is_fractional or law.impossible(ends, True).any() else math.ceil(drawn.numel() / _SAMPLE) | 1
        )
        sample = drawn if step == 1 else rows[::step]
    values = flat(sample).astype(np.float64)[None]
    check = check_law(law, values, np.ones(values.shape, dtype=bool), tuple(sample.shape), True, 0)
    check.reason = None if check.status == "pass" else check.reason
    if check.status == "skipped":
        raise CannotJudge("it is random, and drew too few numbers to test")
    return check


def given_its_mask(seen: Seen) -> Seen:
    """`native_dropout` as the product with the mask that it returned, which is what its backward pass is."""
    case, (output, mask) = seen.kind.case, seen.outputs
    x, p = case.args[:2]
    name = "torch.ops.aten.native_dropout_backward.default"
    args = (x, replace(x, dtype="bool", layout="contiguous", strides=None), 1 / (1 - p) if p < 1 else 0.0)
    product = replace(case, op=name, function=name, args=args, kwargs={})
    return Seen(replace(seen.kind, case=product), [seen.tensors[0], mask], [output], seen.changed)


def _arguments(op: str, seen: Seen) -> dict[str, Any]:
    schema, bound = overload_of(op)._schema.arguments, bind(seen.kind.case, seen.tensors)
    defaults = {each.name: each.default_value for each in schema if each.has_default_value()}
    return defaults | arguments_of(op, replace(seen.kind.case, args=bound.args, kwargs=bound.kwargs))
