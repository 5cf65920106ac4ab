"""Tries each recorded call as a spec, on the CPU, so that what is written also runs."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import torch

from opcheck.backends.base import Call, Refusal
from opcheck.backends.eager import run_eager
from opcheck.capture import journal
from opcheck.capture.calls import RecordedCall
from opcheck.capture.goldens.package import PACKAGE
from opcheck.capture.recording import libraries, vocabulary
from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.expand.specs import expand, without_formats
from opcheck.cases.operators import references
from opcheck.cases.operators.resolve import allow_modules, resolve
from opcheck.core.case import Arg, Case, TensorSpec, map_leaves
from opcheck.core.dtypes import differentiable
from opcheck.errors import CannotJudge, FileError, OpcheckError, OperatorMissing, UsageError, describe
from opcheck.spec.fields import Field
from opcheck.spec.names import is_users_own
from opcheck.spec.parse import read_spec

_LARGE = 100_000
_RANDOM = "its result is random"
_NOT_LOADED = "there is no {} here"


def reference_of(operator: str) -> str | None:
    """What stands in for an operator where the CPU cannot run it."""
    vendor = operator.startswith(("torch_npu.", "torch.ops.npu."))
    word = vocabulary.short(operator)
    if vendor and word in references.__all__:
        return f"opcheck.references.{word}"
    return vocabulary.REFERENCES.get(f"torch_npu.{word}" if vendor else operator)


def try_calls(
    calls: Sequence[RecordedCall], folder: str, modules: Sequence[str], registered: Collection[str] = ()
) -> None:
    """Journal, for each call in turn, its entry for a spec or why it has none.

    The operators in `registered` ran in the program, so they are kept untried where they are not loaded.
    """
    warnings.simplefilter("ignore")
    tried: dict[str, str | None] = {}
    sys.path.insert(0, folder)
    sys.dont_write_bytecode = True
    modules = [*modules, PACKAGE]
    for module in modules:
        # One that needs the real torch_npu is of no use to a reference, and a run on an NPU will load it.
        with contextlib.suppress(UsageError):
            allow_modules([module])
    for call in calls:
        if call.missing and not call.reference and not is_users_own(call.op):
            journal.append(folder, call.missing, None)
            continue
        extra = {"reference": reference} if (reference := call.reference or reference_of(call.op)) else {}
        entry = call.entry() | extra
        problem = _problem(call.op, entry, tried, modules)
        if call.op in registered and problem == _NOT_LOADED.format(call.op):
            problem = call.missing
        elif problem and problem != _RANDOM:
            # Drawn values can break what ties elements together: offsets, lengths, a matrix's rank.
            entry = call.entry(exact=True) | extra
            problem = _problem(call.op, entry, tried, modules)
        journal.append(folder, problem, entry)


def _problem(
    op: str, entry: dict[str, Any], tried: dict[str, str | None], modules: Sequence[str]
) -> str | None:
    try:
        (case,) = expand(read_spec(Field({"op": op, "cases": [entry]}, "<recorded>"), modules), "full")
        case = without_formats(case)
        key = _likeness(case)
        if key not in tried:
            function = resolve(case.reference or case.function)
            plain = replace(case, form="plain") if case.form == "out" else case
            tried[key] = _run(Call(plain, make_inputs(case, 0)), function)
        return tried[key]
    except CannotJudge:
        return None  # It needs another torch, and a run will say so.
    except OperatorMissing as error:
        return (
            _NOT_LOADED.format(op) if op.startswith("torch.ops.") and "reference" not in entry else str(error)
        )
    except FileError as error:
        return error.cause
    except OpcheckError as error:
        return str(error)
    except Exception as error:  # Importing a copy of a test's function can raise anything.
        return describe(error, 200)


def _likeness(case: Case) -> str:
    """Large floating calls that differ only in shape fare alike: the program showed that the shapes fit."""
    if case.numel < _LARGE or case.raises or not all(differentiable(spec.dtype) for _, spec in case.inputs):
        return case.id

    def shapeless(leaf: Arg) -> Arg:
        return (leaf.dtype, leaf.data.kind, leaf.layout) if isinstance(leaf, TensorSpec) else leaf

    return repr((case.function, case.reference, map_leaves((case.args, *case.kwargs.items()), shapeless)))


def _run(call: Call, function: Any) -> str | None:
    before = torch.get_rng_state()
    try:
        outputs = run_eager(call, function).outputs
    except Refusal as refusal:
        # The reference runs in float64, so a dtype that the CPU lacks is no obstacle.
        lacks_dtype = "not implemented for '" in refusal.reason
        if call.case.raises or (lacks_dtype and call.case.dtype in ("float16", "bfloat16")):
            return None
        return f"it fails on generated inputs: {describe(refusal, 200).removeprefix('Refusal: ')}"
    if call.case.raises:
        return "the CPU accepts the call on generated inputs, though the test expects an error"
    if not torch.equal(before, torch.get_rng_state()):
        return _RANDOM
    # A reference that returns nothing is there for what it writes.
    return (
        None
        if outputs or call.case.reference or libraries.writes(call.case.function)
        else "it returns no tensor"
    )
