"""OpInfo entries -> cases. It runs torch's operators, so it belongs in a worker.

Every sample is run once here, and becomes a case only if a case can mean the same call and has one right
answer. What does not is kept as an `Unfit` case with the reason.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from opcheck.cases.expand.gradients import without_gradients
from opcheck.cases.ids import identified
from opcheck.cases.operators.opinfo import PREFIX, Entry, entries
from opcheck.cases.operators.resolve import resolve
from opcheck.cases.opinfo.samples import Sample, check_tensor, convert, samples_of, tensors_in
from opcheck.cases.unfit import unfit
from opcheck.core import dtypes
from opcheck.core.call import flatten
from opcheck.core.case import Case, TensorSpec
from opcheck.core.traits import Traits
from opcheck.errors import CannotJudge, OpcheckError, describe
from opcheck.spec.load import builtin_traits

#: The dtypes of each level, and how many samples it takes in each.
_LEVELS = {
    "smoke": (("float32",), 4),
    "standard": (("float32", "float16", "bfloat16", "int64"), 24),
    "full": (dtypes.ORDINARY, None),
}
#: For an entry that has none of its level's dtypes.
_ANY_DTYPE = ("float32", "complex64", "int64", *dtypes.ORDINARY)
#: How many of a dtype's samples also run in place and with `out=`.
_WITH_FORMS = 2
_UNINITIALISED = "the result is uninitialised memory"
#: What neither OpInfo nor a trial run tells.
_NO_ONE_ANSWER = {
    **dict.fromkeys(("resize_", "resize_as_"), _UNINITIALISED),
    **dict.fromkeys(
        ("linalg.eig", "linalg.eigvals", "linalg.eigh", "linalg.svd", "svd", "linalg.qr", "qr"),
        "torch leaves the signs or the order of the result open",
    ),
}


def operators() -> dict[str, str]:
    """Each entry's name, with the name of the operator that its cases call."""
    return {name: _operator(name) for name in entries()}


def entry_cases(name: str, level: str, wanted: Sequence[str] = ()) -> list[Case]:
    """Every level holds the cases of those below it."""
    entry = entries()[name]
    usual, limit = _LEVELS[level]
    supported = dict.fromkeys([_first_dtype(entry), *(dtype for dtype in usual if _supports(entry, dtype))])
    chosen = [dtype for dtype in supported if not wanted or dtype in wanted]
    cases: dict[str, Case] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for dtype in chosen:
            for case in _cases(name, entry, dtype, limit):
                cases.setdefault(case.id, case)
    return list(cases.values())


def _cases(name: str, entry: Entry, dtype: str, limit: int | None) -> Iterator[Case]:
    op = _operator(name)
    try:
        if not _supports(entry, dtype):
            raise CannotJudge("OpInfo lists no dtype in which it runs on the CPU")
        if _is_nondeterministic(entry) or entry.name in _NO_ONE_ANSWER:
            raise CannotJudge(_NO_ONE_ANSWER.get(entry.name, _UNINITIALISED))
        samples = _evenly(samples_of(entry, getattr(torch, dtype)), limit)
        if limit is None and entry.reference_inputs_func:
            samples += samples_of(entry, getattr(torch, dtype), thorough=True)
        if not samples:
            raise CannotJudge("OpInfo has no sample for it on the CPU")
    except Exception as error:
        reason = (
            str(error)
            if isinstance(error, CannotJudge)
            else f"OpInfo's samples raise ({describe(error, 200)})"
        )
        yield unfit(name, op, dtype, reason)
        return
    for number, sample in enumerate(samples):
        try:
            outputs, changed = _trial(entry, sample, _function(entry, op))
            args, kwargs = convert(sample, sample.plain_gradient)
        except CannotJudge as reason:
            yield unfit(name, op, dtype, str(reason))
            continue
        in_place = changed and (kwargs.get("inplace") is True or (op.endswith("_") and not op.endswith("__")))
        case = Case(
            "",
            op,
            op,
            dtype,
            args,
            kwargs,
            "inplace" if in_place else "plain",
            traits=_traits(name),
            spec=name,
        )
        yield identified(case)
        if number < _WITH_FORMS and not changed and not op.startswith(PREFIX):
            yield from map(identified, _other_forms(entry, sample, case, outputs))


def _evenly(samples: list[Sample], limit: int | None) -> list[Sample]:
    """In an order whose every beginning is spread over the whole list: by bit-reversed position."""
    width = len(samples).bit_length()
    order = sorted(range(len(samples)), key=lambda position: f"{position:0{width}b}"[::-1])
    return [samples[position] for position in order[:limit]]


def _trial(entry: Entry, sample: Sample, function: Callable[..., Any]) -> tuple[list[Tensor], bool]:
    """The outputs, and whether the call writes to an input. Raises `CannotJudge` if it is not a fit case."""
    for tensor in sample.tensors:
        check_tensor(tensor)
    args, kwargs = _copied(sample, as_case=True)
    before = torch.get_rng_state()
    try:
        outputs = flatten(function(*args, **kwargs))
    except Exception as error:
        outputs, failure = None, error
    # An empty result draws nothing, but to pass it would claim that a random operator was checked.
    hollow = outputs is not None and not any(output.numel() for output in outputs)
    if not torch.equal(before, torch.get_rng_state()) or (
        hollow and any(torch.Tag.nondeterministic_seeded in each.tags for each in _overloads(entry))
    ):
        raise CannotJudge("the operator is random")
    versions = [tensor._version for tensor in tensors_in((args, tuple(kwargs.values())))]
    try:
        args, kwargs = _copied(sample, as_case=False)
        meant = flatten(entry.op(*args, **kwargs))
    except Exception as error:
        raise CannotJudge(f"torch refuses its own sample ({describe(error, 200)})") from None
    for output in meant:
        check_tensor(output)
    if not meant:
        raise CannotJudge("the operator returns no tensor")
    if (
        outputs is None
        or len(outputs) != len(meant)
        or any(a.shape != b.shape for a, b in zip(outputs, meant, strict=True))
    ):
        detail = f" ({describe(failure, 200)})" if outputs is None else ""
        raise CannotJudge(f"the call depends on its tensors' storage, or tells a list from a tuple{detail}")
    return outputs, any(versions)


