"""The user's own references run in a process apart, since their modules may change torch's kernels."""

from __future__ import annotations

import multiprocessing
import pickle
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import torch
from torch import Tensor

from opcheck.errors import CannotJudge, OpcheckError
from opcheck.report.model import Result
from opcheck.runner.workers.own_references import import_references
from opcheck.watch.judging import verdicts
from opcheck.watch.judging.cases import Seen
from opcheck.watch.news import Terms


class OwnReferences:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._process: ProcessPoolExecutor | None = None

    def trial(self, seen: Seen, device: str) -> Result:
        """Raises `CannotJudge`."""
        self._process = self._process or ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
        changed = dict(zip(seen.changed, _copies(seen.changed.values()), strict=True))
        call = pickle.dumps(Seen(seen.kind, _copies(seen.tensors), _copies(seen.outputs), changed))
        try:
            return self._process.submit(_trial, call, device, self._terms).result()
        except BrokenProcessPool:
            self._process = None
            raise CannotJudge("its reference ended the process that ran it") from None


def _copies(tensors: Iterable[Tensor]) -> list[Tensor]:
    """A pickle holds a tensor's whole storage, which would be the buffer."""
    return [tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors]


def _trial(call: bytes, device: str, terms: Terms) -> Result:
    # Threads do not survive the fork.
    torch.set_num_threads(1)
    try:
        import_references(terms.modules)
        return verdicts.trial(pickle.loads(call), device, terms.settings)
    except OpcheckError as error:
        raise CannotJudge(str(error)) from None
