"""Finds the function that gave what a test expects of an operator, and journals it as the reference."""

from __future__ import annotations

import functools
import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from opcheck.capture import journal
from opcheck.capture.goldens.adapting import Translator, Unusable, as_tensor, leaves, same_values
from opcheck.capture.goldens.extraction import SourceFile
from opcheck.capture.goldens.package import Golden, module_source
from opcheck.capture.goldens.placeholder import Route, UnknownResult
from opcheck.errors import describe

#: The calls that are remembered of each function, and the operator calls that may await their comparison.
_REMEMBERED, _AWAITED = 4, 6


@dataclass(eq=False)
class _Returned:
    """One call of a function of the test's."""

    #: As the copy spells it: `golden`, `TestNorm.golden`, `helpers.golden`.
    name: str
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    result: Any
    #: The `--module` that it is in, if not the test file.
    module: str | None


@dataclass
class _Expected:
    value: Tensor
    route: Route
    #: The calls that returned it, with where it is in their result and its shape there.
    sources: dict[_Returned, tuple[str, torch.Size]]


@dataclass
class _Awaited:
    key: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    outputs: dict[int, _Expected] = field(default_factory=dict)
    was_altered: bool = False


class GoldenSearch:
    """`is_incidental` says of a tensor that a spec gives it back as it was, or that it was drawn freely."""

    def __init__(self, path: str, home: str, folder: str, is_incidental: Callable[[Tensor], bool]) -> None:
        self._path, self._home, self._folder, self._is_incidental = path, home, folder, is_incidental
        self._returned: dict[str, deque[_Returned]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))
        self._awaited: deque[_Awaited] = deque()
        self._solved: set[str] = set()

    @functools.cached_property
    def _source(self) -> SourceFile:
        return SourceFile(self._path)

    def watch(self, namespace: dict[str, Any]) -> None:
        """Follow the functions and methods of the test file."""
        for name, found in list(namespace.items()):
            if getattr(found, "__module__", None) != self._home or name.startswith("test"):
                continue
            if inspect.isfunction(found):
                namespace[name] = self.watched(name, found)
            for attribute, member in list(vars(found).items()) if isinstance(found, type) else ():
                function = getattr(member, "__func__", member)
                if inspect.isfunction(function) and not attribute.startswith(("test", "__")):
                    is_bound = isinstance(member, classmethod)
                    watched = self.watched(f"{name}.{attribute}{'.__func__' * is_bound}", function)
                    setattr(found, attribute, watched if member is function else type(member)(watched))

    def watched(self, name: str, function: Callable[..., Any], module: str | None = None) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            if next(leaves(result, ""), None):
                self._returned[name].appendleft(_Returned(name, function, args, kwargs, result, module))
            return result

        return call

    def expect(
        self, operator: str, key: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> UnknownResult:
        if len(self._awaited) >= _AWAITED:
            self._settle(self._awaited.popleft())
        with torch._C.DisableTorchFunction():
            call = _Awaited(key, _copy(args), {name: _copy(value) for name, value in kwargs.items()})
        self._awaited.append(call)
        return UnknownResult(operator, functools.partial(self._heard, call))

    def end_test(self) -> None:
        while self._awaited:
            self._settle(self._awaited.popleft())
        self._returned.clear()

    def _heard(self, call: _Awaited, route: Route, expected: Any) -> None:
        known = call.outputs.get(route.output or 0)
        call.was_altered |= route.altered
        if route.altered or (known and known.sources):
            return
        with torch._C.DisableTorchFunction():
            value = as_tensor(expected).clone()
            sources = {
                returned: (path, torch.Size(leaf.shape))
                for calls in self._returned.values()
                for returned in calls
                for path, leaf in reversed(list(leaves(returned.result, "result")))
                if _may_be(leaf, value)
            }
        call.outputs[route.output or 0] = _Expected(value, route, sources)

    def _settle(self, call: _Awaited) -> None:
        if call.key in self._solved:
            return
        try:
            with torch._C.DisableTorchFunction():
                golden = self._golden(call)
        except Unusable as reason:
            journal.append(self._folder, "missing", call.key, str(reason))
        else:
            self._solved.add(call.key)
            journal.append(self._folder, "golden", call.key, golden)

    def _golden(self, call: _Awaited) -> Golden:
        if 0 not in call.outputs:
            if call.was_altered:
                raise Unusable("the test compares only a part of its result, or something made from it")
            raise Unusable("the test was not seen to compare its first result with a tensor")
        if not call.outputs[0].sources:
            raise Unusable("what the test expects of it is not what one of the test's functions returned")
        reasons = []
        # An outer function returns last, and is likeliest to take the operator's own arguments.
        for returned in reversed(call.outputs[0].sources):
            try:
                return self._checked(call, returned)
            except Unusable as reason:
                reasons.append(f"{returned.name} {reason}")
            except Exception as error:
                reasons.append(f"a copy of {returned.name} raised {describe(error, 150)}")
        raise Unusable(reasons[0])

    def _checked(self, call: _Awaited, returned: _Returned) -> Golden:
        attributes = self._source.attributes_used(returned.name)
        translator = Translator(call.args, call.kwargs, attributes, self._home)
        names = [*inspect.signature(returned.function).parameters, *["args"] * len(returned.args)]
        arguments = [translator.expression(*pair) for pair in zip(returned.args, names, strict=False)]
        arguments += [
            f"{name}={translator.expression(value, name)}" for name, value in returned.kwargs.items()
        ]
        if not translator.used:
            raise Unusable("takes none of the operator's tensors")
        for path, tensor in translator.tensors.items():
            if path not in translator.used and not self._is_incidental(tensor):
                raise Unusable(f"does not take the operator's {path}, so it may hold only for that tensor")
        inputs, expected, outputs = list(translator.tensors.values()), list[Tensor](), []
        while (output := call.outputs.get(len(expected))) and returned in output.sources:
            path, shape = output.sources[returned]
            if output.route.reshaped and output.value.shape == shape:
                raise Unusable(
                    "returns a shape to which the test reshapes the result, whose own is not known"
                )
            # Where the test reshapes both sides, the function has the operator's shape.
            expected.append(output.value.reshape(shape) if output.route.reshaped else output.value)
            reshape = f".reshape({list(expected[-1].shape)})" if expected[-1].shape != shape else ""
            outputs.append(f"_tensor({path}, {_dtype(output, inputs)}){reshape}")
        lines = [f"import {returned.module}"] if returned.module else []
        lines += [f"result = {returned.name}(", *(f"    {argument}," for argument in arguments), ")"]
        body = "\n".join(f"    {line}" for line in (*lines, f"return {', '.join(outputs)}"))
        golden = Golden(self._source.needed_by(body.rpartition("\n")[0]), body)
        _verify(golden, call, inputs, expected)
        return golden


def _may_be(leaf: Any, expected: Tensor) -> bool:
    try:
        return bool(expected.numel()) and same_values(as_tensor(leaf), expected)
    except (RuntimeError, TypeError, ValueError):  # Quantised tensors, arrays of objects and the like.
        return False


def _dtype(output: _Expected, inputs: Sequence[Tensor]) -> torch.dtype:
    """Where the test does not show it, that of the first floating input, as with most operators."""
    if output.route.cast and output.value.is_floating_point():
        return next((tensor.dtype for tensor in inputs if tensor.is_floating_point()), output.value.dtype)
    return output.value.dtype


def _verify(golden: Golden, call: _Awaited, inputs: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    """The copy must give what the test expects, at the operator's dtypes and in float64."""
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(module_source([("adapter", golden)]), namespace)
    for wide in (False, True):
        with _default_dtype(torch.float64 if wide else torch.float32):
            kwargs = {name: _copy(value, wide) for name, value in call.kwargs.items()}
            results = [
                leaf for _, leaf in leaves(namespace["adapter"](*_copy(call.args, wide), **kwargs), "")
            ]
        floats = [t.dtype for t in (*inputs, *expected, *results) if t.is_floating_point()]
        room = max([1e-4, *(4 * torch.finfo(dtype).eps for dtype in floats)])
        if not all(_is_near(*pair, room) for pair in zip(results, expected, strict=True)):
            raise Unusable(f"does not give the expected values again{' in float64' * wide}")


def _is_near(result: Tensor, expected: Tensor, room: float) -> bool:
    if result.shape != expected.shape:
        return False
    if not (expected.is_floating_point() or expected.is_complex()):
        # A quantiser's result moves by a step where the inputs were rounded otherwise.
        return bool(((result.double() - expected.double()).abs() <= 1).all()) and (
            float((result != expected).double().mean()) <= 10 * room
        )
    ours, theirs = (t.to(torch.promote_types(t.dtype, torch.float64)) for t in (result, expected))
    finite = theirs.isfinite()
    gap = torch.linalg.vector_norm((ours - theirs)[finite])
    return same_values(result[~finite], expected[~finite]) and bool(
        gap <= room * torch.linalg.vector_norm(theirs[finite])
    )


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _copy(value: Any, wide: bool = False) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(_copy(item, wide) for item in value)
    if not isinstance(value, Tensor):
        return value
    return value.detach().to(torch.float64 if wide and value.is_floating_point() else value.dtype, copy=True)
