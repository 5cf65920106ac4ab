"""The parent's handle on one worker process: sends a request, and watches for a reply or a death."""

from __future__ import annotations

import contextlib
import fcntl
import json
import math
import os
import re
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, Literal, NamedTuple, TypeVar

import opcheck
from opcheck.runner.workers import machine
from opcheck.runner.workers.forkserver import ForkServer
from opcheck.runner.workers.imports import CodeFile
from opcheck.runner.workers.protocol import (
    Ask,
    Judge,
    Mark,
    Phase,
    Raised,
    Serve,
    Step,
    scratch_file,
    socket_pair,
)

T = TypeVar("T")
#: "killed" is from outside, mostly for want of memory; "greed" is for a step that took too much of it.
Kind = Literal["crash", "timeout", "killed", "greed"]

#: Results are collected this often. Waking for each would cost more than a small case does.
_TICK = 0.05
_LOG_KEPT = 1 << 15
_LOG_REPORTED = 2000
#: A worker that holds more than the first is ended when the machine has less than the second left.
_LARGE, _RESERVE = 1 << 30, 1 << 29
#: What `faulthandler` prints. Frames from opcheck's own outwards, and the list of modules, tell nothing.
_DUMP = re.compile(
    r"^(Stack|Current thread).*\n(?P<frames>(  .*\n)*)(\nExtension modules: .*\n?)?", re.MULTILINE
)
_OWN_FRAME = f'  File "{os.path.dirname(opcheck.__file__)}{os.sep}'


class Died(Exception):
    """A worker is gone, by its own doing or because it had to be ended."""

    def __init__(self, kind: Kind, reason: str, log: str, step: Step, in_backend: bool, fresh: bool) -> None:
        super().__init__(kind, reason, log, step, in_backend, fresh)
        self.kind, self.reason, self.log, self.step = kind, reason, log, step
        #: Whether it was a backend's process, and whether it had yet to finish its first job.
        self.in_backend, self.fresh = in_backend, fresh

    def __str__(self) -> str:
        """With the last line of its output, for where there is no room for the log."""
        said = [
            line for line in self.log.splitlines() if line.strip() and not line.startswith(("  ", "Fatal Py"))
        ]
        return f"{self.reason} (its last output: {said[-1][-200:]})" if said else self.reason


class Cancelled(Exception):
    """The run was told to stop."""


class Limits(NamedTuple):
    """What one step may take."""

    seconds: float
    #: Bytes by which the judge and the backend may grow, besides twice what they held when the step began.
    growth: float = math.inf


class _Stopped(NamedTuple):
    culprit: Process
    kind: Kind
    reason: str | None


@dataclass
class _Clock:
    step: Step
    spent: float = 0.0
    held: int = 0


