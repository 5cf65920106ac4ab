"""The right answer for one case: the operator on the CPU in float64, computed once for all backends."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from opcheck.cases.data.tensors import make_cotangent
from opcheck.core.case import Arg, Case, TensorSpec, map_leaves
from opcheck.errors import CannotJudge, describe
from opcheck.judge import definition
from opcheck.judge.arrays import CHUNK, Array, Bits, all_finite, flat, is_finite, same_bits, wide_dtype
from opcheck.judge.evaluate import (
    Cotangents,
    Evaluation,
    InFloat64,
    Slots,
    evaluate_wide,
    grad_name,
    output_name,
    with_wide_dtypes,
)
from opcheck.judge.meaning import common_dtype, pinned, wide_inputs
from opcheck.judge.pointwise import Pointwise

#: Above this many elements an elementwise reference is never held whole.
STREAMED = 1 << 21
_output_dtypes: dict[Hashable, list[torch.dtype]] = {}


class Expected(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype


class Reference:
    """Raises CannotJudge if torch itself cannot make the call. With no seed, cotangents are all ones.

    If `stepwise`, nothing is computed until the caller has gone through `steps`.
    """

    def __init__(
        self, case: Case, tensors: Sequence[Tensor], seed: int | None, stepwise: bool = False
    ) -> None:
        self.written, self.case, self.tensors, self.seed = case, pinned(case, tensors), tensors, seed
        #: Every tensor that a backend owes, outputs first.
        self.expected: dict[str, Expected] = {}
        self.outputs: list[str] = []
        self.cotangents: Cotangents | None = None
        #: Why gradients that were asked for cannot be judged.
        self.no_gradient: str | None = None
        #: Inputs that the operator is meant to write to, such as running statistics.
        self.updated: list[str] = []
        #: Empty when the reference is streamed.
        self.values: Slots = {}
        #: The small ones among `values`, flat.
        self._flat: dict[str, Array] = {}
        #: Whether float64 gave NaN or infinities, on which mpmath is then asked.
        self.in_doubt = False
        #: Elements, by slot, for which no right answer is known.
        self.unknown: dict[str, Array] = {}
        for _ in () if stepwise else self.steps():
            pass

    def steps(self) -> Iterator[None]:
        """Other work may run between steps: none of torch's settings is left changed."""
        try:
            if not self._plan_stream():
                yield from self._compute()
        except CannotJudge:
            raise
        except Exception as error:
            raise CannotJudge(f"the reference raised {describe(error)}") from error

    @cached_property
    def pointwise(self) -> Pointwise | None:
        """The case as separate elements, if it is elementwise."""
        if not self.case.traits.elementwise or not self.outputs:
            return None
        shape = self.expected[self.outputs[0]].shape
        points = Pointwise.of(self.case, self.tensors, self.cotangents, shape)
        if points is None or (points.reduction is not None and points.size > STREAMED):
            return None
        return points if points.reproduces(self.values) else None

    @cached_property
    def finite_inputs(self) -> bool:
        return all(map(all_finite, self.tensors))

    @cached_property
    def input_bits(self) -> list[Bits]:
        return list(map(Bits, self.tensors))

    def aligned(self, name: str) -> Pointwise | None:
        """`pointwise`, if each element of this slot comes from just one of its elements."""
        points = self.pointwise
        return points if points is not None and self.expected[name].shape == points.shape else None

    def chunks(self, names: Sequence[str]) -> Iterator[tuple[str, int, Array]]:
        """(slot, first position, float64 values) for every part of the named slots."""
        if self.values:
            for name in names:
                values = self._flat.get(name)
                if values is None:
                    values = flat(self.values[name])
                for start in range(0, values.size, CHUNK):
                    yield name, start, values[start : start + CHUNK]
            return
        assert self.pointwise is not None
        for start, block in self.pointwise.blocks(2 * CHUNK):
            slots = block.reference()
            definition.repair(block, slots)
            for name in names:
                yield name, start, flat(slots[name])

    def again(self, tensors: Sequence[Tensor], cotangents: Cotangents | None) -> Slots:
        """The reference on other float64 inputs, which it takes over."""
        return evaluate_wide(self.case, tensors, cotangents, self.updated)

    def wide_inputs(self) -> list[Tensor]:
        return wide_inputs(self.case, self.tensors)

    def _compute(self) -> Iterator[None]:
        case, dtypes = self.case, self._dtypes(self.tensors)
        wide_case, wide, in_float64 = with_wide_dtypes(case), self.wide_inputs(), InFloat64(case)
        yield
        with in_float64:
            run = Evaluation(wide_case, wide, case.grad)
        self.values = run.values()
        yield
        self._expect(run, dtypes, None)
        if self.cotangents is not None:
            yield
            try:
                with in_float64:
                    self.values |= run.gradients(self.cotangents)
            except Exception as error:
                self.cotangents = None
                self.no_gradient = f"the reference's backward raised {describe(error)}"
        yield
        self._expect_gradients()
        if len(self.tensors) > 1 and not case.traits.elementwise:
            self._expect_updates(run)
        del run, wide
        if case.traits.elementwise and not self._all_finite():
            self.in_doubt = True
            yield
            if self.pointwise is not None:
                self.unknown, self._flat = definition.repair(self.pointwise, self.values), {}

    def _all_finite(self) -> bool:
        if any(
            tensor.numel() > CHUNK or tensor.dtype is not torch.float64 for tensor in self.values.values()
        ):
            return not definition.in_doubt(self.values)
        self._flat = {name: flat(tensor) for name, tensor in self.values.items()}
        return all(map(is_finite, self._flat.values()))

    def _plan_stream(self) -> bool:
        """Learn a large elementwise case's shapes and dtypes from its first few elements."""
        case = self.case
        if not case.traits.elementwise or not self.tensors or max(t.numel() for t in self.tensors) < STREAMED:
            return False
        shape = tuple(max(self.tensors, key=Tensor.numel).shape)
        whole = all(spec.shape == shape or (spec.numel == 1 and not spec.grad) for _, spec in case.inputs)
        points = Pointwise.of(case, self.tensors, None, shape) if whole else None
        if points is None:
            return False
        _, head = next(points.blocks(16))
        with InFloat64(case):
            run = Evaluation(with_wide_dtypes(case), wide_inputs(case, head.tensors), case.grad)
        if any(output.shape != head.shape for output in run.outputs):
            return False
        self._expect(run, self._dtypes(head.tensors), shape)
        self._expect_gradients()
        return True

    def _expect(
        self, run: Evaluation, dtypes: list[torch.dtype] | None, shape: tuple[int, ...] | None
    ) -> None:
        if not run.outputs:
            raise CannotJudge("the operator returns no tensor")
        if dtypes is None or len(dtypes) != len(run.outputs):
            own = common_dtype(self.tensors)
            dtypes = [own if output.dtype == wide_dtype(own) else output.dtype for output in run.outputs]
        cotangents: list[Tensor | None] = []
        for index, (output, dtype) in enumerate(zip(run.outputs, dtypes, strict=True)):
            name, expected = output_name(index, len(dtypes)), Expected(shape or tuple(output.shape), dtype)
            self.outputs.append(name)
            self.expected[name] = expected
            cotangents.append(self._cotangent(index, expected) if output.requires_grad else None)
            if output.requires_grad:
                self.cotangents = cotangents

    def _cotangent(self, index: int, output: Expected) -> Tensor:
        if self.seed is None:
            return torch.ones(output.shape, dtype=output.dtype)
        return make_cotangent(self.written, self.seed, index, *output)

    def _expect_gradients(self) -> None:
        if self.cotangents is not None:
            for (label, spec), tensor in zip(self.case.inputs, self.tensors, strict=True):
                if spec.grad:
                    self.expected[grad_name(label)] = Expected(spec.shape, tensor.dtype)

    def _expect_updates(self, run: Evaluation) -> None:
        # A write may leave the values as they were, or the tensor's version. Only inputs after the first
        # and without a gradient can be state of this kind.
        inputs = list(zip(self.case.inputs, self.tensors, run.tensors, strict=True))
        for (label, spec), before, after in inputs[max(1, len(self.case.targets)) :]:
            if not spec.grad and (after._version or not same_bits(before.to(after.dtype), after.detach())):
                name = f"updated[{label}]"
                self.updated.append(name)
                self.values[name] = after.detach()
                self.expected[name] = Expected(spec.shape, before.dtype)

    def _dtypes(self, tensors: Sequence[Tensor]) -> list[torch.dtype] | None:
        """What torch returns at the case's dtype; None if the CPU has no kernel for that dtype."""
        case = self.written
        key = (
            case.reference or case.function,
            map_leaves(case.args, _type_of),
            *((name, map_leaves(arg, _type_of)) for name, arg in (case.kwargs | (case.init or {})).items()),
            *(spec.dtype for spec in case.state.values()),
        )
        if key not in _output_dtypes:
            try:
                run = Evaluation(case, [tensor.clone() for tensor in tensors], grad=False)
            except RuntimeError as error:
                if "not implemented for" in str(error) or isinstance(error, NotImplementedError):
                    return None
                raise
            _output_dtypes[key] = [output.dtype for output in run.outputs]
        return _output_dtypes[key]


def _type_of(arg: Arg) -> Hashable:
    """As much of an argument as can bear on the dtypes of the result."""
    if isinstance(arg, TensorSpec):
        return arg.dtype, bool(arg.shape)
    return type(arg).__name__ if type(arg) in (int, float, complex) else repr(arg)
