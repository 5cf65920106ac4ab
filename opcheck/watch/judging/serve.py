"""A judge's loop: it takes a program's tickets in order, and writes news for the supervisor."""

from __future__ import annotations

import ctypes
import marshal
import mmap
import select
import signal
import socket
import sys
import time

import numpy as np
import torch

from opcheck.watch import wire
from opcheck.watch.judging.judge import Judge
from opcheck.watch.news import Terms

#: Seconds between lines of news, unless there is a finding.
_PAUSE = 0.5
#: Seconds for one call, and as many again for each so many bytes. The program may be waiting.
_LIMIT, _BYTES = 300, 40_000_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def serve(results: int, connection: int, buffer: int, terms: Terms, death: str | None) -> None:
    """`death` says how the judge before this one ended. The call that it had in hand is not tried again."""
    torch.set_num_threads(terms.threads)
    keep_freed_memory()
    memory, tickets = mmap.mmap(buffer, 0), socket.socket(fileno=connection)
    done, due = int.from_bytes(memory[wire.DONE], "little"), 0.0
    judge = Judge(memory, terms)
    ticket = memory[wire.IN_HAND] if any(memory[wire.IN_HAND]) else None
    poller = select.poll()
    poller.register(tickets, select.POLLIN)
    with open(results, "wb", closefd=False) as lines, np.errstate(all="ignore"):
        while ticket != b"":
            if ticket is not None:
                memory[wire.IN_HAND] = ticket
                offset, length = wire.TICKET.unpack(ticket)
                message = wire.Message(*marshal.loads(memory[offset : offset + length]))
                start = min((at for at, _ in message.inputs if at != wire.UNREAD), default=offset)
                signal.alarm(_LIMIT * (1 + (offset - start) // _BYTES))
                judge.take(message._replace(reason=f"while judging it, {death}") if death else message)
                signal.alarm(0)
                done += 1
                memory[: wire.IN_HAND.stop] = done.to_bytes(8, "little") + bytes(wire.TICKET.size)
            if judge.is_urgent or time.monotonic() > due:
                lines.write(judge.line())
                lines.flush()
                due = time.monotonic() + _PAUSE
            death, is_there = None, poller.poll(1000 * _PAUSE)
            ticket = tickets.recv(wire.TICKET.size, socket.MSG_WAITALL) if is_there else None
        lines.write(judge.line())
    judge.close()


def keep_freed_memory() -> None:
    """glibc would hand each block's temporaries back to the system, and page faults be half of the time."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, 1 << 28)
        mallopt(_M_MMAP_THRESHOLD, 1 << 25)