class Process:
    """The files of code that the worker says it has loaded are added to `code`."""

    def __init__(
        self, server: ForkServer, cancel: threading.Event | None = None, code: set[CodeFile] | None = None
    ) -> None:
        self._server, self._cancel = server, cancel or threading.Event()
        self._loaded = set() if code is None else code
        self.is_fresh, self._is_backend = True, False
        self._socket, theirs = socket_pair()
        self._requests = Connection(os.dup(self._socket.fileno()))
        self._results, results = os.pipe()
        self._output, output = os.pipe()
        mark = scratch_file()
        self._mark = Mark(mark)
        self._log, self._partial = b"", b""
        self._pid: int | None = None
        self._code = 0
        for descriptor in (self._results, self._output):
            os.set_blocking(descriptor, False)
        with contextlib.suppress(AttributeError, OSError):
            fcntl.fcntl(self._results, fcntl.F_SETPIPE_SZ, 1 << 18)
        passed = [theirs.detach(), results, output, mark]
        try:
            self._pid = server.fork(passed)
        except BaseException:
            self.close()
            raise
        finally:
            for descriptor in passed:
                os.close(descriptor)

    @property
    def step(self) -> Step:
        return self._mark.read()

    @property
    def descriptor(self) -> int:
        return self._requests.fileno()

    def send(self, request: Judge | Serve | Ask, descriptors: Sequence[int] = ()) -> None:
        self._is_backend = isinstance(request, Serve)
        with contextlib.suppress(OSError):  # A dead worker is noticed by `watch`.
            self._requests.send(request)
            for descriptor in descriptors:
                socket.send_fds(self._socket, [b"."], [descriptor])

    def watch(
        self, limit: Callable[[Step], Limits], backends: Mapping[int, Process]
    ) -> Generator[list[bytes], None, Any]:
        """Yield lines of results as they come, then return the reply, or raise `Died`.

        `backends` holds, by target, the processes that this one may call. They are watched with it.
        """
        outputs = {process._output: process for process in (self, *backends.values())}
        poller = select.poll()
        poller.register(self.descriptor, select.POLLIN)
        for descriptor, process in outputs.items():
            poller.register(descriptor, select.POLLIN)
            process._log = b""
        clock, last = _Clock(self.step), time.monotonic()
        while True:
            ready = dict(poller.poll(_TICK * 1000))
            for descriptor in ready.keys() & outputs.keys():
                if outputs[descriptor]._read_log() == b"":
                    poller.unregister(descriptor)
            reply, now = None, time.monotonic()
            if self.descriptor in ready:
                try:
                    reply = self._requests.recv()
                except Exception:  # The end of the stream, or what a damaged worker wrote into it.
                    reply = self._stop(self, "crash", None)
            elif now - last >= _TICK:
                # A long gap means that the parent was suspended, or the machine was: not the kernel's time.
                reply, last = self._trouble(clock, min(now - last, 1.0), limit, backends), now
            lines = self._read_results()
            # After the results, so that no result is in hand before the files that it rests on.
            for backend in backends.values():
                backend._read_results()
            if lines:
                yield lines
            if self._cancel.is_set():
                raise Cancelled
            if isinstance(reply, _Stopped):
                raise reply.culprit.died(self.step, reply.kind, reply.reason)
            if self.descriptor in ready:
                return reply

    def died(self, step: Step, kind: Kind = "crash", reason: str | None = None) -> Died:
        """End the worker, if it has not ended, and say how it went. `step` is the judge's."""
        self._end()
        for _ in range(64):
            if not self._read_log():
                break
        if kind == "crash" and reason is None and self._code == -signal.SIGKILL:
            kind = "killed"
        reason = reason or _describe_exit(self._code)
        if kind == "crash" and step.phase == Phase.BACKEND and self.step.phase == Phase.RETURNED:
            reason = f"after the kernel had returned, {reason}; it seems to have damaged memory"
        return Died(kind, reason, _tidy(self._log), step, self._is_backend, self.is_fresh)

    def close(self) -> None:
        if not self._requests.closed:
            self._end()
            self._requests.close()
            self._socket.close()
            self._mark.close()
            for descriptor in (self._results, self._output):
                os.close(descriptor)

    def _trouble(
        self, clock: _Clock, elapsed: float, limit: Callable[[Step], Limits], backends: Mapping[int, Process]
    ) -> _Stopped | None:
        step = self.step
        active = backends.get(step.target, self) if step.awaits_backend else self
        held = sum(process._memory() for process in {self, active})
        if step != clock.step:
            clock.step, clock.spent, clock.held = step, 0.0, held
            return None
        clock.spent += elapsed
        # The socket does not tell if a process that the kernel forked still holds it open.
        for process in dict.fromkeys((active, self)):
            if process._pid is None or self._server.has_ended(process._pid):
                return self._stop(process, "crash", None)
        seconds, growth = limit(step)
        if clock.spent > seconds:
            return self._stop(active, "timeout", f"no answer within {seconds:.3g} s")
        # What they held includes the reference, and so allows for an output far larger than the inputs.
        if held - clock.held > growth + 2 * clock.held:
            return self._stop(active, "greed", f"the call took over {growth / (1 << 30):.3g} GB of memory")
        # Left to the system, a container may be killed whole, parent and all.
        sizes = (process._memory() for process in (self, *backends.values()))
        if machine.free_memory() < _RESERVE and max(sizes) > _LARGE:
            return self._stop(active, "killed", "the process ran the machine out of memory")
        return None

    def _stop(self, culprit: Process, kind: Kind, reason: str | None) -> _Stopped:
        """This one goes too, so that its mark and its results stand still."""
        self._end()
        return _Stopped(culprit, kind, reason)

    def _memory(self) -> int:
        return 0 if self._pid is None else machine.resident_memory(self._pid)

    def _end(self) -> None:
        if self._pid is not None:
            self._code, self._pid = self._server.end(self._pid), None

    def _read_log(self) -> bytes | None:
        """What was read: empty at the end of the stream, None if nothing is waiting."""
        try:
            chunk = os.read(self._output, 1 << 16)
        except BlockingIOError:
            return None
        self._log = (self._log + chunk)[-_LOG_KEPT:]
        return chunk

    def _read_results(self) -> list[bytes]:
        with contextlib.suppress(BlockingIOError):
            while chunk := os.read(self._results, 1 << 18):
                self._partial += chunk
        *lines, self._partial = self._partial.split(b"\n")
        for line in lines:
            if line.startswith(b"["):
                with contextlib.suppress(ValueError, TypeError):
                    self._loaded.add(CodeFile(*json.loads(line)))
        return [line for line in lines if not line.startswith(b"[")]


def ask(server: ForkServer, function: Callable[..., T], *args: Any, seconds: float = 600.0) -> T:
    """Call `function` in a worker of its own. Raises `Died`, or the `OpcheckError` that it raised."""
    with contextlib.closing(Process(server)) as process:
        process.send(Ask(function, args))
        exchange = process.watch(lambda _: Limits(seconds), {})
        try:
            while True:
                next(exchange)
        except StopIteration as end:
            reply = end.value
    if isinstance(reply, Raised):
        raise RuntimeError(f"in a worker:\n{reply.error}") if isinstance(reply.error, str) else reply.error
    return reply


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"the process exited with status {code}"
    try:
        name = signal.Signals(-code).name
    except ValueError:
        name = f"signal {-code}"
    meaning = "as when memory runs out" if -code == signal.SIGKILL else signal.strsignal(-code)
    return f"the process was killed by {name} ({meaning})"


def _tidy(log: bytes) -> str:
    def kernel_frames(dump: re.Match[str]) -> str:
        frames = dump["frames"].partition(_OWN_FRAME)[0]
        return "".join(frames.splitlines(keepends=True)[:5])

    return _DUMP.sub(kernel_frames, log.decode(errors="replace")).strip()[-_LOG_REPORTED:]
