"""Runs a case on the CPU for the oracle's own use, and names what comes out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from operator import methodcaller

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from opcheck.backends.base import Outcome
from opcheck.cases.data.tensors import arrange, make_direction, named
from opcheck.cases.operators.resolve import resolve
from opcheck.core.call import alias_of, flatten, invoke
from opcheck.core.case import Arg, Case, Constant, map_leaves
from opcheck.core.formats import is_narrow
from opcheck.core.widening import Float32Defaults
from opcheck.oracle.arrays import wide_dtype
from opcheck.oracle.products import WideningProducts
from opcheck.oracle.saturation import stated_saturation
from opcheck.report.model import SECOND_ORDER
from opcheck.spec.names import is_users_own

#: Tensors by the name of their check: `output`, `output[1]`, `grad[0]`, `updated[running_mean]`.
Slots = dict[str, Tensor]
Cotangents = Sequence[Tensor | None]

_WIDER = {
    **dict.fromkeys(("float32", "float16", "bfloat16"), "float64"),
    "complex64": "complex128",
}


def output_name(index: int, count: int) -> str:
    return "output" if count == 1 else f"output[{index}]"


def grad_name(label: str) -> str:
    return f"grad[{label}]"


def second_grad_name(label: str) -> str:
    return f"{SECOND_ORDER}[{label}]"


def is_grad(name: str) -> bool:
    return name.startswith("grad")


def is_composite(case: Case) -> bool:
    """Whether the reference is the user's own Python, whose steps a kernel may fuse, split or store."""
    name = case.reference or case.function
    return is_users_own(name) and not name.startswith("torch.ops.")


def map_arguments(case: Case, change: Callable[[Arg], Arg]) -> Case:
    """The case with `change` applied to each argument value. The case itself if nothing changes."""
    args = map_leaves(case.args, change)
    kwargs = {name: map_leaves(arg, change) for name, arg in case.kwargs.items()}
    init = case.init and {name: map_leaves(arg, change) for name, arg in case.init.items()}
    if (args, kwargs, init) == (case.args, case.kwargs, case.init):
        return case
    return replace(case, args=args, kwargs=kwargs, init=init)


def with_wide_dtypes(case: Case) -> Case:
    """`dtype=float32` would pull the reference back down, so it becomes `dtype=float64`."""
    return map_arguments(
        case, lambda arg: Constant(_WIDER.get(arg.name, arg.name)) if isinstance(arg, Constant) else arg
    )


