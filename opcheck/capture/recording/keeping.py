"""A recorder that keeps the tensors too. It writes .pt files, since the program may have only torch."""

from __future__ import annotations

import hashlib
import io
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opcheck.capture.recording.recorder import Recorder

#: What these say of a tensor is already all of it.
_EXACT = {"fill", "values"}


class KeepingRecorder(Recorder):
    """Files are named by their content, so a weight that many calls use is kept once."""

    def __init__(self, folder: str, tensors: str, room: int) -> None:
        super().__init__(folder)
        self._tensors, self._room = tensors, room

    def data(self, host: Tensor, axes: Sequence[int]) -> dict[str, Any]:
        drawn = super().data(host, axes)
        # A `fill` of zero would lose the signs.
        if not drawn or (drawn.keys() & _EXACT and not (host.is_floating_point() and host.signbit().any())):
            return drawn
        once = host[tuple(slice(None if stride else 1) for stride in host.stride())]
        path = self._kept(once) if once.nbytes <= self._room else None
        if path is None:
            self.lost("", "the limit of --max-disk was reached, so some tensors have drawn values")
            return drawn
        return {"file": path}

    def _kept(self, tensor: Tensor) -> str:
        content = io.BytesIO()
        # A copy, since a view is saved with all of its storage.
        torch.save(tensor.as_subclass(Tensor).clone(memory_format=torch.contiguous_format), content)
        name = hashlib.sha256(content.getbuffer()).hexdigest()[:16]
        path = os.path.join(self._tensors, f"{name}.pt")
        if not os.path.exists(path):
            # Another rank may be writing the same one, and this process may be killed.
            with open(scratch := f"{path}.{os.getpid()}", "wb") as file:
                self._room -= file.write(content.getbuffer())
            os.replace(scratch, path)
        return path
