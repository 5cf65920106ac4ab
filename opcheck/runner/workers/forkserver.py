"""Starts workers cheaply, and ends them when the parent ends.

The server is a freshly spawned interpreter that imports torch once and then only forks, so replacing a
crashed worker costs milliseconds. It never opens a backend: a judge forked from it must be clean, and a child
of a process that has opened a device is broken. It runs no kernel either, so it always sees the parent's
socket close, even after `kill -9`.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Sequence

from opcheck.errors import BackendUnavailable
from opcheck.runner.workers.protocol import scratch_file, socket_pair

_MESSAGE = struct.Struct("qq")
_FORK, _POLL, _END = range(3)
_READY = b"!"
#: The parent's own search path, since `-m` would let a folder named torch in the working directory win.
_BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from opcheck.runner.workers.forkserver import serve; serve(int(sys.argv[2]))"
)
_PRELOAD = (
    "torch",
    "opcheck.runner.workers.inside.judging",
    "opcheck.backends.torch_backend",
    # The first backward pass imports this, and sympy with it: half a second in every judge and backend.
    "torch.fx.experimental.symbolic_shapes",
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
#: Page faults are otherwise a third of a large case's time. A user's own setting wins.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


class ForkServer:
    """The parent's end. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._output = scratch_file()
        self._start()

    def fork(self, descriptors: Sequence[int]) -> int:
        """Start a worker on these descriptors, and return its process id."""
        with self._lock:
            reply = self._ask(_FORK, 0, descriptors)
            if reply is None:
                self._stop()
                self._start()
                reply = self._ask(_FORK, 0, descriptors)
            if reply is None:
                said = os.pread(self._output, 1 << 16, 0).decode(errors="replace").strip()[-500:]
                raise BackendUnavailable(
                    f"no worker can start (status {self._process.wait()}) {said}".strip(),
                    f"check that `{sys.executable} -c 'import torch'` works",
                )
            if reply < 0:
                raise BackendUnavailable(f"no worker can start: {os.strerror(-reply)}", "try fewer --jobs")
            return reply

    def is_starting(self) -> bool:
        """Whether it is still importing torch."""
        with self._lock:
            return not self._ready and not _is_readable(self._socket)

    def has_ended(self, pid: int) -> bool:
        with self._lock:
            return self._ask(_POLL, pid) != 0

    def end(self, pid: int) -> int:
        """Kill a worker and all that it started. Returns its exit code; a signal is negative."""
        with self._lock:
            code = self._ask(_END, pid)
            return -signal.SIGKILL if code is None else code

    def close(self) -> None:
        with self._lock:
            if self._socket.fileno() >= 0:
                self._stop()
                os.close(self._output)

    def _start(self) -> None:
        self._socket, theirs = socket_pair()
        self._ready = False
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, json.dumps([str(p) for p in sys.path]), str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                env={**_HUGE_PAGES, **os.environ, **_ONE_THREAD, "PYTHONUNBUFFERED": "1"},
                # Ctrl-C must reach the parent alone, or every running case would look like a crash.
                start_new_session=True,
            )

    def _stop(self) -> None:
        self._socket.close()
        if not self._ready:
            self._process.kill()  # Still importing torch, and so without workers.
        self._process.wait()

    def _ask(self, request: int, pid: int, descriptors: Sequence[int] = ()) -> int | None:
        """None if the server is gone."""
        try:
            if not self._ready:
                self._ready = self._socket.recv(len(_READY)) == _READY
            socket.send_fds(self._socket, [_MESSAGE.pack(request, pid)], descriptors)
            reply = self._socket.recv(_MESSAGE.size, socket.MSG_WAITALL)
        except OSError:
            return None
        return _MESSAGE.unpack(reply)[1] if len(reply) == _MESSAGE.size else None


def serve(descriptor: int) -> None:
    """The server's main loop."""
    from opcheck.backends.registry import prepare_process
    from opcheck.runner.workers.inside import worker

    prepare_process()
    _preload()
    parent = socket.socket(fileno=descriptor)
    server = os.getpid()
    workers: set[int] = set()
    with contextlib.suppress(ConnectionError):
        parent.sendall(_READY)
        while True:
            message, descriptors, _, _ = socket.recv_fds(parent, _MESSAGE.size, 8)
            if not message:
                break
            request, pid = _MESSAGE.unpack(message)
            if request == _FORK:
                try:
                    reply = os.fork()
                except OSError as error:
                    reply = -(error.errno or 1)
                if reply == 0:
                    parent.close()
                    worker.main(server, *descriptors)
                if reply > 0:
                    workers.add(reply)
                for passed in descriptors:
                    os.close(passed)
            elif pid not in workers:
                reply = -signal.SIGKILL  # It went down with an earlier server.
            elif request == _POLL:
                reply = _has_ended(pid)
            else:
                workers.remove(pid)
                _kill(pid)
                reply = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            parent.sendall(_MESSAGE.pack(request, reply))
    for pid in workers:
        _kill(pid)
    for pid in workers:
        os.waitpid(pid, 0)
    os._exit(0)


def _preload() -> None:
    # Elsewhere, system libraries that torch loads do not survive a fork, so each worker loads its own.
    if sys.platform == "linux":
        gc.disable()
        # A worker meets the same error again, and has a way to report it.
        with contextlib.suppress(Exception):
            for name in _PRELOAD:
                importlib.import_module(name)
        gc.freeze()
        gc.enable()


def _is_readable(connection: socket.socket) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))


def _has_ended(pid: int) -> bool:
    """Leaves the process unreaped, so that its id cannot pass to a stranger before `_kill`."""
    return (
        hasattr(os, "waitid") and os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    )


def _kill(pid: int) -> None:
    # A worker that has only just been forked has no process group of its own yet.
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
