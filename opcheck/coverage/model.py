"""What `opcheck coverage` finds. These types are its JSON format."""

from __future__ import annotations

from typing import Literal

import msgspec

#: no case: nothing dispatches to it. inside: only another native kernel calls it. not compared: the call is
#: refused, falls back to the host or has no one right answer. no values: it allocates, or asks about memory.
Why = Literal["no case", "inside", "not compared", "no values"]


class Reached(msgspec.Struct):
    name: str
    #: The dtypes in which a forward pass launches it, and a backward pass.
    forward: list[str]
    backward: list[str]
    #: The operators of the specs that reach it.
    through: list[str]


class Missed(msgspec.Struct):
    name: str
    why: Why
    #: The native operators that it runs inside, or the operators of the specs whose calls are not compared.
    through: list[str]


class Library(msgspec.Struct):
    """The operators of one namespace of the dispatcher that have a kernel of the backend's own."""

    name: str
    native: int
    reached: int
    operators: list[Reached]
    missing: list[Missed]


class Coverage(msgspec.Struct):
    backend: str
    versions: dict[str, str]
    #: The report whose results were counted, if there is one.
    report: str | None
    #: How many cases were selected, and how many were traced to stand for them.
    cases: int
    traced: int
    #: For each traced case that ended its process: how.
    lost: dict[str, str]
    #: These four are about torch's own operators, `aten`.
    native: int
    reached: int
    operators: list[Reached]
    missing: list[Missed]
    #: The other namespaces, such as torch_npu's `npu`.
    libraries: list[Library]
