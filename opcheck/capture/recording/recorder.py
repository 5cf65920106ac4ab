"""Journals operator calls, under the names that the program used.

A backward pass is recorded as a property of the forward call: the inputs that got a gradient. The judge then
runs that backward, whichever kernels a backend uses for it.

Invariant: the program gets the same results and exceptions as without the recorder.
"""

from __future__ import annotations

import hashlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from opcheck.capture import journal
from opcheck.capture.recording import describing, libraries, vocabulary
from opcheck.capture.recording.describing import Inexpressible
from opcheck.errors import describe

#: Calls of one form whose value ranges are read and joined. A model's layers repeat a form.
_SIGHTINGS = 24
#: Calls that differ only in float arguments, as an optimiser's do from step to step.
_VARIANTS = 3
MAX_PER_OPERATOR = 1000

Entry = dict[str, Any]


class _Below(threading.local):
    #: Outputs seen below autograd, which get their history only once the outer call returns.
    unhooked: list[tuple[str, Any]] | None = None


class Recorder:
    #: Whole-number tensors up to this size are written out.
    literal = 16

    def __init__(self, folder: str) -> None:
        self.folder = folder
        #: The test that is running, if any.
        self.where = ""
        self._sightings: Counter[str] = Counter()
        self._variants: dict[str, set[str]] = {}
        self._per_operator: Counter[str] = Counter()
        self._said: set[tuple[str, ...]] = set()
        self._no_operators: set[str] = set()
        self._below = _Below()

    def call(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        mode: AbstractContextManager[Any] | None = None,
    ) -> Any:
        """Make the call, and record it. `mode` is entered again to see inside a whole layer."""
        run = partial(function, *args, **kwargs)
        try:
            name = vocabulary.name_of(function)
        except TypeError:  # It cannot be hashed.
            name = ""
        if name is None or name in self._no_operators:
            return run()
        word = vocabulary.short(name)
        if word in vocabulary.LAYERS and mode is not None and hasattr(torch.overrides, "redispatch_function"):
            with mode:
                return torch.overrides.redispatch_function(function, (), tuple(args), dict(kwargs))
        if (not name or word in vocabulary.SYNTAX) and self._below.unhooked is None:
            return self._from_below(run)
        return self.record(name, args, vocabulary.chosen(function, kwargs), run)

    def record(
        self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any], run: Callable[[], Any]
    ) -> Any:
        key, case, trouble = None, None, None
        try:
            # Before the call, which may overwrite its inputs.
            key, case = self._draft(name, args, kwargs)
        except Exception as error:
            trouble = (
                str(error) if isinstance(error, Inexpressible) else f"cannot be read: {describe(error, 200)}"
            )
        result = self.execute(run, key, case)
        word, outputs = vocabulary.short(name), list(tensors_in(result))
        writes = word.endswith("_") or (result is None and word.startswith(("npu_", "_npu_")))
        writes = writes or (not outputs and libraries.writes(name))
        if not outputs and not writes and word not in vocabulary.PREDICATES:
            if word not in vocabulary.CASTS:
                self._no_operators.add(name)
        elif _did_nothing(word, args, kwargs, result):
            pass
        elif trouble:
            self.lost(name, trouble)
        elif any(output.layout is not torch.strided or output.is_quantized for output in outputs):
            self.lost(name, "its result is a sparse or quantised tensor")
        elif key is not None:
            self._commit(name, key, case, args, result)
        return result

    def execute(self, run: Callable[[], Any], key: str | None, case: Entry | None) -> Any:
        return run()

    def lost(self, subject: str, reason: str) -> None:
        self._once("lost", subject, reason, self.where)

    def form(self, tensor: Tensor) -> dict[str, Any]:
        return describing.form_of(tensor)

    def data(self, host: Tensor, axes: Sequence[int]) -> dict[str, Any]:
        whole = not (host.is_floating_point() or host.is_complex())
        return describing.data_of(host, self.literal if whole else 0, axes)

    def admit(self, name: str, case: Entry, fill_in: Callable[[], None]) -> str:
        """The call's key. Calls with one key become one case. `fill_in` adds the values to `case`."""
        key = key_of(case)
        if key not in self._sightings:
            variants = self._variants.setdefault(key_of(_without_floats(case)), set())
            if key not in variants and len(variants) >= _VARIANTS:
                raise Inexpressible(f"calls that differ only in float arguments are kept {_VARIANTS} times")
            variants.add(key)
        if self._sightings[key] < _SIGHTINGS:
            fill_in()
        return key

    def _draft(
        self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[str | None, Entry | None]:
        word = vocabulary.short(name)
        case: Entry = {"op": name, **({"form": "out"} if kwargs.get("out") is not None else {})}
        # To a fused operator, `layout="BSND"` is an argument like any other.
        placement = vocabulary.PLACEMENT - ({"layout"} if isinstance(kwargs.get("layout"), str) else set())
        kwargs = {key: value for key, value in kwargs.items() if key not in placement}
        if word in vocabulary.CASTS:
            case["op"], args, kwargs = "torch.Tensor.to", (args[0], _cast_target(args, kwargs)), {}
        if word in vocabulary.REINTERPRETERS and torch.dtype in map(type, (*args, *kwargs.values())):
            raise Inexpressible("it reads bits as another dtype")
        if word in vocabulary.DROPOUT:
            args, kwargs = self._without_dropout(name, list(args), kwargs)
        inputs = list(tensors_in((args, *kwargs.values())))
        if any(tensor.is_meta for tensor in inputs):
            return None, None
        if any(type(t).__torch_dispatch__ is not Tensor.__torch_dispatch__ and t.is_cpu for t in inputs):
            raise Inexpressible("a spec cannot hold a tensor subclass")
        forms = [self.form(tensor) for tensor in inputs]
        supply = iter(forms)
        case["args"] = describing.argument(args, lambda _: next(supply))
        case["kwargs"] = {
            key: describing.argument(value, lambda _: next(supply)) for key, value in kwargs.items()
        }
        if inputs and (computed := _autocast_dtype(word, inputs)):
            for form, tensor in zip(forms, inputs, strict=True):
                form |= {"dtype": computed} if tensor.is_floating_point() else {}
        axes = [value for value in (*args, *kwargs.values()) if type(value) is int]

        def fill_in() -> None:
            for form, tensor in list(zip(forms, inputs, strict=True))[word in vocabulary.BLIND :]:
                host = describing.on_host(tensor)
                form |= {**self.data(host, axes), "exact": describing.exact_values(host)}

        with torch._C.DisableTorchFunction():
            key = self.admit(name, case, fill_in)
        return key, case

    def _without_dropout(self, name: str, args: list[Any], kwargs: Entry) -> tuple[list[Any], Entry]:
        position, keyword = vocabulary.DROPOUT[vocabulary.short(name)]
        if kwargs.pop(keyword, 0) or any(args[position : position + 1]):
            self.lost(name, f"its dropout is random, so it is kept with {keyword} = 0")
        return [0.0 if index == position else value for index, value in enumerate(args)], kwargs

    def _commit(self, name: str, key: str, case: Entry | None, args: Sequence[Any], result: Any) -> None:
        outputs = list(tensors_in(result)) or list(tensors_in(args[:1]))
        if any(output.is_meta for output in outputs):
            return
        if key not in self._sightings:
            if self._per_operator[name] >= MAX_PER_OPERATOR:
                self.lost(name, f"only its first {MAX_PER_OPERATOR} different calls are kept")
                return
            self._per_operator[name] += 1
        if self._sightings[key] < _SIGHTINGS and case is not None:
            made = str(outputs[0].dtype).removeprefix("torch.") if outputs else None
            journal.append(self.folder, "call", key, {**case, "made": made, "where": self.where})
        if key not in self._sightings:
            self._note_library(name, key)
        self._sightings[key] += 1
        self.committed(key)
        if self._below.unhooked is None:
            self._watch_backward(key, outputs)
        else:
            self._below.unhooked.append((key, outputs))

    def _note_library(self, name: str, key: str) -> None:
        if overloads := libraries.overloads_of(name):
            if self._per_operator[name] == 1:
                journal.append(self.folder, "library", name, libraries.home_of(overloads[0]))
            if not any(map(libraries.runs_on_cpu, overloads)):
                journal.append(self.folder, "missing", key, "it has no CPU kernel")

    def committed(self, key: str) -> None:
        """For a subclass that follows which calls a test has made."""

    def _watch_backward(self, key: str, outputs: Sequence[Tensor]) -> None:
        if ("backward", key) not in self._said:
            for output in outputs:
                if output.grad_fn is not None:
                    output.grad_fn.register_prehook(lambda _: self._once("backward", key))

    def _from_below(self, run: Callable[[], Any]) -> Any:
        seen: list[tuple[str, Any]] = []
        self._below.unhooked = seen
        try:
            with _Dispatched(self):
                result = run()
        finally:
            self._below.unhooked = None
        for key, outputs in seen:
            self._watch_backward(key, outputs)
        return result

    def _once(self, *event: str) -> None:
        if event not in self._said:
            self._said.add(event)
            journal.append(self.folder, *event)


class _Dispatched(TorchDispatchMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first call imports torch._dynamo, which takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.recorder.call(func, args, kwargs or {})


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (tuple, list)):
        for item in value:
            yield from tensors_in(item)


def key_of(case: Any) -> str:
    return hashlib.blake2b(repr(_without(case, "exact")).encode(), digest_size=12).hexdigest()


def _without(value: Any, unwanted: str) -> Any:
    if isinstance(value, dict):
        return {key: _without(item, unwanted) for key, item in value.items() if key != unwanted}
    return [_without(item, unwanted) for item in value] if isinstance(value, list) else value


def _without_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_floats(item) for item in value]
    return 0.0 if isinstance(value, float) else value


def _did_nothing(word: str, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> bool:
    """As `contiguous` on a contiguous tensor, dropout outside training, or a move between devices."""
    if word in vocabulary.CASTS:
        return result.dtype == args[0].dtype
    writes = word.endswith("_") or kwargs.get("inplace") or kwargs.get("out") is not None
    return bool(args) and result is args[0] and not writes


def _cast_target(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    for value in (*args[1:], *kwargs.values()):
        if isinstance(value, (torch.dtype, Tensor)) or value in (int, float, bool) or hasattr(value, "dtype"):
            return getattr(value, "dtype", value)
    raise Inexpressible("its dtype is given as text")


def _autocast_dtype(word: str, inputs: Sequence[Tensor]) -> str | None:
    """The dtype in which autocast will run the call, if it has a say."""
    kind = inputs[0].device.type
    if not torch.amp.is_autocast_available(kind) or not torch.is_autocast_enabled(kind):
        return None
    if not any(tensor.dtype is torch.float32 for tensor in inputs):
        return None
    lowered = vocabulary.LOWERED.fullmatch(word)
    return str(torch.get_autocast_dtype(kind)).removeprefix("torch.") if lowered else None
