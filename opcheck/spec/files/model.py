"""What a file says about the tensors in it."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Unreadable(Exception):
    """Why a file gives no tensor, worded to follow its name."""


class Header(NamedTuple):
    shape: tuple[int, ...]
    #: As torch names it. It may be one that opcheck does not support.
    dtype: str
    #: Element strides, if they are not the row-major ones.
    strides: tuple[int, ...] | None = None
    #: In safetensors, where its bytes begin.
    start: int = 0


class Contents(NamedTuple):
    format: Literal["safetensors", "npy", "npz", "pt"]
    #: By key. A file that is one bare tensor has the key "".
    tensors: dict[str, Header]
    sha256: str


class StoredTensor(NamedTuple):
    """The parameters of `Data("file", ...)`."""

    #: Absolute. It is no part of a case's id, so a folder of specs and their files can move.
    path: str
    key: str
    #: The first `DIGITS` of the file's digest.
    sha256: str


DIGITS = 16
