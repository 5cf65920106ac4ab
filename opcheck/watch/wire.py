"""What a watched program hands to its judge. It needs only the standard library.

The two share a buffer. The program copies a call's tensors into it, then a `Message`, and sends a ticket
that says where. The judge counts the tickets that it is done with at the buffer's start, and only then
may the program write over their memory.
"""

from __future__ import annotations

import json
import struct
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

#: Names the supervisor's folder, which holds these two.
VARIABLE, SOCKET, CHOICE = "OPCHECK_WATCH", "socket", "choice.json"
#: The offset and the length of a message.
TICKET = struct.Struct("qq")
#: The buffer starts with how many tickets are done, and with the one in hand, if the judge has one.
DONE, IN_HAND, HEADER = slice(0, 8), slice(8, 8 + TICKET.size), 64
#: Of `marshal`. Every Python reads it, and equal values give equal bytes.
VERSION = 2


class Form(NamedTuple):
    """A tensor without its values. Among a `Signature`'s arguments it is a list, and a sequence a tuple."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    npu_format: int | None
    #: Whether the operator may write to it.
    is_written: bool


#: Where a tensor's values start, and whether they lie in row-major order and not by its strides. The offset
#: is `UNREAD` for an input whose values the operator has no use for.
Stored = tuple[int, bool]
UNREAD = -1


class Signature(NamedTuple):
    """What calls that differ only in their values have in common. Bytes name an attribute of torch."""

    #: As `aten.add.Tensor`.
    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    #: The names of the arguments that were given to hold the results. They are not among `kwargs`.
    out: tuple[str, ...]
    #: What the program lets its device round the operands of products to.
    products: str | None
    #: Whether it applies one operator to each position of some lists.
    on_lists: bool


class Where(NamedTuple):
    #: The class of the outermost module, the name in it, and the class of the module of that name.
    model: str | None
    module: str | None
    layer: str | None
    source: str | None


class Message(NamedTuple):
    op: str
    device: str
    rank: int | None
    step: int
    #: How many calls that compute something the process has made before this one, in the watched steps.
    call: int
    phase: str
    #: One `Where`; for a call `on_lists`, one for each position.
    wheres: list[tuple[Any, ...]]
    #: Why it cannot be judged. Nothing follows then.
    reason: str | None = None
    signature: bytes = b""
    inputs: tuple[Stored, ...] = ()
    outputs: tuple[tuple[tuple[Any, ...], Stored], ...] = ()
    #: The positions of the inputs that are no outputs and have other values afterwards, with those values.
    changed: tuple[tuple[int, Stored], ...] = ()
    #: With the first call on each device: its model, and the versions of what drives it.
    about: dict[str, str] | None = None


#: Starts the reason of a call that was not copied because opcheck itself raised.
OWN_FAULT = "opcheck's own fault: "


class Choice(NamedTuple):
    """Which calls are watched."""

    #: First and last steps. None as the last has no end.
    steps: tuple[tuple[int, int | None], ...] = ()
    every: int = 1
    ops: tuple[str, ...] = ()
    within: tuple[str, ...] = ()
    sample: float = 1.0

    def text(self) -> str:
        return json.dumps(self)

    @staticmethod
    def of(text: str) -> Choice:
        return Choice(*json.loads(text))

    def has_step(self, step: int) -> bool:
        ranges = self.steps or ((0, None),)
        return any(
            first <= step <= (step if last is None else last) and not (step - first) % self.every
            for first, last in ranges
        )

    def has_op(self, op: str) -> bool:
        """`gelu` stands for `aten.gelu.default`, for its in-place form and for its backward operator."""
        library, name, _ = op.split(".")
        bare = name.strip("_").removesuffix("_backward")
        names = (op, f"torch.ops.{op}", f"{library}.{name}", f"torch.ops.{library}.{name}", name, bare)
        return not self.ops or any(fnmatchcase(name, pattern) for name in names for pattern in self.ops)

    def has_module(self, module: str | None) -> bool:
        """A module stands for those inside it too."""
        if not self.within or module is None:
            return not self.within
        return any(fnmatchcase(module, each) or fnmatchcase(module, f"{each}.*") for each in self.within)


def narrowed(arg: Any, count: int, positions: list[int]) -> Any:
    """An argument of a call on lists of `count` tensors, with only these positions left."""
    return tuple(arg[at] for at in positions) if isinstance(arg, (tuple, list)) and len(arg) == count else arg
