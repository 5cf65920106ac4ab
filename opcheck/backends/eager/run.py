"""One eager call, forward and backward, in the case's layout and form."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opcheck.backends.base import Call, Outcome, Refusal
from opcheck.backends.devices.host import HOST, Device
from opcheck.backends.eager.backward import BackwardPass
from opcheck.backends.eager.memory import Ownership, Slot, find_reused, find_shared, find_views
from opcheck.cases.contract import breach
from opcheck.cases.data.tensors import as_bytes, lay_out, named, read_back
from opcheck.core.call import alias_of, as_function, call_module, construct, flatten, invoke, makes_module
from opcheck.core.formats import is_narrow
from opcheck.errors import CannotJudge


def run_eager(call: Call, function: Callable[..., Any], device: Device = HOST) -> Outcome:
    """Run `function` on fresh copies of the call's tensors, or raise `Refusal`."""
    with _refusing(call, device):
        outcome = _Execution(call, device).outcome(function)
        _repeat(call, function, device, outcome)
        return outcome


def run_watched(call: Call, function: Callable[..., Any], device: Device = HOST) -> Outcome:
    """`run_eager` for code that may keep state. It fills in `Outcome.reused`, and undoes global switches.

    Only a kernel that may have kept the memory of a result is called more than once.
    """
    with _refusing(call, device), restoring_switches():
        if makes_module(call.case, function):
            # One instance takes all the calls, as in a model, since that is where a buffer would be kept.
            with device.running(call.case, "forward"):
                function = as_function(call.case, partial(call_module, construct(call.case, function)))
        run = _Execution(call, device, copies=True)
        outcome = run.outcome(function)
        ownership = Ownership(run.results.values())
        size = sum(t.numel() * t.element_size() for t in (*run.tensors, *run.results.values()))
        del run
        _repeat(call, function, device, outcome)
        if ownership.may_be_kept() and not device.spent:
            again = call if isinstance(outcome.grads, list) else replace(call, cotangents=None)
            # A write of the same numbers would not show. Halving keeps signs, orders and most domains.
            halved = list(map(_halved, call.tensors))

            def results(turn: int) -> dict[Slot, Tensor]:
                try:
                    run = _Execution(replace(again, tensors=halved) if turn else again, device)
                    run.outcome(function)
                except Exception as error:
                    # An arena or a device may run out of room for so many results, which is no fault.
                    refusal = device.refusal(error)
                    if device.spent:
                        raise refusal from error
                    return {}
                return run.results

            outcome.reused = find_reused(results, device.download, size)
        return outcome


def _halved(tensor: Tensor) -> Tensor:
    if is_narrow(tensor.dtype):
        return (tensor.float() / 2).to(tensor.dtype)
    return tensor / 2 if tensor.is_floating_point() or tensor.is_complex() else tensor


def _repeat(call: Call, function: Callable[..., Any], device: Device, outcome: Outcome) -> None:
    again = replace(call, cotangents=None) if isinstance(outcome.grads, Refusal) else call
    if not device.spent and not call.case.raises:
        device.repeat(outcome, lambda: _Execution(again, device).outcome(function))


@contextmanager
def restoring_switches() -> Iterator[None]:
    """What a kernel leaves switched would otherwise decide the verdicts of the cases after it."""
    before = [read() for read, _ in _SWITCHES]
    try:
        yield
    finally:
        for (read, write), value in zip(_SWITCHES, before, strict=True):
            if read() != value:
                write(value)


def _flushes_subnormals() -> bool:
    return sys.float_info.min / 2 == 0


_SWITCHES: tuple[tuple[Callable[[], Any], Callable[[Any], object]], ...] = (
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_num_threads, torch.set_num_threads),
    (_flushes_subnormals, torch.set_flush_denormal),
    *(
        (partial(torch.is_autocast_enabled, kind), partial(torch.set_autocast_enabled, kind))
        for kind in ("cpu", "cuda")
    ),
)


@contextmanager
def _refusing(call: Call, device: Device) -> Iterator[None]:
    if device.spent:
        raise Refusal("skipped", "an earlier failure left the device unusable in this process")
    if not call.case.raises and (reason := breach(call.case)):
        raise Refusal("skipped", f"the call is outside the contract: {reason}")
    device.admit(call.case)
    try:
        with torch.enable_grad():
            yield
    except (Refusal, CannotJudge):
        raise
    except Exception as error:
        raise device.refusal(error) from error


