"""Which module, pass and line a call belongs to.

It reads the stack and autograd's node, and registers no hook on a module: hooks change the path that some
modules take, and cost time in the steps that are not watched.
"""

from __future__ import annotations

import gc
import os
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

#: The fields of a `wire.Where` but for its source.
Owner = tuple[str | None, str | None, str | None]
Where = tuple[str | None, ...]

_NOBODY: Owner = (None, None, None)
_MODULE, _BACKWARD, _STEP, _LIBRARY, _PROGRAM = range(5)
_STEP_CODE = torch.optim.Optimizer.profile_hook_step(lambda: None).__code__
_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (torch.__file__, os.path.dirname(__file__)))
#: The autograd nodes whose places are remembered: at least so many of the latest.
_NODES = 1 << 17
#: The most nodes that autograd makes between two calls, as after a write to a view.
_BETWEEN = 4
#: A loss that is built anew in each step must not cost a search of the heap each time.
_SEARCHES = 3
_WRAPPERS = {"DistributedDataParallel": "module", "DataParallel": "module", "OptimizedModule": "_orig_mod"}


class Places:
    def __init__(self) -> None:
        self._kinds: dict[CodeType, int] = {
            Module._call_impl.__code__: _MODULE,
            torch.autograd.graph._engine_run_backward.__code__: _BACKWARD,
            _STEP_CODE: _STEP,
        }
        self._names = _Names()
        self._nodes: dict[int, Where] = {}
        #: Each thread numbers its own nodes: its latest, and the place of its last call.
        self._latest = threading.local()
        #: In an optimiser's step: by their memory, the tensors that belong to one parameter.
        self._state: dict[int, Owner] | None = None

    def of_call(self, first: Any) -> tuple[str, Where]:
        """The pass and the place of the call that is being dispatched, whose first argument is given."""
        owner, source, kind, frame = None, None, None, None
        kinds, frames = self._kinds, sys._getframe(1)
        while frames is not None and (kind is None or source is None):
            found = kinds.get(frames.f_code)
            if found is None:
                is_library = frames.f_code.co_filename.startswith(_LIBRARIES)
                found = kinds[frames.f_code] = _LIBRARY if is_library else _PROGRAM
            if found == _PROGRAM and source is None:
                source = f"{frames.f_code.co_filename}:{frames.f_lineno}"
            elif found == _MODULE and kind is None:
                owner = self._names.of_module(frames.f_locals["self"], frames)
                kind = _MODULE if owner else None
            elif found < _LIBRARY and kind is None:
                kind, frame = found, frames
            frames = frames.f_back  # type: ignore[assignment]
        node = torch._C._current_autograd_node()
        if kind == _STEP and frame is not None:
            self._state = self._state or self._state_of(frame.f_locals["self"])
            return "optimiser", (*_NOBODY, source)
        if node is not None and owner is None:
            if (parameter := getattr(node, "variable", None)) is not None:
                return "backward", (*self._names.of_parameter(parameter), source)
            where = self._nodes.get(node._sequence_nr()) or (*_NOBODY, source)
        else:
            where = (*(owner or self._names.of_parameter(first)), source)
        self._note_node(where)
        return "forward" if node is None else "backward", where

    def note_view(self) -> None:
        """A view computes nothing, but its backward pass may."""
        if torch._C._autograd._get_sequence_nr() - 1 != getattr(self._latest, "number", -1):
            self.of_call(None)

    def in_step(self, tensors: Sequence[Any], where: Where) -> Where:
        """An optimiser's call belongs to the module of the parameter that it works on."""
        state = self._state or {}
        owners = (state.get(tensor.data_ptr()) for tensor in tensors if _is_plain(tensor))
        return (*next((owner for owner in owners if owner and owner != _NOBODY), _NOBODY), where[3])

    def pass_on(self, result: Any, where: Where) -> None:
        """So does what is computed from that parameter's state."""
        if self._state is not None and _is_plain(result):
            self._state[result.data_ptr()] = (where[0], where[1], where[2])

    def end_step(self) -> bool:
        """Whether the optimiser that has just stepped is not part of another."""
        self._state = None
        return sum(frame.f_code is _STEP_CODE for frame in _outwards(sys._getframe())) == 1

    def _note_node(self, where: Where) -> None:
        """Autograd has made the call's node by now. One that it made after the last call is that call's."""
        own, latest = self._latest, torch._C._autograd._get_sequence_nr() - 1
        if latest != (before := getattr(own, "number", -1)):
            for number in range(max(before + 1, latest - _BETWEEN), latest):
                self._nodes.setdefault(number, getattr(own, "place", where))
            self._nodes[latest] = where
            if len(self._nodes) > 2 * _NODES:
                self._nodes = dict(list(self._nodes.items())[_NODES:])
        own.number, own.place = latest, where

    def _state_of(self, optimiser: Any) -> dict[int, Owner]:
        state = {0: _NOBODY}
        for parameter in (each for group in optimiser.param_groups for each in group["params"]):
            owner = self._names.of_parameter(parameter, search=True)
            own = (parameter, parameter.grad, *optimiser.state.get(parameter, {}).values())
            state |= {tensor.data_ptr(): owner for tensor in own if _is_plain(tensor) and tensor.numel()}
        return state


