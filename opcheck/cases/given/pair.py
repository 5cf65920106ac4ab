"""A kernel and its reference as two functions of the same named tensors, and the case of the given call."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import torch
from torch import Tensor

from opcheck.cases.contract import bound_by
from opcheck.cases.data.recorded import record
from opcheck.cases.given.arguments import Arguments
from opcheck.cases.given.modules import ModuleState, matched, module_of
from opcheck.cases.given.writes import blanked, effects
from opcheck.cases.operators.resolve import lending
from opcheck.core import dtypes
from opcheck.core.call import PACKED_FLOAT4, flatten
from opcheck.core.case import Case, TensorSpec
from opcheck.core.contract import Contract
from opcheck.core.tracebacks import place_of
from opcheck.core.widening import is_widening
from opcheck.errors import UsageError, describe
from opcheck.spec.contract import Labels, from_python, read_contract


class Pair:
    """`kernel` and `reference` take a case's keyword arguments. Call them only inside `lent`."""

    def __init__(
        self,
        kernel: Any,
        reference: Any,
        inputs: Any,
        kwargs: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        device: str = "cpu",
        grad: bool = True,
        contract: Any = None,
    ) -> None:
        self._kernel, self._reference = _callable(kernel, "kernel"), _callable(reference, "reference")
        self.name, self._grad = name or name_of(kernel, "kernel"), grad
        self.arguments = Arguments(inputs, kwargs or {}, self._reference)
        #: Everything that a case holds, by label. The tensors are the user's: never write to them.
        self.values = dict(self.arguments.values)
        #: For each side: its modules, each with the label for each of its tensors' names.
        self._kernel_modules: list[tuple[ModuleState, dict[str, str]]] = []
        self._reference_modules: list[tuple[ModuleState, dict[str, str]]] = []
        self._adopt_sides()
        self._packed = [
            k for k, v in self.values.items() if isinstance(v, Tensor) and v.dtype is PACKED_FLOAT4
        ]
        self.values |= {label: self.values[label].view(torch.uint8) for label in self._packed}
        self.tensors = {label: value for label, value in self.values.items() if isinstance(value, Tensor)}
        if not self.tensors:
            raise UsageError("inputs: there is no tensor among them")
        for label, tensor in self.tensors.items():
            _check_tensor(label, tensor)
        elsewhere = [str(tensor.device) for tensor in self.tensors.values() if not tensor.is_cpu]
        #: Where the kernel's tensors are. Those that the user left on the host beside others stay there.
        self.device = device if device != "cpu" or not elsewhere else elsewhere[0]
        self._on_host = {label for label, tensor in self.tensors.items() if tensor.is_cpu and elsewhere}
        shapes = {label: tuple(tensor.shape) for label, tensor in self.tensors.items()}
        self.contract = read_contract(
            from_python(contract), Labels(shapes, self.values.keys() - shapes.keys())
        )
        #: The labels of the inputs that either side writes to, once `find_writes` has looked.
        self.written = set(self.contract.overwrites)
        #: Those of which the reference gets copies to write to, since a gradient is taken through them.
        self._rewritten: Sequence[str] = ()

    def find_writes(self, may_call_kernel: bool) -> None:
        """Where the results are in the inputs, the contract need not say so."""
        try:
            theirs = effects(self.reference, self.values)
        except Exception as error:
            raise reference_raised("on the given inputs", error) from error
        tracked = [label for label in theirs.written if self._grad and self.tensors[label].requires_grad]
        results = self._rewritten = theirs.written if tracked and not theirs.returns else tracked
        if may_call_kernel and theirs.returns and not self.contract.overwrites_inputs:
            # What it raises shows again when it is judged.
            with contextlib.suppress(Exception):
                ours = effects(self.kernel, self.values, self.device)
                results = results if ours.returns else [k for k in ours.written if k not in self.state]
        overwrites = tuple(dict.fromkeys((*self.contract.overwrites, *results)))
        self.contract = msgspec.structs.replace(self.contract, overwrites=overwrites)
        self.written |= {*overwrites, *theirs.written}
        for label in self.written.intersection(self.tensors) - self.state:
            with contextlib.suppress(Exception):
                self.values[label] = self.tensors[label] = blanked(self.reference, self.values, label)

    @property
    def state(self) -> set[str]:
        """The labels of modules' parameters and buffers."""
        return self.values.keys() - self.arguments.values.keys()

    @property
    def fixed(self) -> set[str]:
        """The labels of the tensors whose sizes stay. A module may have them in its attributes too."""
        return self.state

    def kernel(self, /, **values: Any) -> Any:
        return self._call(self._kernel, self._kernel_modules, values)

    def reference(self, /, **values: Any) -> Any:
        """Takes and gives host tensors. At their own dtypes it runs where the user's are."""
        for state, _ in self._reference_modules:
            state.restore()
        moves = self.device != "cpu" and not is_widening()
        if moves:
            values = {k: v.to(self.device) if isinstance(v, Tensor) else v for k, v in values.items()}
        values |= {label: values[label].clone() for label in self._rewritten}
        with uncompiled():
            result = self._call(self._reference, self._reference_modules, values)
        if result is None and self._rewritten:
            result = [values[label] for label in self.contract.overwrites if label in self._rewritten]
        return [tensor.cpu() for tensor in flatten(result)] if moves else result

    @contextlib.contextmanager
    def lent(self, name: str) -> Iterator[None]:
        """Meanwhile a case's `reference` can be `name`. Afterwards the modules are as they were."""
        try:
            with lending(name, self.reference):
                yield
        finally:
            for state, _ in (*self._kernel_modules, *self._reference_modules):
                state.restore()

    def given(self, reference: str, dtype: str | None = None) -> Case:
        """The user's own call, as yet with no id. With `dtype`, tensors of the main dtype are cast to it."""
        kinds = [tensor.dtype for tensor in self.tensors.values()]
        # Beside a float8 operand, the scales or the activations say what the call is in.
        main = max(kinds, key=lambda kind: (kind.is_floating_point or kind.is_complex, kind.itemsize > 1))
        wanted = getattr(torch, dtype) if dtype else main
        kwargs, first = dict(self.values), dict[int, str]()
        for label, tensor in self.tensors.items():
            other = first.setdefault(id(tensor), label)
            if other == label:
                kwargs[label] = _described(
                    tensor, wanted if tensor.dtype == main else tensor.dtype, self._grad
                )
            else:
                kwargs[other] = replace(kwargs[other], memory=other)
                kwargs[label] = replace(kwargs[other], grad=False)
        case = Case("", self.name, self.name, _dtype_name(wanted), kwargs=kwargs, reference=reference)
        return case if self.contract == Contract() else bound_by(case, self.contract)

    def _call(
        self, function: Any, modules: list[tuple[ModuleState, dict[str, str]]], values: dict[str, Any]
    ) -> Any:
        if missing := self.values.keys() - values.keys():
            raise TypeError(f"the call lacks {', '.join(sorted(missing))}")
        values |= {label: values[label].cpu() for label in self._on_host}
        values |= {label: values[label].view(PACKED_FLOAT4) for label in self._packed}
        for state, labels in modules:
            state.put({name: values[label] for name, label in labels.items()})
        args, kwargs = self.arguments.rebuilt(values)
        return function(*args, **kwargs)

    def _adopt_arguments(self) -> None:
        for label, module in self.arguments.modules.items():
            state = ModuleState(module)
            both = state, self._adopt(state, f"{label}.")
            self._kernel_modules.append(both)
            self._reference_modules.append(both)

    def _adopt_sides(self) -> None:
        if self._kernel == self._reference:
            raise UsageError(
                "the kernel is its own reference, so nothing would be compared; "
                'to try it on a backend, give backend="inductor" or another in place of the reference'
            )
        self._adopt_arguments()
        found = map(module_of, (self._kernel, self._reference))
        ours, theirs = (None if module is None else ModuleState(module) for module in found)
        if ours and theirs:
            names, labels = matched(ours, theirs), self._adopt(theirs)
            self._kernel_modules.append((ours, {name: labels[other] for name, other in names.items()}))
            self._reference_modules.append((theirs, labels))
        elif lone := ours or theirs:
            # A function can only have reached for the module's tensors, or for copies of them.
            (self._kernel_modules if ours else self._reference_modules).append((lone, {}))

    def _adopt(self, state: ModuleState, prefix: str = "") -> dict[str, str]:
        known = {id(value): label for label, value in self.values.items() if isinstance(value, Tensor)}
        labels = {}
        for name, tensor in state.tensors.items():
            own = f"self.{prefix}{name}" if prefix + name in self.values else prefix + name
            labels[name] = known.get(id(tensor), own)
            self.values[labels[name]] = tensor
        return labels


