"""The dispatch mode that sees a program's calls, below autograd and autocast. The watcher starts here.

Invariant: whatever goes wrong in watching a call, the call is made once, and its result or exception is the
program's.
"""

from __future__ import annotations

import atexit
import os
import random
import sys
import threading
from collections import deque
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode

from opcheck.watch import wire
from opcheck.watch.program.copying import Copy, size_of, tensors_in
from opcheck.watch.program.feed import Feed, Unwatchable
from opcheck.watch.program.operators import Operator, operator_of, runs_in_steps
from opcheck.watch.program.places import Places

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_COMPILED = (
    "kernels that torch.compile generates are not seen; TORCHDYNAMO_DISABLE=1 runs the code without it"
)
_TOO_LONG = "the tensors of its lists do not all fit in the --buffer"


def start(folder: str) -> None:
    """Watch this process until it ends, with the threads that it starts."""
    watcher = Watcher(folder)
    atexit.register(watcher.close)
    start_thread = threading.Thread.start

    def start_watched(thread: threading.Thread) -> None:
        run = thread.run

        def watched() -> None:
            watcher.follow()
            try:
                run()
            finally:
                watcher.leave()

        thread.run = watched  # type: ignore[method-assign]
        start_thread(thread)

    threading.Thread.start = start_watched  # type: ignore[method-assign,assignment]