class _Execution:
    def __init__(self, call: Call, device: Device, copies: bool = False) -> None:
        self.call, self.case, self.device = call, call.case, device
        #: Whether the outcome gets copies of results that are on the host already.
        self.copies = copies
        #: The outputs and gradients as the kernel gave them, but for those in memory that it was given.
        self.results: dict[Slot, Tensor] = {}
        self.notes: list[str] = []
        #: What the operator is given, and the storage around each, if there is more than the tensor.
        self.tensors: list[Tensor] = []
        self.storages: list[Tensor | None] = []
        #: The tensors to differentiate by, under their positions.
        self.leaves: dict[int, Tensor] = {}
        for position, host in enumerate(call.tensors):
            self._place(position, host)

    def _place(self, position: int, host: Tensor) -> None:
        _, spec = self.case.inputs[position]
        if position in self.case.aliases:
            self.tensors.append(alias_of(self.case, position, self.tensors))
            self.storages.append(None)
            return
        placed, storage = lay_out(host, spec, self.device.upload)
        tensor = self.device.reformat(placed, spec, self.notes)
        self.storages.append(storage if tensor is placed else None)
        if spec.grad and self.call.cotangents is not None:
            if position in self.case.writable:
                # A leaf may not be overwritten, and its clone would lose the layout.
                self.leaves[position] = self.device.upload(host).requires_grad_()
                tensor.copy_(self.leaves[position])
            else:
                self.leaves[position] = tensor.requires_grad_()
        self.tensors.append(named(tensor, spec))

    def outcome(self, function: Callable[..., Any]) -> Outcome:
        case, device = self.case, self.device
        extra: dict[str, Any] = {}
        targets = self.tensors[: len(case.targets)]
        history = [target.grad_fn for target in targets] if targets else []
        if case.form == "out":
            targets = self._out()
            extra["out"] = targets[0] if len(targets) == 1 else tuple(targets)
        stream = None if self.call.seed is None else device.seed(self.call.seed)
        with device.running(case, "forward"):
            returned = invoke(case, function, self.tensors, **extra)
        device.check_origin(returned)
        results = flatten(returned)

        outcome = Outcome([], notes=self.notes, is_eager=True)
        outcome.drew = stream is not None and stream != device.stream()
        if targets and results:
            outcome.returned_target = len(results) >= len(targets) and all(map(_same, results, targets))
        if case.form == "out" or not results:
            results = targets or [self.tensors[at] for at in case.writable]
        fresh = {
            at: result
            for at, result in enumerate(results)
            if at >= len(targets) or not _same(result, targets[at])
        }
        outcome.views = find_views(fresh, zip((label for label, _ in case.inputs), self.tensors, strict=True))
        outcome.shared = find_shared({at: result for at, result in fresh.items() if at not in outcome.views})
        # Before the backward pass: a device that fails there may return nothing afterwards.
        outcome.outputs = [
            self._take(at, result) if at in fresh and at not in outcome.views else device.download(result)
            for at, result in enumerate(results)
        ]
        outcome.strides = {at: t.stride() for at, t in fresh.items() if _is_scattered(t)}
        if self.call.cotangents is not None:
            try:
                self._backward(outcome, results, self.call.cotangents, history)
            except Exception as error:
                refusal = (
                    error.detached() if isinstance(error, Refusal) else device.refusal(error).detached(error)
                )
                if outcome.grads is None:
                    outcome.grads = refusal
                outcome.second_grads = refusal if case.backward == "second_order" else None
        if not device.spent:
            self._read_inputs(outcome)
        return outcome

    def _out(self) -> list[Tensor]:
        targets = list(map(self.device.blank, self.call.out))
        if self.case.out_input is not None and targets:
            given = self.tensors[self.case.out_input]
            if (given.shape, given.dtype) != (targets[0].shape, targets[0].dtype):
                raise CannotJudge("the input that is given as out= has not the result's shape and dtype")
            targets[0] = given
        return targets

    def _take(self, slot: Slot, result: Tensor) -> Tensor:
        self.results[slot] = result
        host = self.device.download(result)
        return host.clone() if self.copies and result.is_cpu else host

    def _backward(
        self, outcome: Outcome, results: list[Tensor], cotangents: Sequence[Tensor | None], history: list[Any]
    ) -> None:
        case, device = self.case, self.device
        backward = BackwardPass(case, device, self.leaves, results, cotangents)
        found = backward.gradients()
        if self.leaves and device.may_lack_derivative(case):
            # An in-place operator that autograd knows nothing of leaves its input's history as it was.
            untracked = all(any(root.grad_fn is node for node in history) for root in backward.roots.values())
            if untracked or all(grad is None for grad in found.values()):
                raise Refusal("unsupported", f"{case.function} has no derivative on this device")
        outcome.grads = [
            None if (grad := found.get(position)) is None else self._take(label, grad)
            for position, (label, _) in enumerate(case.inputs)
        ]
        outcome.changed_cotangents = backward.changed_cotangents()
        # Without copies, the outcome holds the outputs themselves, and is judged as this pass left them.
        for at, before in enumerate(outcome.outputs) if self.copies else ():
            if at in self.results and not _equal(device.download(results[at]), before):
                outcome.changed_outputs.append(at)
        if case.backward == "second_order":
            outcome.second_grads = {k: device.download(g) for k, g in backward.second_order(found).items()}

    def _read_inputs(self, outcome: Outcome) -> None:
        outcome.inputs = []
        for (label, spec), tensor, storage in zip(self.case.inputs, self.tensors, self.storages, strict=True):
            if storage is None:
                outcome.inputs.append(self.device.download(tensor))
                continue
            host, overrun = read_back(self.device.download(storage), spec)
            # An in-place operator such as t_ changes the view and not the memory.
            is_view = self.case.targets or self.case.is_program
            outcome.inputs.append(self.device.download(tensor) if is_view else host)
            if overrun:
                outcome.overrun.append(label)


def _same(result: Tensor, target: Tensor) -> bool:
    """A custom autograd function may return a new object for the same memory."""
    if result is target:
        return True
    if (result.shape, result.dtype, result.stride()) != (target.shape, target.dtype, target.stride()):
        return False
    return not target.numel() or result.data_ptr() == target.data_ptr() != 0


def _equal(a: Tensor, b: Tensor) -> bool:
    """Not by digest: a tensor that NumPy has seen counts as another library's memory."""
    a, b = as_bytes(a), as_bytes(b)
    return torch.equal(a, b) or (a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all()))


def _is_scattered(output: Tensor) -> bool:
    return output.layout is torch.strided and not output.is_nested and not output.is_contiguous()
