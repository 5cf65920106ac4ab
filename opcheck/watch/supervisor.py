"""Gives each process of a program a buffer and a judge, and keeps the report on disk up to date.

Invariant: no process of the program waits for ever. When its judge is gone for good, its socket is closed,
and it runs on unwatched.
"""

from __future__ import annotations

import contextlib
import math
import os
import select
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from opcheck.errors import OpcheckError, describe
from opcheck.report.io import is_stream, write_report
from opcheck.report.model import Report, Result, Run
from opcheck.runner.workers import machine
from opcheck.runner.workers.forkserver import ForkServer
from opcheck.runner.workers.process import Cancelled, Died, Limits, Process
from opcheck.runner.workers.protocol import Ask, Raised, scratch_file
from opcheck.watch import wire
from opcheck.watch.ledger import Ledger
from opcheck.watch.news import News, Terms

if TYPE_CHECKING:
    from opcheck.report.known import KnownIssues

#: A process gets so many judges. One that dies costs only the call that it had in hand.
_JUDGES = 20
#: Seconds between writes of the report, unless there is a finding.
_PAUSE = 30.0


@dataclass(frozen=True)
class Request:
    run: Run
    choice: wire.Choice
    terms: Terms
    #: Bytes, for each process.
    buffer: int
    report: Path | None
    known: KnownIssues | None = None


class Supervisor:
    """`found` is told of each new finding, from another thread."""

    def __init__(self, request: Request, server: ForkServer, found: Callable[[Result], None]) -> None:
        self._request, self._server, self._found = request, server, found
        started = datetime.now(timezone.utc).isoformat(timespec="seconds")
        self._ledger = Ledger(msgspec.structs.replace(request.run, started=started), request.known)
        self._began = self._written = time.monotonic()
        self._lock, self._cancel = threading.RLock(), threading.Event()
        self._feeds: dict[socket.socket, threading.Thread] = {}
        #: Whether any process of the program has loaded torch and made a chosen call.
        self.was_called = False
        #: Only this user may enter it. A socket's path is short, so a deep TMPDIR will not do.
        self.folder = tempfile.mkdtemp(
            prefix="opcheck-", dir=None if len(tempfile.gettempdir()) < 70 else "/tmp"
        )
        Path(self.folder, wire.CHOICE).write_text(request.choice.text())
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(os.path.join(self.folder, wire.SOCKET))
        self._listener.listen()
        self._is_over = threading.Event()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def finish(self, exit_status: int | None = None) -> Report:
        """Once the program has ended: wait for the verdicts on the calls that it made, or for Ctrl-C."""
        self._ledger.watch.exit_status = exit_status
        try:
            self._stop_listening()
            with self._lock:
                feeds = dict(self._feeds)
            for connection in feeds:
                # What was sent can still be read. A process that outlives the program is not waited for.
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RD)
            for thread in feeds.values():
                thread.join()
        except KeyboardInterrupt:
            self._cancel.set()
        finally:
            finished = not self._cancel.is_set()
            self.close()
        with self._lock:
            return self._write(finished)

    def close(self) -> None:
        self._cancel.set()
        self._stop_listening()
        for thread in list(self._feeds.values()):
            thread.join()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _stop_listening(self) -> None:
        self._is_over.set()
        self._acceptor.join()
        self._listener.close()

    def _accept(self) -> None:
        poller = select.poll()
        poller.register(self._listener, select.POLLIN)
        while not self._is_over.is_set():
            if poller.poll(50):
                connection, _ = self._listener.accept()
                connection.setblocking(True)
                thread = threading.Thread(target=self._serve, args=(connection,), daemon=True)
                with self._lock:
                    self._feeds[connection], self.was_called = thread, True
                    thread.start()

    def _serve(self, connection: socket.socket) -> None:
        try:
            with connection, open(scratch_file(), "rb") as buffer:
                os.ftruncate(buffer.fileno(), self._request.buffer)
                socket.send_fds(connection, [b"."], [buffer.fileno()])
                self._judge([connection.fileno(), buffer.fileno()])
        except (Cancelled, ConnectionError):
            pass
        except Exception as error:
            cause = str(error) if isinstance(error, OpcheckError) else describe(error)
            with self._lock:
                self._ledger.watch.troubles.append(f"A process ran on unwatched: {cause}")
        finally:
            with self._lock:
                del self._feeds[connection]

    def _judge(self, descriptors: list[int]) -> None:
        death, terms = None, self._request.terms
        for _ in range(_JUDGES):
            # The program keeps a core, and the processes that are there by now share the others.
            terms = replace(terms, threads=terms.threads or max((machine.cores() - 1) // len(self._feeds), 1))
            with contextlib.closing(Process(self._server, self._cancel)) as process:
                process.send(Ask(_serve, (terms, death), len(descriptors)), descriptors)
                exchange = process.watch(lambda _: Limits(math.inf), {})
                try:
                    while True:
                        self._hear(next(exchange))
                except StopIteration as end:
                    if isinstance(end.value, Raised):
                        raise OpcheckError(str(end.value.error).strip()[-2000:]) from None
                    return
                except Died as died:
                    death = "the time limit passed" if "SIGALRM" in died.reason else str(died)
        raise OpcheckError(f"{_JUDGES} judges died. Of the last, {death}")

    def _hear(self, lines: list[bytes]) -> None:
        heard = [msgspec.json.decode(line, type=News) for line in lines]
        with self._lock:
            findings = [result for news in heard for result in self._ledger.add(news)]
            is_urgent = any(news.origins for news in heard) or findings
            if is_urgent or time.monotonic() > self._written + _PAUSE:
                # A stream can take only one report. A full disk may have room again by the end.
                with contextlib.suppress(OpcheckError):
                    path = self._request.report
                    if path is not None and not is_stream(path):
                        self._write(finished=False)
            for result in findings:
                self._found(result)

    def _write(self, finished: bool) -> Report:
        self._written = time.monotonic()
        report = self._ledger.report(self._written - self._began, finished)
        if self._request.report is not None:
            write_report(self._request.report, report.run, report.environment, report.results)
        return report


def _serve(*args: Any) -> None:
    """In a worker, where torch may be imported."""
    from opcheck.watch.judging.serve import serve

    serve(*args)