class Watcher(TorchDispatchMode):
    """It watches the thread that makes it, and that thread's backward passes, until it is closed."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise `torch.compile` would run its functions uncompiled, which gives other bits."""
        return True

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder, self._choice = folder, wire.Choice.of(Path(folder, wire.CHOICE).read_text())
        self._has_op, self._has_module = cache(self._choice.has_op), cache(self._choice.has_module)
        self._places, self._chance = Places(), random.Random(0)
        self._step, self._calls, self._graphs = 0, 0, _compiled_graphs()
        self._is_closed, self._is_on = False, self._choice.has_step(0)
        self._feed: Feed | None = None
        self._rank: int | None = None
        self._forget_the_feed()
        os.register_at_fork(after_in_child=self._forget_the_feed)
        self._hook = register_optimizer_step_post_hook(self._after_step)
        if self._is_on:
            self.follow()

    def follow(self) -> None:
        """Watch this thread, from beneath any mode of the program's own."""
        self._restack([self])

    def leave(self) -> None:
        self._restack([])

    def close(self) -> None:
        if (graphs := _compiled_graphs() - self._graphs) and not self._is_closed:
            compiled = "dynamo.compiled_graph.default"
            self._unsent.append(self._message(compiled, "cpu", "forward", [(None,) * 4] * graphs, _COMPILED))
        self._flush()
        self._stop()
        self._hook.remove()
        self.leave()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not self._is_on:
            return func(*args, **kwargs)
        foreign = [kind for kind in types if kind is not Tensor]
        if foreign and isinstance(func, torch._ops.OpOverload) and hasattr(foreign[0], "__tensor_flatten__"):
            # DTensor and its kind unwrap themselves, and the calls on their parts come back here.
            return NotImplemented
        message, is_chosen, is_in_steps = None, False, False
        try:
            operator = operator_of(func)
            is_in_steps = operator.has_steps and not foreign and runs_in_steps(func)
            if operator.computes and not is_in_steps:
                message = self._placed(operator, args, kwargs, foreign)
                is_chosen = message is not None and self._is_chosen(message)
            elif not is_in_steps:
                self._places.note_view()
        except Exception as error:
            self._unsent.append(self._message(str(func), "cpu", "forward", [], _reason(error)))
        if is_in_steps:
            _push_mode(self)
            try:
                return func._op_dk(_COMPOSITE, *args, **kwargs)
            finally:
                _pop_mode()
        if message is None:
            return func(*args, **kwargs)
        result = self._in_turn(func, operator, message, args, kwargs) if is_chosen else func(*args, **kwargs)
        if message.phase == "optimiser" and not operator.written:
            for each, where in zip(tensors_in(result), message.wheres, strict=False):
                self._places.pass_on(each, where)
        return result

    def _in_turn(self, func: Any, operator: Operator, message: wire.Message, args: Any, kwargs: Any) -> Any:
        """A call's tensors lie together in the buffer, so threads take turns."""
        if message.reason is not None or not self._acquire():
            # It may wait for another thread or process, and so holds no lock.
            busy = "another thread was inside a custom operator"
            self._unsent.append(message._replace(reason=message.reason or busy))
            self._flush()
            return func(*args, **kwargs)
        try:
            self._is_in_custom = func.namespace != "aten"
            return self._watched(func, operator, message, args, kwargs)
        finally:
            self._is_in_custom = False
            self._lock.release()

    def _placed(
        self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any], foreign: list[type]
    ) -> wire.Message | None:
        """None for a call that only works out shapes."""
        first = next(tensors_in(args), None)
        device = kwargs.get("device") or (first.device if first is not None else None)
        kind = "cpu" if device is None else device.type
        if kind == "meta" or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE):
            return None
        phase, where = self._places.of_call(first)
        self._calls += 1
        count = _length_of_lists(operator, args, kwargs)
        wheres = [where] * (count or 1)
        if phase == "optimiser":
            lists = [arg for arg in args if isinstance(arg, (list, tuple)) and len(arg) == count]
            columns = zip(*lists, strict=True) if count else [[*tensors_in(args)]]
            wheres = [self._places.in_step(column, where) for column in columns]
        reason = operator.why_unjudged or (foreign and f"a tensor is a {foreign[0].__name__}") or None
        if kind != "cpu" and _is_capturing(kind):
            reason = "it was captured in a graph, and not run"
        return self._message(operator.name, kind, phase, wheres, reason)

    def _is_chosen(self, message: wire.Message) -> bool:
        return (
            self._has_op(message.op)
            and any(self._has_module(where[1]) for where in message.wheres)
            and self._chance.random() < self._choice.sample
        )

    def _message(
        self, op: str, device: str, phase: str, wheres: list[Any], reason: str | None
    ) -> wire.Message:
        if self._rank is None and torch.distributed.is_available() and torch.distributed.is_initialized():
            self._rank = torch.distributed.get_rank()
        return wire.Message(op, device, self._rank, self._step, self._calls - 1, phase, wheres, reason)

    def _watched(self, func: Any, operator: Operator, message: wire.Message, args: Any, kwargs: Any) -> Any:
        count = _length_of_lists(operator, args, kwargs)
        copy, wheres, positions = None, message.wheres, list(range(count))
        try:
            if (feed := self._open()) is not None:
                feed.begin()
                some = args
                if count:
                    positions = self._positions(args, message, feed.size)
                    some = [wire.narrowed(arg, count, positions) for arg in args]
                    message = message._replace(wheres=[wheres[at] for at in positions])
                copy = Copy(feed, operator, some, kwargs, on_lists=count > 0)
        except OSError:
            self._stop()
        except Exception as error:
            self._unsent.append(message._replace(reason=_reason(error)))
        result = func(*args, **kwargs)
        self._send(copy, message, wire.narrowed(result, count, positions) if count else result)
        return result

    def _send(self, copy: Copy | None, message: wire.Message | None, result: Any) -> None:
        try:
            if (feed := self._open()) is None:
                return
            if copy is not None and message is not None:
                try:
                    if message.device not in self._devices:
                        self._devices.add(message.device)
                        message = message._replace(about=_about(message.device))
                    feed.send(copy.completed(message, result))
                except OSError:
                    raise
                except Exception as error:
                    self._unsent.append(message._replace(reason=_reason(error)))
            while self._unsent:
                feed.begin()
                feed.send(self._unsent.popleft())
        except Exception:
            self._stop()

    def _flush(self) -> None:
        """Whoever holds the lock sends them otherwise."""
        if self._unsent and self._lock.acquire(blocking=False):
            try:
                self._send(None, None, None)
            finally:
                self._lock.release()

    def _positions(self, args: Sequence[Any], message: wire.Message, room: int) -> list[int]:
        """The chosen positions of a call on lists. If they do not all fit, each call takes others."""
        wheres = message.wheres
        chosen = [at for at, where in enumerate(wheres) if self._has_module(where[1])]
        lists = [arg for arg in args if isinstance(arg, (list, tuple)) and len(arg) == len(wheres)]
        sizes = {at: 2 * sum(map(size_of, tensors_in([arg[at] for arg in lists]))) + 4096 for at in chosen}
        if sum(sizes.values()) <= room:
            return chosen
        fitting: list[int] = []
        for at in self._chance.sample(chosen, len(chosen)):
            if sizes[at] <= room:
                fitting, room = [*fitting, at], room - sizes[at]
        if not fitting:
            raise Unwatchable(_TOO_LONG)
        left = [wheres[at] for at in sorted(set(chosen).difference(fitting))]
        self._unsent.append(message._replace(wheres=left, reason=_TOO_LONG))
        return sorted(fitting)

    def _acquire(self) -> bool:
        """A custom operator may itself be waiting for this thread."""
        while not self._lock.acquire(timeout=0.05):
            if self._is_in_custom:
                return False
        return True

    def _open(self) -> Feed | None:
        if self._feed is None and not self._is_closed:
            # A loader's workers prepare data, and know nothing of steps.
            if torch.utils.data.get_worker_info() is not None:
                self._stop()
            else:
                self._feed = Feed(self._folder)
        return self._feed

    def _stop(self) -> None:
        self._is_closed, self._is_on = True, False
        if self._feed is not None:
            self._feed.close()
        self._feed = None

    def _forget_the_feed(self) -> None:
        """A forked process gets a judge of its own."""
        if self._feed is not None:
            self._feed.close()
        self._feed, self._lock, self._is_in_custom = None, threading.Lock(), False
        self._unsent: deque[wire.Message] = deque()
        self._devices: set[str] = set()
        self._rank = int(rank) if (rank := os.environ.get("RANK", "")).isdecimal() else None

    def _after_step(self, *_: object) -> None:
        """Between the chosen steps the mode is off the stack, and costs nothing."""
        if torch.compiler.is_compiling() or not self._places.end_step():
            return
        self._step += 1
        self._is_on = not self._is_closed and self._choice.has_step(self._step)
        self._restack([self] if self._is_on else [])

    def _restack(self, bottom: list[TorchDispatchMode]) -> None:
        modes = [_pop_mode() for _ in range(torch._C._len_torch_dispatch_stack())]
        for mode in (*bottom, *(mode for mode in reversed(modes) if mode is not self)):
            _push_mode(mode)


def _length_of_lists(operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> int:
    """0 unless the call can be taken apart by position, as it cannot if one tensor has a number for each."""
    if not operator.on_lists:
        return 0
    tensors = (arg for arg in (*args, *kwargs.values()) if isinstance(arg, Tensor))
    return len(args[0]) if all(tensor.numel() == 1 for tensor in tensors) else 0


def _is_capturing(device: str) -> bool:
    """A copy to the host would end the capture of a CUDA graph with an error."""
    module = getattr(torch, device, None)
    is_ready = hasattr(module, "is_current_stream_capturing") and module.is_initialized()  # type: ignore[union-attr]
    return is_ready and module.is_current_stream_capturing()  # type: ignore[union-attr]


def _compiled_graphs() -> int:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return counters.get("stats", {}).get("unique_graphs", 0)


def _about(device: str) -> dict[str, str]:
    about = {
        name: str(sys.modules[name].__version__) for name in ("torch", "torch_npu") if name in sys.modules
    }
    name_of = getattr(getattr(torch, device, None), "get_device_name", None)
    return about | ({"device": name_of()} if name_of and getattr(torch, device).is_initialized() else {})


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, Unwatchable) else f"{wire.OWN_FAULT}{error!r:.300}"
