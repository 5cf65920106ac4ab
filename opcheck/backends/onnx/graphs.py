"""What is asked of the exporter, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import msgspec

from opcheck.backends.tracing import signature
from opcheck.core.case import Case
from opcheck.core.programs.model import is_source


class Graph(msgspec.Struct, frozen=True, tag=True):
    #: A serialised model. Its inputs are the case's tensors, then one cotangent for each of `seeded`.
    model: bytes
    #: Which results are complex. ONNX holds those as real tensors with a last axis of two.
    complex_outputs: tuple[bool, ...]
    #: For a backward graph: the operator's outputs that take a cotangent, with their shape and dtype.
    seeded: tuple[tuple[int, tuple[int, ...], str], ...] = ()
    #: For a backward graph: the inputs whose gradients it returns.
    gradients: tuple[int, ...] = ()


class NoGraph(msgspec.Struct, frozen=True, tag=True):
    status: Literal["unsupported", "error"]
    reason: str
    #: False if the cause may pass, as a lack of memory does.
    lasting: bool = True


@dataclass(frozen=True)
class GraphRequest:
    case: Case
    backward: bool = False

    @cached_property
    def key(self) -> str:
        return signature(self.case, layouts=False, grad=self.backward)

    @property
    def is_dynamic(self) -> bool:
        return self.case.dynamic and not self.backward

    @property
    def is_torchs_own(self) -> bool:
        """A user's function may be edited without any version changing, so its graph stays off the disk."""
        if is_source(self.case.function):
            return True
        parts = self.case.function.split(".")
        return parts[0] == "torch" and (parts[1] != "ops" or parts[2] in ("aten", "prims"))