class _Names:
    """Names each module as `named_modules` of the largest model that holds it does."""

    def __init__(self) -> None:
        #: By id, which outlives its object. The owner is None for a module that is made only to be called.
        self._known: dict[int, tuple[weakref.ref[Any], Owner | None]] = {}
        #: By a parameter's id, the id of its module. `Module.to` may refuse a tensor with a weak reference.
        self._holders: dict[int, int] = {}
        self._searches = Counter[type]()

    def of_module(self, module: Module, frame: FrameType) -> Owner | None:
        if not self._is_known(module):
            *_, top = (f.f_locals["self"] for f in _outwards(frame) if f.f_code is Module._call_impl.__code__)
            # A program may call a part of its model, or a method other than `forward`.
            self._search(type(module))
            if not self._is_known(top):
                self._add(top)
            if not self._is_known(module):
                self._remember(module, None)
        return self._known[id(module)][1]

    def of_parameter(self, tensor: Any, search: bool = False) -> Owner:
        reference, owner = self._known.get(self._holders.get(id(tensor), 0), (None, None))
        module = reference() if reference else None
        if module is not None and any(each is tensor for each in module._parameters.values()):
            return owner or _NOBODY
        return self.of_parameter(tensor) if search and self._search(type(tensor)) else _NOBODY

    def _is_known(self, thing: object) -> bool:
        return id(thing) in self._known and self._known[id(thing)][0]() is thing

    def _search(self, kind: type) -> bool:
        self._searches[kind] += 1
        if self._searches[kind] > _SEARCHES:
            return False
        found = gc.get_objects()
        kinds = {kind for kind in set(map(type, found)) if issubclass(kind, Module)}
        modules = [each for each in found if type(each) in kinds and "_modules" in vars(each)]
        inner = {id(child) for module in modules for child in module._modules.values()}
        roots = [module for module in modules if id(module) not in inner]
        for root in sorted(roots, key=lambda root: len(list(Module.named_modules(root)))):
            self._add(root)
        return True

    def _add(self, root: Module) -> None:
        wrappers: list[Module] = []
        while (inside := _WRAPPERS.get(type(root).__name__)) and hasattr(root, inside):
            wrappers, root = [*wrappers, root], getattr(root, inside)
        model = type(root).__name__
        # Backwards, so that a parameter of two modules ends up with the first.
        for name, module in reversed([*(("", each) for each in wrappers), *Module.named_modules(root)]):
            self._remember(module, (model, name, type(module).__name__))
            self._holders |= {
                id(each): id(module) for each in module._parameters.values() if each is not None
            }

    def _remember(self, module: Module, owner: Owner | None) -> None:
        key, known = id(module), self._known
        known[key] = weakref.ref(module, lambda _: known.pop(key, None)), owner


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_plain(value: Any) -> bool:
    return type(value) in (Tensor, torch.nn.Parameter) and value.layout is torch.strided