def _copied(sample: Sample, as_case: bool) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Fresh tensors, in the sample's own storage or, as the judge's reference has them, contiguous."""

    def copy(value: Any) -> Any:
        if isinstance(value, Tensor):
            value = value.detach()
            if as_case or value.is_conj() or value.is_neg():
                return value.clone(memory_format=torch.contiguous_format)
            storage = value.untyped_storage().clone()
            return value.new_empty(0).set_(storage, value.storage_offset(), value.shape, value.stride())
        if type(value) in (tuple, list):
            return (tuple if as_case else type(value))(map(copy, value))
        return value

    return copy(sample.args), {name: copy(value) for name, value in sample.kwargs.items()}


def _other_forms(entry: Entry, sample: Sample, case: Case, outputs: list[Tensor]) -> Iterator[Case]:
    def works(name: str, **extra: Any) -> bool:
        args, kwargs = _copied(sample, as_case=True)
        try:
            return _same(flatten(resolve(name)(*args, **kwargs, **extra)), outputs)
        except Exception:
            return False

    buffers = tuple(torch.empty(output.shape, dtype=output.dtype) for output in outputs)
    if entry.supports_out and works(case.op, out=buffers[0] if len(buffers) == 1 else buffers):
        yield without_gradients(replace(case, form="out"))
    variant, first = f"torch.Tensor.{getattr(entry.inplace_variant, '__name__', '')}", case.args[0]
    # A tensor whose elements share memory cannot be written to.
    if isinstance(first, TensorSpec) and first.layout == "contiguous" and works(variant):
        in_place = replace(case, function=variant, form="inplace")
        yield in_place if entry.supports_inplace_autograd else without_gradients(in_place)


def _same(these: Sequence[Tensor], those: Sequence[Tensor]) -> bool:
    return len(these) == len(those) and all(
        (a.shape, a.dtype) == (b.shape, b.dtype) and bool(((a == b) | (a.isnan() & b.isnan())).all())
        for a, b in zip(these, those, strict=True)
    )


def _function(entry: Entry, op: str) -> Callable[..., Any]:
    return entry.op if op.startswith(PREFIX) else resolve(op)


@cache
def _operator(name: str) -> str:
    """The public name of the entry's callable, so that files of kernels, traits and reproducers apply.

    Many entries wrap their operator. A public one stands in if it gives the same on all of their samples.
    """
    entry, candidates = entries()[name], {}
    for public in (
        f"torch.{entry.name}",
        f"torch.Tensor.{entry.name}",
        f"torch.ops.aten.{entry.name}",
        entry.name,
    ):
        try:
            candidates[public] = resolve(public)
        except OpcheckError:
            continue
        if candidates[public] is entry.op:
            return public
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return next((public for public, function in candidates.items() if _stands_in(entry, function)), name)


def _stands_in(entry: Entry, function: Callable[..., Any]) -> bool:
    try:
        samples = _evenly(samples_of(entry, getattr(torch, _first_dtype(entry))), _LEVELS["standard"][1])
        for sample in samples:
            results = []
            for callee in (entry.op, function):
                args, kwargs = _copied(sample, as_case=False)
                torch.default_generator.manual_seed(0)
                results.append(flatten(callee(*args, **kwargs)))
            if not _is_nondeterministic(entry) and entry.name not in _NO_ONE_ANSWER and not _same(*results):
                return False
    except Exception:
        return False
    return bool(samples)


@cache
def _traits(name: str) -> Traits:
    """Those of the built-in spec; failing that, what OpInfo's class and the dispatcher's tags say."""
    entry, op = entries()[name], _operator(name)
    for spelling in (op, *(f"torch.{alias.name}" for alias in entry.aliases or ())):
        if not op.startswith(PREFIX) and (known := builtin_traits(spelling)) is not None:
            return known
    overloads = _overloads(entry)
    kinds = {kind.__name__ for kind in type(entry).__mro__}
    return Traits(
        elementwise=bool(kinds & {"UnaryUfuncInfo", "BinaryUfuncInfo"}),
        exact=bool(overloads) and all(torch.Tag.view_copy in each.tags or each.is_view for each in overloads),
    )


def _overloads(entry: Entry) -> list[Any]:
    packet = getattr(torch.ops.aten, entry.aten_name or entry.name.replace(".", "_"), None)
    return [getattr(packet, each) for each in getattr(packet, "overloads", list)()]


def _supports(entry: Entry, dtype: str) -> bool:
    return getattr(torch, dtype) in entry.supported_dtypes("cpu")


def _first_dtype(entry: Entry) -> str:
    return next((dtype for dtype in _ANY_DTYPE if _supports(entry, dtype)), _ANY_DTYPE[0])


def _is_nondeterministic(entry: Any) -> bool:
    """The OpInfo of torch 2.6 does not say, so there the name has to."""
    return getattr(entry, "has_nondeterministic_output", "empty" in entry.name)
