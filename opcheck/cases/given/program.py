"""A function that a backend runs as a whole, and that in float64 is its own reference."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import msgspec
import torch
from torch import Tensor

from opcheck.cases.given.casts import Casts, RecordingCasts, ReplayingCasts
from opcheck.cases.given.memory import shared_memory, storage_of
from opcheck.cases.given.modules import ModuleState, module_of
from opcheck.cases.given.pair import Pair, name_of, reference_raised, uncompiled
from opcheck.cases.given.writes import effects
from opcheck.cases.operators.resolve import lending
from opcheck.core.call import Staged, flatten
from opcheck.core.case import PROGRAM, Case
from opcheck.core.contract import OTHERS
from opcheck.core.widening import is_widening
from opcheck.errors import UsageError


class Program(Pair):
    """Inputs that share memory are one input of its cases.

    Without `has_layouts`, as for an exported graph, each input is a contiguous tensor of its own.
    """

    def __init__(
        self,
        function: Any,
        inputs: Any,
        kwargs: Mapping[str, Any] | None = None,
        *,
        grad: bool = True,
        contract: Any = None,
        has_layouts: bool = True,
    ) -> None:
        name, self._has_layouts = name_of(function, "function"), has_layouts
        super().__init__(function, function, inputs, kwargs, name=name, grad=grad, contract=contract)
        # The backend says where it runs. The reference must not run there too.
        self.device, self._on_host = "cpu", set()
        self.tensors = {k: t.cpu() if has_layouts else t.cpu().contiguous() for k, t in self.tensors.items()}
        for label, tensor in self.tensors.items():
            self.values[label] = self.tensors[label] = tensor.detach().requires_grad_(
                self.values[label].requires_grad
            )
        layouts = self.contract.layouts if has_layouts else {OTHERS: ("contiguous",)}
        layouts = layouts | dict.fromkeys(sorted(self._memories), ("contiguous",))
        self.contract = msgspec.structs.replace(self.contract, layouts=layouts)
        self._casts: Casts = {}
        #: The inputs that count as results too, since a gradient can flow back through what they are given.
        self._carriers: list[str] = []

    @property
    def state(self) -> set[str]:
        return super().state - self._memories

    @property
    def fixed(self) -> set[str]:
        return self.state | self._memories

    @property
    def _memories(self) -> set[str]:
        """The labels of the tensors that other inputs are views of."""
        return {view.memory for view in self._views.values() if view.place}

    def find_writes(self, may_call_kernel: bool) -> None:
        try:
            with _repeatably():
                first = effects(self.reference, self.values)
            with _repeatably():
                second = effects(self.reference, self.values)
            self._carriers = self._find_carriers(first.written)
        except Exception as error:
            raise reference_raised("on the given inputs", error) from error
        if first != second:
            raise UsageError(
                f"{self.name} gives other results on a second call, so it cannot be its own reference; "
                "pass the tensors that it keeps between calls among its inputs"
            )
        for one, other in self._reinterpreted:
            if one in first.written or other in first.written:
                raise UsageError(
                    f"inputs {one} and {other} are one memory in two dtypes, and {self.name} writes to it; "
                    "pass one of them, and take the view inside the function"
                )
        self.written = set(first.written)
        self.contract = msgspec.structs.replace(self.contract, overwrites=first.written)

    def kernel(self, /, **values: Any) -> Any:
        return self._around(self._kernel, values)

    def reference(self, /, **values: Any) -> Any:
        with uncompiled(), ReplayingCasts(self._casts) if is_widening() else contextlib.nullcontext():
            return self.kernel(**values)

    @contextlib.contextmanager
    def lent(self, name: str) -> Iterator[None]:
        with super().lent(name), lending(PROGRAM + name, Staged(self._kernel, self._around, self.state)):
            yield

    def given(self, reference: str, dtype: str | None = None) -> Case:
        """From now on `reference` copies where the function does in this dtype."""
        case = replace(super().given(reference, dtype), function=PROGRAM + reference)
        cast = {label: self.tensors[label].to(getattr(torch, spec.dtype)) for label, spec in case.inputs}
        # What it raises shows again when the call is screened.
        with contextlib.suppress(Exception), RecordingCasts() as recording:
            effects(self.reference, self.values | cast)
        self._casts = recording.casts
        return case

    def _around(self, function: Callable[..., Any], values: dict[str, Any]) -> Any:
        """`function` may be compiled. Views are taken and modules filled outside it, as a user would."""
        for state, _ in self._kernel_modules:
            state.restore()
        values = dict(values)
        for label, view in self._views.items():
            values[label] = view.of(values[view.memory])
        result = self._call(function, self._kernel_modules, values)
        return [*flatten(result), *(values[label] for label in self._carriers)]

    def _find_carriers(self, written: tuple[str, ...]) -> list[str]:
        if not (self._grad and written):
            return []
        with torch.enable_grad():
            copies = {label: tensor.clone() for label, tensor in self.tensors.items()}
            results = self.reference(**self.values | copies)
        tracked = (label for label in written if copies[label].requires_grad)
        return [label for label in tracked if not any(result is copies[label] for result in results)]

    def _adopt_sides(self) -> None:
        self._adopt_arguments()
        if (module := module_of(self._kernel)) is not None:
            state = ModuleState(module)
            self._kernel_modules.append((state, self._adopt(state)))
        given = {k: v for k, v in self.arguments.values.items() if self._has_layouts and _is_dense(v)}
        added, self._views = shared_memory(given)
        self.values = {k: v for k, v in self.values.items() if k not in self._views} | added
        held = [(k, v) for k, v in self.values.items() if (k in given or k in added) and v.numel()]
        self._reinterpreted = [
            (one, other) for (one, a), (other, b) in combinations(held, 2) if storage_of(a) == storage_of(b)
        ]


def _is_dense(value: Any) -> bool:
    """Other tensors are refused afterwards."""
    return (
        isinstance(value, Tensor) and value.layout is torch.strided and not (value.is_nested or value.is_meta)
    )


@contextlib.contextmanager
def _repeatably() -> Iterator[None]:
    """Threads may add into one element in any order."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=()):
            yield
    finally:
        torch.set_num_threads(threads)
