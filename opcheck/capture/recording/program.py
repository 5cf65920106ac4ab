"""Starts the recorder inside a program that `opcheck capture` runs."""

from __future__ import annotations

import os
import threading
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from opcheck.capture import journal
from opcheck.capture.recording.keeping import KeepingRecorder
from opcheck.capture.recording.recorder import Recorder


class _Recording(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._recorder.call(func, args, kwargs or {}, self)


def start(folder: str) -> None:
    room, _, tensors = os.environ.get(journal.KEEP_VALUES, "").partition(" ")
    mode = _Recording(KeepingRecorder(folder, tensors, int(room)) if tensors else Recorder(folder))
    journal.append(folder, "at", "")
    mode.__enter__()
    follow_backward_functions(mode)
    _follow_threads(mode)


def follow_backward_functions(mode: TorchFunctionMode) -> None:
    """A mode is off inside any call that it handles, and so in the backward of a custom Function."""
    node = torch.autograd.function.BackwardCFunction
    for method in ("apply", "apply_boxed"):
        if hasattr(node, method):
            setattr(node, method, _within(mode, getattr(node, method)))


def _follow_threads(mode: TorchFunctionMode) -> None:
    """Modes belong to a thread."""
    start_thread = threading.Thread.start

    def start(thread: threading.Thread) -> None:
        thread.run = _within(mode, thread.run)  # type: ignore[method-assign]
        start_thread(thread)

    threading.Thread.start = start  # type: ignore[method-assign,assignment]


def _within(mode: TorchFunctionMode, function: Any) -> Any:
    def recorded(*args: Any) -> Any:
        with mode:
            return function(*args)

    return recorded
