"""Where workers run: on this machine, or (see `ray`) on a cluster."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from opcheck.runner.history.tracing import TracingLane
from opcheck.runner.workers import machine
from opcheck.runner.workers.crew import Crew
from opcheck.runner.workers.forkserver import ForkServer
from opcheck.runner.workers.lane import Lane, LocalLane
from opcheck.runner.workers.process import ask
from opcheck.runner.workers.protocol import Setup

T = TypeVar("T")

#: A generous guess at the memory of a judge, or of a backend's process, on ordinary cases.
_PROCESS_BYTES = 1 << 29
#: Each worker holds a context on its accelerator, which takes memory there.
_WORKERS_PER_DEVICE = 4
_ACCELERATORS = ("npu", "cuda", "xpu", "mps")
#: ONNX Runtime's providers that run on an accelerator, and what Ray calls it.
DEVICE_PROVIDERS = {"cann": "NPU", "cuda": "GPU", "tensorrt": "GPU", "rocm": "GPU", "migraphx": "GPU"}


class Site(Protocol):
    def ask(self, function: Callable[..., T], *args: Any) -> T:
        """Call a module-level function in a worker of its own."""

    def is_starting(self) -> bool:
        """Whether `ask` would have to wait, while a core is free for other work."""

    def lane(self, setup: Setup, number: int, cancel: threading.Event) -> Lane: ...

    def default_lanes(self, setup: Setup) -> int: ...

    def close(self) -> None: ...


class LocalSite:
    """Starts importing torch in the background at once, so make it before reading the specs."""

    def __init__(self) -> None:
        self._server = ForkServer()

    def ask(self, function: Callable[..., T], *args: Any) -> T:
        return ask(self._server, function, *args)

    def is_starting(self) -> bool:
        return self._server.is_starting() and machine.cores() > 1

    def lane(self, setup: Setup, number: int = 0, cancel: threading.Event | None = None) -> Lane:
        lane, witness = (self.plain_lane(setup, number, cancel) for _ in range(2))
        return TracingLane(lane, witness, setup)

    def plain_lane(self, setup: Setup, number: int = 0, cancel: threading.Event | None = None) -> LocalLane:
        """It takes each verdict as it comes, whatever ran before."""
        return LocalLane(Crew(self._server, cancel), setup, number)

    def default_lanes(self, setup: Setup) -> int:
        """A lane for each core, as memory allows, and at least one for each device."""
        count = min(machine.cores(), machine.free_memory() // _PROCESS_BYTES // (1 + len(setup.targets)))
        for target in setup.targets:
            kind, _, provider = target.name.partition(":")
            on_device = kind == "onnxruntime" and any(name in provider.lower() for name in DEVICE_PROVIDERS)
            if kind in _ACCELERATORS or on_device:
                count = min(count, _WORKERS_PER_DEVICE * len(target.devices))
        return max(count, *(len(target.devices) for target in setup.targets))

    def close(self) -> None:
        self._server.close()
