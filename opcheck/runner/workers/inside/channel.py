"""Messages that hold tensors, over a socket.

Each side gets a copy of its own, so no write in one process reaches a tensor in the other. A message is
plain data, never a pickle: reading one runs and imports nothing of the sender's. Shared memory would
be no faster: it comes in small pages, and an answer in it would have to be copied or sealed all the same.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
import numpy
import torch
from msgspec.msgpack import Ext, decode, encode
from numpy import empty, generic, ndarray
from torch import Tensor, from_numpy

from opcheck.backends.base import Refusal

_TENSOR, _META, _REFUSAL, _FUNCTION = range(4)
_LENGTH = struct.Struct("Q")
#: A message up to this size takes one system call. A larger tensor goes to and from its own memory.
_BUFFER = 1 << 16
_DTYPES = {str(dtype): dtype for dtype in vars(torch).values() if isinstance(dtype, torch.dtype)}
_SHARED_NAMES = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"
_IN_NUMPY = {getattr(torch, name): numpy.dtype(name) for name in _SHARED_NAMES.split()}
#: Any other dtype travels as the integers of its size.
_CARRIERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Unsendable(Exception):
    """A message holds something that cannot cross. None of it was sent."""


class Channel:
    """One end. It never closes its descriptor, so that the other end hears of an exit only once it is done.

    Besides plain data, a message may hold host and meta tensors, refusals, and functions without arguments.
    A function stays in `functions`, and arrives as a call of the receiver's `call_back` with its position.
    """

    def __init__(
        self, descriptor: int, incoming: Any = Any, call_back: Callable[[int], Any] | None = None
    ) -> None:
        self._reader = io.BufferedReader(io.FileIO(descriptor, "r", closefd=False), _BUFFER)
        self._writer = io.BufferedWriter(io.FileIO(descriptor, "w", closefd=False), _BUFFER)
        self._encode = msgspec.msgpack.Encoder(enc_hook=self._taken_apart).encode
        self._decode = msgspec.msgpack.Decoder(incoming, ext_hook=self._put_together).decode
        self._call_back = call_back
        #: The memory of the tensors in the message at hand, which follows its text.
        self._arrays: list[ndarray] = []
        self.functions: list[Callable[[], Any]] = []

    def write(self, message: object) -> None:
        """The other end is sure to get it only after `flush`."""
        try:
            try:
                text = self._encode(message)
            except Exception as error:
                raise Unsendable(str(error)) from error
            self._writer.write(_LENGTH.pack(len(text)) + text)
            for array in self._arrays:
                self._writer.write(array.data)
        finally:
            self._arrays.clear()

    def flush(self) -> None:
        self._writer.flush()

    def read(self) -> Any:
        """Raises `EOFError` if the other end is gone."""
        try:
            (length,) = _LENGTH.unpack(self._bytes(_LENGTH.size))
            message = self._decode(self._bytes(length))
            for array in self._arrays:
                if self._reader.readinto(array.data) < array.nbytes:
                    raise EOFError
            return message
        finally:
            self._arrays.clear()

    def close(self) -> None:
        """Drops what was not sent, which must not go to a later owner of the descriptor's number."""
        self._writer.raw.close()
        self._reader.close()
        self.functions.clear()

    def _bytes(self, count: int) -> bytes:
        data = self._reader.read(count)
        if len(data) < count:
            raise EOFError
        return data

    def _taken_apart(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            if not value.is_meta and value.numel():
                self._arrays.append(_elements(value))
            return Ext(_META if value.is_meta else _TENSOR, encode((str(value.dtype), tuple(value.shape))))
        if isinstance(value, Refusal):
            parts = value.status, value.reason, value.detached().traceback
            return Ext(_REFUSAL, encode([str(part).encode(errors="surrogatepass") for part in parts]))
        if isinstance(value, generic):
            return value.item()
        if isinstance(value, str):
            return "".join(value)
        if callable(value):
            self.functions.append(value)
            return Ext(_FUNCTION, encode(len(self.functions) - 1))
        raise TypeError(f"a {type(value).__name__} is neither a tensor nor plain data")

    def _put_together(self, kind: int, data: memoryview) -> Any:
        if kind == _REFUSAL:
            status: Any
            status, reason, where = (str(part, errors="surrogatepass") for part in decode(data))
            refusal = Refusal(status, reason)
            refusal.traceback = where
            return refusal
        if kind == _FUNCTION:
            return self._call_back and partial(self._call_back, decode(data))
        name, shape = decode(data)
        dtype = _DTYPES[name]
        if kind == _META or 0 in shape:
            return torch.empty(shape, dtype=dtype, device="meta" if kind == _META else "cpu")
        # NumPy asks for huge pages, with which a large tensor is filled several times as fast.
        carrier = _carrier(dtype)
        self._arrays.append(empty(shape, _IN_NUMPY[carrier]))
        tensor = from_numpy(self._arrays[-1])
        return tensor if carrier is dtype else tensor.view(dtype)


def _carrier(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype in _IN_NUMPY else _CARRIERS[dtype.itemsize]


def _elements(tensor: Tensor) -> ndarray:
    """In row-major order, and in the tensor's own memory if they lie so there."""
    carrier = _carrier(tensor.dtype)
    # torch 2.6 gives stray memory for a tensor that is zero by a flag, where later releases raise.
    if type(tensor) is Tensor and tensor.is_contiguous() and not tensor._is_zerotensor():
        try:
            return (tensor if carrier is tensor.dtype else tensor.view(carrier)).numpy()
        except (RuntimeError, TypeError):
            pass  # It is on a device, requires a gradient, or is conjugated or negated by a flag.
    plain = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    plain.copy_(tensor.detach())
    return plain.view(carrier).numpy()
