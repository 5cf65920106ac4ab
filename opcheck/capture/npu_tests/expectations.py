"""The recorder for test files: it also keeps what a test expects of its calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from opcheck.capture import journal
from opcheck.capture.goldens.placeholder import UnknownResult, unknown_in
from opcheck.capture.goldens.search import GoldenSearch
from opcheck.capture.npu_tests.origins import Origins
from opcheck.capture.recording import describing
from opcheck.capture.recording.recorder import Entry, Recorder, key_of, tensors_in
from opcheck.errors import describe

#: The name under which a test file runs.
MODULE = "opcheck_imported_test"


class NoStandIn(Exception):
    """A test used a part of torch_npu that has no counterpart on the CPU."""


class ExpectationRecorder(Recorder):
    literal = 64

    def __init__(self, path: str, folder: str, format_of: Callable[[Tensor], int | None]) -> None:
        super().__init__(folder)
        self.origins = Origins()
        self.goldens = GoldenSearch(path, MODULE, folder, self._is_incidental)
        self._format_of = format_of
        #: The calls that the next comparison is about, and whether one has come since they were made.
        self._pending: list[str] = []
        self._compared = False
        self._refused: tuple[str, Entry] | None = None
        self.count = 0

    def begin(self, test: str) -> None:
        self.where, self._pending, self.count = test, [], 0
        journal.append(self.folder, "at", test)

    def has_lost(self) -> bool:
        """Whether something of the current test has been listed as lost."""
        return any(event[0] == "lost" and event[-1] == self.where for event in self._said)

    def form(self, tensor: Tensor) -> dict[str, Any]:
        stored = self._format_of(tensor)
        return super().form(tensor) | ({} if stored is None else {"npu_format": stored})

    def data(self, host: Tensor, axes: Sequence[int]) -> dict[str, Any]:
        return self.origins.of(host) or describing.data_of(host, self.literal, axes)

    def admit(self, name: str, case: Entry, fill_in: Callable[[], None]) -> str:
        """In a test, other values make another case."""
        fill_in()
        return key_of(case)

    def without_reference(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> UnknownResult:
        """Record a call that cannot be made here. The rest of the test may show what it should give."""
        given, ignored = (*args, *kwargs.values()), UnknownResult(name, lambda route, value: None)
        try:
            if (earlier := unknown_in(given)) is not None:
                raise describing.Inexpressible(f"it takes {earlier}, which cannot be computed here")
            with torch._C.DisableTorchFunction():
                key, case = self._draft(name, args, kwargs)
                has_triangle = any(self._is_triangle(tensor) for tensor in tensors_in(given))
        except Exception as error:
            self.lost(
                name, str(error) if isinstance(error, describing.Inexpressible) else describe(error, 200)
            )
            return ignored
        if key is None or case is None:
            return ignored
        journal.append(self.folder, "call", key, {**case, "where": self.where})
        self.committed(key)
        if has_triangle or name.endswith("_"):
            why = "a spec would draw its triangular mask at random" if has_triangle else "it works in place"
            journal.append(self.folder, "missing", key, why)
            return ignored
        journal.append(self.folder, "missing", key, "its test did not finish")
        return self.goldens.expect(name, key, args, kwargs)

    def _is_incidental(self, tensor: Tensor) -> bool:
        return (
            tensor.numel() <= self.literal or "fill" in self.data(tensor, ()) or bool(self.origins.of(tensor))
        )

    def _is_triangle(self, tensor: Tensor) -> bool:
        if tensor.dim() < 2 or tensor.numel() <= self.literal or min(tensor.shape[-2:]) < 2:
            return False
        return bool(tensor.any()) and not (tensor.tril(-1).any() and tensor.triu(1).any())

    def committed(self, key: str) -> None:
        if self._compared:
            self._pending, self._compared = [], False
        self._pending.append(key)
        self.count += 1

    def execute(self, run: Callable[[], Any], key: str | None, case: Entry | None) -> Any:
        try:
            return run()
        except Exception:
            self._refused = None if key is None or case is None else (key, case)
            raise

    def compared(self, limits: dict[str, tuple[float, float]]) -> None:
        """`limits` holds (rtol, atol) for "16" bits and for "other" dtypes, where the test chose its own."""
        self._compared = True
        for key in self._pending if limits else ():
            journal.append(self.folder, "tolerance", key, limits, self.where)

    @contextmanager
    def expecting_error(self, caught: Any) -> Iterator[Any]:
        """As `assertRaises`, which sets `caught.exception`. Any exception will do."""
        self._refused, before = None, self.count
        try:
            yield caught
        except NoStandIn:
            raise
        except Exception as error:
            caught.exception = error
            if self._refused is None:
                self.lost("", f"the error that it expects comes from no operator: {describe(error, 150)}")
            else:
                key, case = self._refused
                case = {
                    **case,
                    "raises": describe(error, 150).partition(": ")[2] or True,
                    "where": self.where,
                }
                journal.append(self.folder, "call", f"{key} raises", case)
                self.count += 1
        else:
            caught.exception = RuntimeError("nothing was raised")
            if self.count > before:
                # The last call is one that an NPU refuses, so as a valid case it would raise a false alarm.
                journal.append(self.folder, "withdrawn", self._pending.pop())
            self.lost("", "it expects an error that the CPU does not raise")
