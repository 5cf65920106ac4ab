"""The two workers. One asks the oracle what a case owes; the other makes that call on the device."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, cast

import torch

from opcheck.backends.base import Call, Refusal
from opcheck.backends.devices.accelerator import Accelerator
from opcheck.backends.devices.host import HOST, Device, Phase
from opcheck.backends.devices.host_work import refuse_host_work
from opcheck.backends.devices.lookup import open_device
from opcheck.backends.eager import run_eager
from opcheck.cases.data.tensors import make_cotangent, make_inputs
from opcheck.cases.operators.resolve import allow_modules, is_own_reference, resolve
from opcheck.cases.unfit import Unfit
from opcheck.core.case import Case
from opcheck.core.settings import Settings
from opcheck.coverage.dispatcher import Kernels, gives_values, profiler
from opcheck.coverage.probes import Launch, Probe, Trace
from opcheck.coverage.samples import Compared
from opcheck.errors import CannotJudge, OperatorMissing, UsageError
from opcheck.oracle.chance.reading import is_readable
from opcheck.oracle.evaluate import is_grad
from opcheck.oracle.oracle import oracle_for


def native_operators(name: str, options: Mapping[str, str], modules: Sequence[str]) -> dict[str, bool]:
    """Each with whether it gives values."""
    allow_modules(modules)
    open_device(name, options)
    profiler()
    return {operator: gives_values(operator) for operator in Kernels(name.partition(":")[0]).operators}


class Prober:
    """Runs in a process that loads no backend, as the oracle must."""

    spent = False

    def __init__(self, seed: int, modules: Sequence[str]) -> None:
        torch.set_num_threads(1)
        allow_modules(modules)
        self._settings = Settings(seed)

    def __call__(self, sample: tuple[Case, Compared]) -> Probe | None:
        case, allowed = sample
        if isinstance(case, Unfit):
            return None
        try:
            oracle = oracle_for(case, make_inputs(case, self._settings.seed), self._settings)
        except (CannotJudge, OperatorMissing, UsageError, MemoryError):
            return None
        slots = [oracle.slots[name] for name in oracle.outputs]
        outputs = [(slot.shape, str(slot.dtype).removeprefix("torch.")) for slot in slots]
        seeded = [cotangent is not None for cotangent in oracle.reference.cotangents or ()]
        # A kernel that returns nothing is judged by the inputs that it writes to.
        has_values = any(0 not in slot.shape for name, slot in oracle.slots.items() if not is_grad(name))
        judged = has_values and (not oracle.is_random or is_readable(oracle))
        compared = Compared(judged and allowed.forward, judged and allowed.backward)
        return Probe(oracle.case, outputs, seeded, compared)


class Tracer:
    def __init__(self, name: str, options: Mapping[str, str], seed: int, modules: Sequence[str]) -> None:
        torch.set_num_threads(1)
        # Otherwise each start and stop of the profiler prints a line.
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")
        allow_modules(modules)
        self._device, self._seed = open_device(name, options), seed
        self._kernels = Kernels(name.partition(":")[0])

    @property
    def spent(self) -> bool:
        return self._device.spent

    def __call__(self, probe: Probe) -> Trace:
        case, device = probe.case, _Profiled(self._device, self._kernels)
        outputs = [(shape, getattr(torch, dtype)) for shape, dtype in probe.outputs]
        cotangents = [
            make_cotangent(case, self._seed, index, *outputs[index]) if seeded else None
            for index, seeded in enumerate(probe.seeded)
        ]
        out = [torch.empty(shape, dtype=dtype, device="meta") for shape, dtype in outputs]
        call = Call(case, make_inputs(case, self._seed), cotangents or None, out * (case.form == "out"))
        compared = Compared(False, False)
        with suppress(Refusal, CannotJudge, OperatorMissing):
            function = resolve(case.function)
            outcome = run_eager(call, function, cast(Device, device))
            if not (self._device is HOST and is_own_reference(case, function)):
                has_grads = isinstance(outcome.grads, list) and any(g is not None for g in outcome.grads)
                compared = Compared(probe.compared.forward, probe.compared.backward and has_grads)
        return Trace(case.op, device.launches["forward"], device.launches["backward"], compared)


class _Profiled:
    """A device whose calls are profiled. Their values are not read, so nothing is poisoned or repeated."""

    def __init__(self, device: Device, kernels: Kernels) -> None:
        self._device, self._kernels = device, kernels
        self.launches: dict[Phase, set[Launch]] = {"forward": set(), "backward": set()}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)

    def repeat(self, *_: object) -> None:
        pass

    @contextmanager
    def running(self, case: Case, phase: Phase) -> Iterator[None]:
        device = self._device if isinstance(self._device, Accelerator) else None
        profile = profiler()
        try:
            with profile, device.target if device and not case.inputs else nullcontext():
                yield
                if device:
                    device.synchronize()
        finally:
            events = profile.kineto_results.experimental_event_tree()
            self.launches[phase].update(self._kernels.launches(events, case.dtype))
        refuse_host_work(case, events)