def widened(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Copies in float64. Integers and float8 stay as they are, since a reference may ask for their bits."""
    return [t.to(dtype=t.dtype if is_narrow(t.dtype) else wide_dtype(t.dtype), copy=True) for t in tensors]


@contextmanager
def in_float64(case: Case) -> Iterator[None]:
    """Makes float64 the type of whatever an operator creates or promotes integers to."""
    # Fused float64 attention turns a NaN input into 0, and hides its steps.
    may_attend = len(case.inputs) >= 3 and not case.traits.elementwise
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with (
            sdpa_kernel(SDPBackend.MATH) if may_attend or is_composite(case) else nullcontext(),
            Float32Defaults() if is_composite(case) and case.dtype != "float64" else nullcontext(),
            WideningProducts() if is_composite(case) else nullcontext(),
        ):
            yield
    finally:
        torch.set_default_dtype(before)


class Evaluation:
    """A forward pass, kept so that the backward pass can follow once the cotangents are known.

    It takes over `tensors`: they may be written to.
    """

    def __init__(self, case: Case, tensors: Sequence[Tensor], grad: bool) -> None:
        self.case, self.tensors = case, list(tensors)
        specs = [spec for _, spec in case.inputs]
        if case.is_program:
            # Whether `reshape` gives a view, and so what a write to that changes, depends on the strides.
            self.tensors = list(map(arrange, tensors, specs))
        self._leaves = {
            grad_name(label): tensor.requires_grad_()
            for (label, spec), tensor in zip(case.inputs, self.tensors, strict=True)
            if grad and spec.grad
        }
        for position in case.targets:
            if self.tensors[position].requires_grad:
                self.tensors[position] = self.tensors[position].clone()
        for position in case.writable if case.is_program else ():
            if (leaf := self.tensors[position]).requires_grad:
                self.tensors[position] = arrange(leaf.detach(), specs[position]).copy_(leaf)
        for position in case.aliases:
            self.tensors[position] = alias_of(case, position, self.tensors)
        function = resolve(case.reference or case.function)
        versions = [tensor._version for tensor in self.tensors]
        with stated_saturation(case):
            returned = invoke(case, function, list(map(named, self.tensors, specs)))
        #: The positions of the inputs that torch has counted a write to.
        self.written = [at for at, tensor in enumerate(self.tensors) if tensor._version != versions[at]]
        # `torch._foreach_add_` and its kin return nothing; their results are what they wrote to.
        self.outputs = flatten(returned) or self.tensors[: len(case.targets)]
        # Like integers, levels have no derivative.
        self.outputs = [output.detach() if is_narrow(output.dtype) else output for output in self.outputs]
        if any(spec.names for spec in specs):
            self.outputs = list(map(methodcaller("rename", None), self.outputs))

    def values(self) -> Slots:
        count = len(self.outputs)
        return {output_name(index, count): output.detach() for index, output in enumerate(self.outputs)}

    def gradients(self, cotangents: Cotangents) -> Slots:
        """In a case of the second order, these are recorded, and their own gradients follow."""
        roots, seeds = {}, []
        for index, (output, cotangent) in enumerate(zip(self.outputs, cotangents, strict=False)):
            if cotangent is not None and output.requires_grad:
                roots[index] = output
                seeds.append(cotangent.to(dtype=output.dtype))
        if not roots:
            return {}
        if self.case.backward == "second_order":
            return self._second_order(roots, seeds)
        return _gradients(list(roots.values()), self._leaves, seeds)

    def _second_order(self, roots: dict[int, Tensor], seeds: list[Tensor]) -> Slots:
        seeds = [seed.clone().requires_grad_() for seed in seeds]
        wrt = list(self._leaves.values())
        first = torch.autograd.grad(list(roots.values()), wrt, seeds, allow_unused=True, create_graph=True)
        inputs = [(at, label) for at, (label, spec) in enumerate(self.case.inputs) if spec.grad]
        found = zip(inputs, first, strict=True)
        grads = {at: grad for (at, _), grad in found if grad is not None and grad.requires_grad}
        labels = [*(label for _, label in inputs), *(f"cotangent.{index}" for index in roots)]
        leaves = dict(zip(map(second_grad_name, labels), (*wrt, *seeds), strict=True))
        directions = [make_direction(at, grad.shape, grad.dtype) for at, grad in grads.items()]
        second = _gradients(list(grads.values()), leaves, directions) if grads else {}
        return {name: grad.detach() for name, grad in _filled(self._leaves, first).items()} | second

    def updates(self, names: Sequence[str]) -> Slots:
        after = {f"updated[{label}]": t for (label, _), t in zip(self.case.inputs, self.tensors, strict=True)}
        return {name: after[name].detach() for name in names}


def _gradients(roots: list[Tensor], leaves: Slots, seeds: list[Tensor]) -> Slots:
    return _filled(leaves, torch.autograd.grad(roots, list(leaves.values()), seeds, allow_unused=True))


def _filled(leaves: Slots, grads: Sequence[Tensor | None]) -> Slots:
    return {
        name: torch.zeros_like(leaf) if grad is None or grad._is_zerotensor() else grad.to_dense()
        for (name, leaf), grad in zip(leaves.items(), grads, strict=True)
    }


def evaluate(
    case: Case, tensors: Sequence[Tensor], cotangents: Cotangents | None, updated: Sequence[str] = ()
) -> Slots:
    """Outputs and gradients in the tensors' own dtypes. It takes over `tensors`."""
    run = Evaluation(case, tensors, cotangents is not None)
    slots = run.values() | run.updates(updated)
    return slots if cotangents is None else slots | run.gradients(cotangents)


def evaluate_wide(
    case: Case, tensors: Sequence[Tensor], cotangents: Cotangents | None, updated: Sequence[str] = ()
) -> Slots:
    """`evaluate` for tensors that are already float64."""
    with in_float64(case):
        return evaluate(with_wide_dtypes(case), tensors, cotangents, updated)


def attempt(run: Callable[[], Slots]) -> Slots:
    """torch lacks some kernels at some dtypes, and refuses some changed inputs. Those runs tell nothing."""
    try:
        return run()
    except (RuntimeError, ValueError, IndexError, TypeError, AssertionError, ArithmeticError):
        return {}


def named_results(case: Case, outcome: Outcome, outputs: int, updated: Sequence[str]) -> Slots:
    """What a backend returned, under the names of the checks."""
    slots = {output_name(index, outputs): tensor for index, tensor in enumerate(outcome.outputs[:outputs])}
    labels = [label for label, _ in case.inputs]
    if isinstance(outcome.grads, list):
        slots |= {grad_name(a): g for a, g in zip(labels, outcome.grads, strict=True) if g is not None}
    if isinstance(outcome.second_grads, dict):
        slots |= {second_grad_name(label): grad for label, grad in outcome.second_grads.items()}
    if updated and outcome.inputs is not None:
        after = {f"updated[{label}]": t for label, t in zip(labels, outcome.inputs, strict=True)}
        slots |= {name: after[name] for name in updated}
    return slots
