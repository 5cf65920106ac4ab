"""The inside of a worker process. Its first request makes it a judge, a backend's process, or a helper.

No process has two of these roles, so nothing that a backend does to its process reaches a reference.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import json
import os
import resource
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from opcheck.backends import registry
from opcheck.backends.base import Backend, Refusal
from opcheck.errors import OpcheckError, describe
from opcheck.runner.workers.imports import watch_imports
from opcheck.runner.workers.protocol import Ask, Judge, Mark, Phase, Raised, Serve

_PR_SET_PDEATHSIG = 1


def main(server: int, requests: int, results: int, log: int, mark: int) -> NoReturn:
    code = 1
    try:
        _isolate(server, log)
        for descriptor in (requests, results, mark):
            os.set_inheritable(descriptor, False)
        connection = Connection(requests)
        request = connection.recv()
        if isinstance(request, Ask):
            connection.send(_answer(request, connection, results))
            # The parent ends it. An exit that it saw before the reply would read as a crash.
            connection.poll(None)
        elif isinstance(request, Serve):
            _serve(request, requests, results, Mark(mark))
        else:
            _judge(request, connection, results, Mark(mark))
        code = 0
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            code = stop.code or 0
        else:
            print(stop.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code & 0xFF)


def _isolate(server: int, log: int) -> None:
    os.setsid()
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.set_inheritable(log, False)
    faulthandler.enable(log, all_threads=False)
    # A core file of a process with torch in it takes seconds and hundreds of megabytes, for every crash.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
    if os.getppid() != server:
        os._exit(1)


def _answer(request: Ask, connection: Connection, results: int) -> Any:
    with socket.socket(fileno=os.dup(connection.fileno())) as parent:
        passed = [socket.recv_fds(parent, 1, 1)[1][0] for _ in range(request.descriptors)]
    try:
        return request.function(*([results, *passed] if passed else ()), *request.args)
    except OpcheckError as error:
        return Raised(error)
    except Exception:
        return Raised(traceback.format_exc())


def _serve(request: Serve, channel: int, results: int, mark: Mark) -> None:
    import torch

    from opcheck.cases.operators.resolve import allow_modules
    from opcheck.runner.workers.inside.remote import serve

    torch.set_num_threads(1)
    _report_imports(results)
    backend: Backend | Refusal
    try:
        allow_modules(request.modules)
        backend = registry.open_backend(request.name, request.options)
    except Exception as error:
        backend = Refusal("error", str(error) if isinstance(error, OpcheckError) else describe(error))
    serve(channel, backend, lambda returned: mark.write(Phase.RETURNED if returned else Phase.IDLE))


def _judge(request: Judge, connection: Connection, results: int, mark: Mark) -> NoReturn:
    import torch

    from opcheck.runner.workers.inside.judging import judge_task

    torch.set_num_threads(1)
    if request.modules:
        _report_imports(results)
    with open(results, "wb") as file, socket.socket(fileno=os.dup(connection.fileno())) as parent:
        while True:
            channels = {target: socket.recv_fds(parent, 1, 1)[1][0] for target in request.task.targets()}
            reply = judge_task(request, channels, file, mark)
            for descriptor in channels.values():
                os.close(descriptor)
            connection.send(reply)
            request = connection.recv()


def _report_imports(results: int) -> None:
    def tell(file: tuple[str, str]) -> None:
        os.write(results, json.dumps(file).encode() + b"\n")

    watch_imports(tell)
