"""Makes a case's tensors, learns what a backend owes, and gives the acceptance for each of those."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from opcheck.cases.data.tensors import make_cotangent
from opcheck.core.case import Arg, Case, TensorSpec, map_leaves
from opcheck.core.settings import Settings
from opcheck.core.tracebacks import place_of
from opcheck.errors import CannotJudge, OperatorMissing, describe
from opcheck.oracle.acceptance import Acceptance, Context
from opcheck.oracle.arrays import flat, same_bits, wide_dtype
from opcheck.oracle.casts import common_dtype, pinned
from opcheck.oracle.definitions.evaluate import repaired
from opcheck.oracle.evaluate import (
    Cotangents,
    Evaluation,
    Slots,
    grad_name,
    in_float64,
    output_name,
    second_grad_name,
    with_wide_dtypes,
)
from opcheck.oracle.precision import chosen
from opcheck.oracle.primitives import StepRecorder
from opcheck.oracle.reference import Pointwise, Reference, Slot
from opcheck.oracle.torch_cpu import TorchCpu

#: Above this many elements an elementwise reference is never held whole, but made in blocks.
STREAMED, _BLOCK = 1 << 21, 1 << 17
_NO_DERIVATIVE = re.compile("not differentiable with respect to|derivative for")
_NO_KERNEL = re.compile("not implemented for|Could not run")


class ReferenceRaised(CannotJudge):
    """torch refuses the call, and not merely for want of a kernel."""


def oracle_for(case: Case, tensors: Sequence[Tensor], settings: Settings) -> Oracle:
    """`grad: true` means every input that has a derivative. torch says which by refusing the others."""

    def unless_refused(case: Case) -> Oracle | None:
        try:
            oracle = Oracle(case, tensors, settings)
        except CannotJudge as reason:
            if case.grad and _NO_DERIVATIVE.search(str(reason)):
                return None
            raise
        return None if _NO_DERIVATIVE.search(oracle.no_gradient or "") else oracle

    if (whole := unless_refused(case)) is not None:
        return whole
    wanted = [position for position, (_, spec) in enumerate(case.inputs) if spec.grad]
    possible = [p for p in wanted if len(wanted) > 1 and unless_refused(_differentiated_by(case, [p]))]
    return Oracle(_differentiated_by(case, possible), tensors, settings)


class Oracle:
    """Raises `CannotJudge` if torch itself cannot make the call. Unless given, cotangents are drawn."""

    def __init__(
        self, case: Case, tensors: Sequence[Tensor], settings: Settings, cotangents: Cotangents = ()
    ) -> None:
        self.case, self.settings, self._cotangents = case, settings, cotangents
        #: Every tensor that a backend owes, outputs first.
        self.slots: dict[str, Slot] = {}
        self.outputs: list[str] = []
        #: Why gradients that were asked for cannot be judged.
        self.no_gradient: str | None = None
        #: The right answers. Empty if they are made in blocks.
        self.values: Slots = {}
        try:
            self.reference = reference = Reference(pinned(case, tensors), tensors, None)
            stream = torch.get_rng_state()
            self._compute()
            self.is_random = not torch.equal(stream, torch.get_rng_state()) and _depends_on_chance(reference)
        except (CannotJudge, OperatorMissing, MemoryError):
            raise
        except Exception as error:
            lacking = isinstance(error, NotImplementedError) or _NO_KERNEL.search(str(error))
            kind = CannotJudge if lacking else ReferenceRaised
            raise kind(f"the reference raised {describe(error)}{place_of(error)}") from error
        # A closure, since a method would keep the oracle's tensors alive in a reference cycle.
        shape, plain = self.slots[self.outputs[0]].shape if self.outputs else None, self.values
        self.pointwise = cache(lambda: None if shape is None else _pointwise(reference, shape, plain))
        self.torch_cpu = TorchCpu(case, reference, len(self.outputs))
        self._context = Context(case, self.slots, self.torch_cpu, self.pointwise, self.is_random)
        if case.traits.elementwise:
            self.values = repaired(self.pointwise, plain)

    def acceptances(self, names: Collection[str]) -> Iterator[Acceptance]:
        """For each of these tensors, in one part or in consecutive ones."""
        for reference, values, start in self._parts():
            for name in names:
                expected = flat(values[name])
                precision = chosen(self.slots[name].dtype, self.settings, self.case.tolerance)
                positions = range(start, start + expected.size)
                yield Acceptance(self._context, name, precision, reference, expected, positions)

    def _parts(self) -> Iterator[tuple[Reference, Slots, int]]:
        if self.values:
            yield self.reference, self.values, 0
        elif (points := self.pointwise()) is not None:
            for start in range(0, points.size, _BLOCK):
                block = points.select(range(start, min(start + _BLOCK, points.size)))
                yield block, repaired(lambda: block, block.values), start  # noqa: B023

    def _compute(self) -> None:
        reference, head = self.reference, _head(self.reference)
        if head is not None:
            run, dtypes = self._forward(head)
            if run.outputs and all(output.shape == head.shape for output in run.outputs):
                self._expect(run, dtypes, tuple(max(reference.tensors, key=Tensor.numel).shape))
                self._expect_gradients()
                return
        run, dtypes = self._forward(reference)
        self.values = reference.values = run.values()
        self._expect(run, dtypes, None)
        if reference.cotangents is not None:
            try:
                with in_float64(self.case):
                    self.values |= run.gradients(reference.cotangents)
            except Exception as error:
                reference.cotangents = None
                self.no_gradient = f"the reference's backward raised {describe(error)}"
        self._expect_gradients()
        if not self.case.traits.elementwise or not run.outputs:
            self._expect_updates(run)
        if not self.slots:
            raise CannotJudge("the operator returns no tensor, and writes to none")

    def _forward(self, reference: Reference) -> tuple[Evaluation, list[torch.dtype]]:
        """The call in float64, and the dtypes that torch returns at the case's own."""
        try:
            own = Evaluation(self.case, [tensor.clone() for tensor in reference.tensors], grad=False)
            dtypes = [output.dtype for output in own.outputs]
            del own
        except RuntimeError as error:
            if "not implemented for" not in str(error) and not isinstance(error, NotImplementedError):
                raise
            dtypes = []
        with in_float64(self.case):
            case = with_wide_dtypes(reference.case)
            run = Evaluation(case, reference.wide_inputs(), case.grad)
        if len(dtypes) != len(run.outputs):
            common = common_dtype(reference.tensors)
            dtypes = [common if out.dtype == wide_dtype(common) else out.dtype for out in run.outputs]
        return run, _as_promised(self.case, dtypes)

    def _expect(self, run: Evaluation, dtypes: list[torch.dtype], shape: tuple[int, ...] | None) -> None:
        cotangents: list[Tensor | None] = []
        for index, (output, dtype) in enumerate(zip(run.outputs, dtypes, strict=True)):
            name, slot = output_name(index, len(dtypes)), Slot(shape or tuple(output.shape), dtype)
            self.outputs.append(name)
            self.slots[name] = slot
            seeded = output.requires_grad and index in (self.case.cotangent_for or (index,))
            cotangents.append(self._cotangent(index, slot) if seeded else None)
            if seeded:
                self.reference.cotangents = cotangents
        for index in self.case.cotangent_for if self.case.grad else ():
            if index >= len(cotangents) or cotangents[index] is None:
                raise CannotJudge(f"`cotangent_for` names output {index}, which has no gradient")

    def _cotangent(self, index: int, output: Slot) -> Tensor:
        if index < len(self._cotangents) and (given := self._cotangents[index]) is not None:
            return given
        # In a sweep the error must depend on the input alone.
        if self.settings.sweep_bins:
            return torch.ones(output.shape, dtype=output.dtype)
        return make_cotangent(self.case, self.settings.seed, index, *output)

    def _expect_gradients(self) -> None:
        cotangents = self.reference.cotangents or ()
        inputs = zip(self.case.inputs, self.reference.tensors, strict=True)
        sources = {label: tensor for (label, spec), tensor in inputs if spec.grad and cotangents}
        named = {grad_name(label): tensor for label, tensor in sources.items()}
        if self.case.backward == "second_order":
            sources |= {f"cotangent.{index}": c for index, c in enumerate(cotangents) if c is not None}
            second = zip(map(second_grad_name, sources), sources.values(), strict=True)
            named |= {name: tensor for name, tensor in second if name in self.values}
        self.slots |= {name: Slot(tuple(tensor.shape), tensor.dtype) for name, tensor in named.items()}

    def _expect_updates(self, run: Evaluation) -> None:
        # A write may leave the values as they were, or the tensor's version. Outside a program, only inputs
        # without a gradient can be such state, and in an operator of torch's with a result, not the first.
        case = self.case
        first = int(bool(run.outputs) and not case.reference and not case.is_program)
        for at in range(max(first, len(case.targets)), len(case.inputs)):
            (label, spec), before, after = case.inputs[at], self.reference.tensors[at], run.tensors[at]
            if spec.grad and not case.is_program:
                continue
            if at in run.written or not same_bits(before.to(after.dtype), after.detach()):
                name = f"updated[{label}]"
                self.reference.updated = [*self.reference.updated, name]
                self.values[name], self.slots[name] = after.detach(), Slot(tuple(after.shape), before.dtype)