def uncompiled() -> contextlib.AbstractContextManager[object]:
    """Compiled code hides its steps, and would be compiled again for each variation."""
    is_loaded = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if is_loaded else contextlib.nullcontext()


def reference_raised(where: str, error: Exception) -> UsageError:
    return UsageError(f"the reference raised {where}: {describe(error)}{place_of(error)}")


def _callable(function: Any, role: str) -> Callable[..., Any]:
    if isinstance(function, type) and issubclass(function, torch.autograd.Function):
        return function.apply
    if isinstance(function, type) and issubclass(function, torch.nn.Module):
        raise UsageError(f"the {role} is the class {function.__name__}; give an instance of it")
    if not callable(function):
        raise UsageError(f"the {role} is a {type(function).__name__}, which cannot be called")
    return function


def name_of(kernel: Any, otherwise: str) -> str:
    kernel = getattr(kernel, "func", kernel)
    owner = getattr(kernel, "__self__", None)
    kernel = owner if isinstance(owner, (type, torch.nn.Module)) else kernel
    name = getattr(kernel, "__name__", type(kernel).__name__)
    return name if re.fullmatch(r"[\w.]+", name) else otherwise


def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _check_tensor(label: str, tensor: Tensor) -> None:
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_meta:
        raise UsageError(f"input {label} is a sparse, nested or meta tensor; opcheck takes only dense ones")
    if dtypes.canonical(str(tensor.dtype)) is None:
        raise UsageError(f"input {label}: {dtypes.why_unknown(_dtype_name(tensor.dtype))}")


def _described(tensor: Tensor, dtype: torch.dtype, grad: bool) -> TensorSpec:
    shape, name = tuple(tensor.shape), _dtype_name(dtype)
    host = tensor.detach().to("cpu", dtype).resolve_conj().resolve_neg()
    memory = host.reshape(-1).clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
    spec = TensorSpec(shape, name, record(memory, name, shape))
    spec = replace(spec, grad=grad and tensor.requires_grad and dtypes.differentiable(name))
    return spec if tensor.is_contiguous() else replace(spec, layout="strided", strides=tensor.stride())
