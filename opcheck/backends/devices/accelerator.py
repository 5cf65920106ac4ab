"""Any torch device but the host: cuda, xpu, mps, and those that extensions register."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from importlib.metadata import entry_points
from typing import Any

import torch
from torch import Tensor

from opcheck.backends.base import Outcome, Refusal
from opcheck.backends.devices.host import Device, Phase
from opcheck.backends.devices.host_work import refusing_host_work
from opcheck.backends.devices.poison import NAN, ZERO, Poison, unwritten
from opcheck.backends.faults import LEFT_UNUSABLE
from opcheck.backends.options import Option, read_options
from opcheck.cases.data.tensors import digest
from opcheck.core.case import Case
from opcheck.errors import BackendUnavailable, describe
from opcheck.report.model import BackendInfo


class UnknownDevice(BackendUnavailable):
    """Neither torch nor an installed extension has a device of this name."""


class Accelerator(Device):
    def __init__(self, kind: str, index: int, options: Mapping[str, str]) -> None:
        self.kind, self.index = kind, index
        self.options = read_options(self.options_of(kind), options)
        self.versions = {"torch": str(torch.__version__)}
        self._probes = 0
        #: Whether the call at hand took memory that was not poisoned, and whether it is being run again.
        self._met_fresh_memory = self._repeating = False
        self._load()
        #: torch.cuda or its like. Not every device has one, and none has to have every function.
        self.module: Any = getattr(torch, kind, None)
        self._require_device()
        try:
            self.target = torch.device(kind, index)
            self._poison = Poison(self.module, self.target)
            self._configure()
            if not self._computes():
                raise RuntimeError("it gets a small sum wrong")
        except Exception as error:
            raise BackendUnavailable(
                f"{kind}:{index} does not start ({describe(error, 300)})",
                f"check its driver, and that `torch.ones(1, device='{kind}:{index}') + 1` works",
            ) from error

    @staticmethod
    def options_of(kind: str) -> dict[str, Option]:
        reduced = {"cuda": ("tf32", "reduced_precision_reduction"), "xpu": ("tf32",)}
        return dict.fromkeys((*reduced.get(kind, ()), "deterministic"), False)

    def _load(self) -> None:
        """Workers turn autoloading off, since one broken extension makes `import torch` fail."""
        failures = []
        if not hasattr(torch, self.kind):
            for extension in entry_points(group="torch.backends"):
                try:
                    extension.load()()
                except Exception as error:
                    failures.append(f"{extension.name} did not load: {describe(error, 200)}")
        try:
            torch.device(self.kind)
        except RuntimeError:
            raise (BackendUnavailable if failures else UnknownDevice)(
                "; ".join((f"torch has no device called {self.kind!r}", *failures)),
                "install the torch extension that provides it",
            ) from None

    def _require_device(self) -> None:
        kind, module = self.kind, self.module
        if hasattr(module, "is_available") and not module.is_available():
            raise self._absent()
        count = module.device_count() if hasattr(module, "device_count") else self.index + 1
        if self.index >= count:
            raise BackendUnavailable(
                f"there is no {kind}:{self.index}: {count} {kind} device(s) are visible",
                f"choose a number below {count}",
            )

    def _absent(self) -> BackendUnavailable:
        if self.kind == "cuda" and not torch.backends.cuda.is_built():
            return BackendUnavailable(
                f"torch {torch.__version__} was built without CUDA", "install a CUDA build of torch"
            )
        return BackendUnavailable(
            f"torch finds no {self.kind} device",
            f"check the driver, and that torch was built for {self.kind}",
        )

    def _configure(self) -> None:
        if hasattr(self.module, "set_device"):
            self.module.set_device(self.index)
        backends: Any = torch.backends
        with warnings.catch_warnings():
            # Newer torch prefers fp32_precision, but raises if a kernel file then reads the older switch.
            warnings.simplefilter("ignore")
            if self.kind == "cuda":
                matmul, reduced = backends.cuda.matmul, self.options["reduced_precision_reduction"]
                matmul.allow_tf32 = backends.cudnn.allow_tf32 = self.options["tf32"]
                matmul.allow_fp16_reduced_precision_reduction = reduced
                matmul.allow_bf16_reduced_precision_reduction = reduced
                found = {
                    "cuda": torch.version.cuda,
                    "hip": torch.version.hip,
                    "cudnn": backends.cudnn.version(),
                }
                self.versions |= {name: str(version) for name, version in found.items() if version}
            elif self.kind == "xpu":
                backends.mkldnn.allow_tf32 = self.options["tf32"]

    def describe(self, name: str) -> BackendInfo:
        model = self.kind
        with suppress(Exception):
            model = str(self.module.get_device_name(self.index))
        return BackendInfo(name, device=model, versions=self.versions, options=self.options)

    def upload(self, tensor: Tensor) -> Tensor:  # type: ignore[override]
        moved = tensor.to(self.target)
        if moved.dtype != tensor.dtype:
            raise Refusal("unsupported", f"{self.kind} stores {tensor.dtype} as {moved.dtype}")
        return moved

    def blank(self, like: Tensor) -> Tensor:
        return self._poison.tensor(like.shape, like.dtype)

    def repeat(self, outcome: Outcome, again: Callable[[], Outcome]) -> None:
        """One poison may be the right answer, so the call is run on both."""
        runs = {NAN: outcome}
        self._repeating = True
        try:
            # The first call has left the allocator with all the memory that it needs.
            for byte in (NAN, ZERO) if self._met_fresh_memory else (ZERO,):
                self._poison.byte = byte
                runs[byte] = run = again()
                if _digest(run) != _digest(outcome):
                    outcome.alternatives.append((run.outputs, run.grads))
                if self.spent:
                    return
        finally:
            self._poison.byte, self._repeating = NAN, False
        if outcome.alternatives:
            on_nan, on_zero = _results(runs[NAN]), _results(runs[ZERO])
            left = [name for name in on_nan if name in on_zero and unwritten(on_nan[name], on_zero[name])]
            outcome.notes += [f"the call leaves elements of {name} unwritten" for name in left]

    def seed(self, seed: int) -> bytes:
        if hasattr(self.module, "set_device"):
            self.module.set_device(self.index)
        if hasattr(self.module, "manual_seed"):
            self.module.manual_seed(seed)
        return super().seed(seed)

    def stream(self) -> bytes:
        if not (hasattr(self.module, "manual_seed") and hasattr(self.module, "get_rng_state")):
            return super().stream()
        return super().stream() + self.module.get_rng_state(self.target).numpy().tobytes()

    @contextmanager
    def running(self, case: Case, phase: Phase) -> Iterator[None]:
        if hasattr(self.module, "set_device"):
            # A kernel that allocates on the current device must find this one, whatever ran before it.
            self.module.set_device(self.index)
        if phase == "forward" and not self._repeating:
            self._met_fresh_memory = False
            self._poison.trim(
                sum(math.prod(s.shape) * getattr(torch, s.dtype).itemsize for _, s in case.inputs)
            )
        self._poison.spread()
        poisoned = self._poison.extent()
        # The switch is global, and must not reach the transfers and the health check.
        switch = self.options["deterministic"] and not torch.are_deterministic_algorithms_enabled()
        if switch:
            torch.use_deterministic_algorithms(True)
        try:
            with nullcontext() if self._repeating else refusing_host_work(case):
                # With no input to say where, a factory such as arange would run on the CPU.
                with nullcontext() if case.inputs else self.target:
                    yield
                self.synchronize()
            self._met_fresh_memory |= not self._poison.extent() <= poisoned
        finally:
            if switch:
                torch.use_deterministic_algorithms(False)

    def check_origin(self, returned: object) -> None:
        parts = returned if isinstance(returned, (tuple, list)) else (returned,)
        if parts and all(isinstance(part, Tensor) and part.is_cpu for part in parts):
            raise Refusal("fallback", f"the result is on the CPU, not on {self.target}")

    def synchronize(self) -> None:
        if hasattr(self.module, "synchronize"):
            self.module.synchronize()

    def refusal(self, error: Exception) -> Refusal:
        refusal = self._interpret(error)
        self._check_health()
        if self.spent and refusal.blames_arguments:
            return Refusal("error", refusal.reason + LEFT_UNUSABLE)
        return refusal

    def _interpret(self, error: Exception) -> Refusal:
        return super().refusal(error)

    def _check_health(self) -> None:
        """After some errors a device refuses all further work, or drops it without a word."""
        try:
            self.spent = self.spent or not self._computes()
        except Exception:
            self.spent = True

    def _computes(self) -> bool:
        # New numbers each time: recycled memory may still hold the last answer.
        self._probes = step = self._probes % 200 + 1
        host = torch.arange(step, step + 8, dtype=torch.float32)
        there = host.to(self.target)
        doubled = there + there
        self.synchronize()
        return torch.equal(doubled.cpu(), host + host)


def _results(outcome: Outcome) -> dict[str, Tensor]:
    grads = outcome.grads if isinstance(outcome.grads, list) else []
    return {
        **{f"output {at}": output for at, output in enumerate(outcome.outputs)},
        **{f"the gradient of input {at}": grad for at, grad in enumerate(grads) if grad is not None},
    }


def _digest(outcome: Outcome) -> str:
    return digest(_results(outcome).values())