def _as_promised(case: Case, dtypes: list[torch.dtype]) -> list[torch.dtype]:
    own = [getattr(torch, name) for name in case.contract.output_dtype] if case.contract else []
    if len(own) == 1 < len(dtypes):
        return [own[0] if dtype.is_floating_point else dtype for dtype in dtypes]
    if own and len(own) != len(dtypes):
        raise CannotJudge(
            f"the contract has {len(own)} output dtypes, and the reference {len(dtypes)} outputs"
        )
    return own or dtypes


def _depends_on_chance(drew: Reference) -> bool:
    """A module draws its initial parameters, which is harmless if the case replaces them all."""
    if drew.case.init is None:
        return True
    with torch.random.fork_rng(devices=()):
        with StepRecorder() as recorder:
            torch.manual_seed(1)
            first = replace(drew).values
        torch.manual_seed(2)
        second = replace(drew).values
    draws = recorder.draws - {"uniform", "normal"}
    return bool(draws) or not all(same_bits(first[name], second[name]) for name in first)


def _head(whole: Reference) -> Pointwise | None:
    """The first few elements of a case that can be made in blocks. They tell its shapes and dtypes."""
    specs = [spec for _, spec in whole.case.inputs]
    if not whole.case.traits.elementwise or max((spec.numel for spec in specs), default=0) < STREAMED:
        return None
    shape = max(specs, key=lambda spec: spec.numel).shape
    alike = all(spec.shape == shape or (spec.shape in ((), (1,)) and not spec.grad) for spec in specs)
    points = Pointwise.of(whole, shape) if alike else None
    return points and points.select(range(16))


def _pointwise(whole: Reference, output: tuple[int, ...], values: Slots) -> Pointwise | None:
    points = Pointwise.of(whole, output) if whole.case.traits.elementwise else None
    return points if points is not None and (not values or points.reproduces(values)) else None


def _differentiated_by(case: Case, positions: Collection[int]) -> Case:
    count = iter(range(len(case.inputs)))

    def change(arg: Arg) -> Arg:
        return replace(arg, grad=next(count) in positions) if isinstance(arg, TensorSpec) else arg

    args = map_leaves(case.args, change)
    kwargs = {name: map_leaves(arg, change) for name, arg in case.kwargs.items()}
    return replace(case, args=args, kwargs=kwargs, state={name: change(t) for name, t in case.state.items()})
