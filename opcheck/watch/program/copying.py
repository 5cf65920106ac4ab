"""Copies one call into the feed: its inputs before it runs, and what it gave and changed afterwards."""

from __future__ import annotations

import marshal
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from opcheck.watch import wire
from opcheck.watch.program.feed import Feed, Unwatchable, form_of
from opcheck.watch.program.operators import Operator, products_of

_PLAIN = frozenset((type(None), bool, int, float, complex, str))
_NAMED = (torch.dtype, torch.memory_format, torch.layout)


class Copy:
    """Raises `Unwatchable`."""

    def __init__(
        self, feed: Feed, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any], on_lists: bool
    ) -> None:
        self._feed, self._operator, self._args, self._kwargs = feed, operator, args, kwargs
        self._inputs: list[Tensor] = []
        self._written: list[bool] = []
        positional = [self._described(arg, 0 in operator.written) for arg in args[:1]]
        #: How many of the inputs are in the first argument.
        self._first = len(self._inputs)
        positional += [self._described(arg, at in operator.written) for at, arg in enumerate(args[1:], 1)]
        named = {
            name: self._described(arg, name in operator.written)
            for name, arg in kwargs.items()
            if name not in operator.dropped
        }
        products = None
        if operator.product and self._inputs[0].dtype is torch.float32:
            products = products_of(operator.product, self._inputs[0].device.type)
        signature = (operator.name, tuple(positional), named, operator.out, products, on_lists)
        self._signature = marshal.dumps(signature, wire.VERSION)
        unread = self._first if operator.ignores_first else 0
        feed.make_room(sum(map(size_of, self._inputs)))
        self._stored = (*[(wire.UNREAD, True)] * unread, *map(feed.store, self._inputs[unread:]))

    def completed(self, message: wire.Message, result: Any) -> wire.Message:
        feed, operator = self._feed, self._operator
        if operator.output_mask is not None and operator.output_mask < len(self._args):
            # A kernel may fill in a gradient that nobody asked for.
            result = [
                each for each, wanted in zip(result, self._args[operator.output_mask], strict=False) if wanted
            ]
        targets = self._first if 0 in operator.written else 0
        outs = [tensor for name in operator.out for tensor in tensors_in(self._kwargs[name])]
        outputs = [*tensors_in(result)] or outs or self._inputs[:targets]
        changed = tuple(
            (at, feed.store(tensor))
            for at, (tensor, stored) in enumerate(zip(self._inputs, self._stored, strict=True))
            if at >= targets
            and stored[0] != wire.UNREAD
            and not feed.holds(stored, tensor)
            and (self._written[at] or not self._shares_written_memory(tensor, outs))
        )
        stored = tuple((tuple(form_of(tensor)), feed.store(tensor)) for tensor in outputs)
        return wire.Message(*message[:8], self._signature, self._stored, stored, changed, message.about)

    def _shares_written_memory(self, tensor: Tensor, outs: list[Tensor]) -> bool:
        written = [each for each, is_written in zip(self._inputs, self._written, strict=True) if is_written]
        memory = tensor.untyped_storage().data_ptr()
        return any(each.untyped_storage().data_ptr() == memory for each in (*written, *outs))

    def _described(self, arg: Any, is_written: bool) -> Any:
        if type(arg) in _PLAIN:
            return arg
        if isinstance(arg, Tensor):
            self._inputs.append(arg)
            self._written.append(is_written)
            return form_of(arg, is_written)
        if isinstance(arg, (list, tuple)):
            return tuple([self._described(item, is_written) for item in arg])
        if isinstance(arg, _NAMED):
            return str(arg).removeprefix("torch.").encode()
        if isinstance(arg, torch.Generator):
            return None
        raise Unwatchable(f"an argument is a {type(arg).__name__}")


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_in(item)


def size_of(tensor: Tensor) -> int:
    return tensor.numel() * tensor.element_size()
