"""The program's end of the buffer that it shares with its judge.

Invariant: memory is bounded by the buffer's size. When the judge lags, the program waits.
"""

from __future__ import annotations

import ctypes
import marshal
import mmap
import os
import select
import socket
from collections import deque

import numpy as np
import torch
from torch import Tensor

from opcheck.watch import wire

#: The next call starts over at the front after so many bytes, if the judge has left that, or so many calls.
#: It does so in any case after a quarter of the buffer. The rest is for large calls.
_WINDOW, _LAP = 1 << 24, 1024
_ALIGNMENT = 64
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


class Unwatchable(Exception):
    """A call cannot be handed over. The message is the reason."""


class Feed:
    """Raises `OSError` once nobody is listening."""

    def __init__(self, folder: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.setblocking(True)
        self._socket.connect(os.path.join(folder, wire.SOCKET))
        _, descriptors, _, _ = socket.recv_fds(self._socket, 1, 1)
        if not descriptors:
            raise ConnectionError("the supervisor has gone")
        self._memory = mmap.mmap(descriptors[0], 0)
        os.close(descriptors[0])
        self.size = len(self._memory)
        self._address = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self._hangup = select.poll()
        self._hangup.register(self._socket, select.POLLIN)
        self._sent, self._start, self._end = 0, wire.HEADER, wire.HEADER
        #: The ticket's number and the start of each call of this lap, and of those left from the last one.
        self._lap: deque[tuple[int, int]] = deque()
        self._ahead: deque[tuple[int, int]] = deque()

    def close(self) -> None:
        self._socket.close()

    def begin(self) -> None:
        """What was stored since the last `send` is dropped."""
        is_free = bool(self._lap) and self._lap[len(self._lap) // 2][0] <= self._done()
        if self._start > (_WINDOW if is_free else self.size // 4) or len(self._lap) >= _LAP:
            self._start_over()
        self._end = self._start

    def make_room(self, size: int) -> None:
        """For a call that will take about so many bytes, before any of it is stored."""
        if self._start + 2 * size > self.size:
            self._start_over()

    def send(self, message: wire.Message) -> None:
        data = marshal.dumps(tuple(message), wire.VERSION)
        offset = self._reserve(len(data))
        self._memory[offset : offset + len(data)] = data
        # A program may have SIGPIPE end it, as a shell's tools do.
        self._socket.sendall(wire.TICKET.pack(offset, len(data)), getattr(socket, "MSG_NOSIGNAL", 0))
        self._sent += 1
        self._lap.append((self._sent, self._start))
        self._start = self._end

    def store(self, tensor: Tensor) -> wire.Stored:
        source = _Elements(tensor)
        offset = self._reserve(source.size)
        if source.size:
            ctypes.memmove(self._address + offset, source.address, source.size)
        return offset, source.is_packed

    def holds(self, stored: wire.Stored, tensor: Tensor) -> bool:
        """Whether a tensor still has the bits that it was stored with."""
        source = _Elements(tensor)
        return not source.size or not _memcmp(self._address + stored[0], source.address, source.size)

    def _start_over(self) -> None:
        done = self._done()
        waiting = (call for call in (*self._lap, *self._ahead) if call[0] > done)
        self._ahead, self._lap = deque(sorted(waiting, key=lambda call: call[1])), deque()
        self._start = self._end = wire.HEADER

    def _reserve(self, size: int) -> int:
        offset, end = self._end, self._end + size + -size % _ALIGNMENT
        if end > self.size:
            raise Unwatchable(f"its tensors do not fit in the --buffer of {self.size / 2**20:,.0f} MiB")
        while self._ahead and self._ahead[0][1] < end:
            while self._done() < self._ahead[0][0]:
                if self._hangup.poll(1):
                    raise ConnectionError("the judge has gone")
            self._ahead.popleft()
        self._end = end
        return offset

    def _done(self) -> int:
        return int.from_bytes(self._memory[wire.DONE], "little")


class _Elements:
    """A run of host memory with a tensor's values. It is the tensor's own, unless that has gaps."""

    def __init__(self, tensor: Tensor) -> None:
        host = tensor if tensor.is_cpu else tensor.cpu()
        if host.is_conj() or host.is_neg():
            host = host.resolve_conj().resolve_neg()
        count, width = host.numel(), host.element_size()
        self._owner: object = host
        self.address, self.size, self.is_packed = host.data_ptr(), count * width, True
        if count and not self.address:
            raise Unwatchable("a tensor has no memory of its own")
        if host.is_contiguous():
            return
        strides = host.stride()
        span = 1 + sum((size - 1) * stride for size, stride in zip(host.shape, strides, strict=True))
        if span <= count and (host is tensor or strides == tensor.stride()):
            self.size, self.is_packed = span * width, False
            return
        memory = memoryview((ctypes.c_char * (span * width)).from_address(self.address))
        kind = "c16" if width == 16 else f"u{width}"
        view = np.ndarray(tuple(host.shape), kind, memory, 0, [stride * width for stride in strides])
        self._owner = packed = np.ascontiguousarray(view)
        self.address = packed.ctypes.data


def form_of(tensor: Tensor, is_written: bool = False) -> list[object]:
    """The fields of a `wire.Form`."""
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        raise Unwatchable("a tensor is sparse, nested, quantised or in a library's own layout")
    stored = None
    if not tensor.is_cpu and tensor.device.type == "npu":
        import torch_npu

        # Base formats follow from the rank.
        stored = None if (code := int(torch_npu.get_npu_format(tensor))) in (0, 2, 30) else code
    return [str(tensor.dtype)[6:], tuple(tensor.shape), tensor.stride(), stored, is_written]
