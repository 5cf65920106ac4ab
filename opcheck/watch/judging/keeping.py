"""Keeps a failing call's tensors beside a spec that replays it, within a cap on disk."""

from __future__ import annotations

import fcntl
import math
import os
from collections import Counter
from pathlib import Path

from opcheck.capture.tensor_files import save_call
from opcheck.cases.codec import encode
from opcheck.core.layouts import stored_shape
from opcheck.errors import OpcheckError
from opcheck.report import text
from opcheck.report.findings import defect_of, place_line, region_of
from opcheck.report.model import Result
from opcheck.spec.parse import short_name
from opcheck.watch.judging.cases import Seen

#: Of each defect, in each process: so many calls of each status and region.
EACH = 3
#: For a spec, and for a file's header.
_OVERHEAD = 4096


class Keeper:
    def __init__(self, folder: Path | None, cap: int) -> None:
        self._folder, self._cap, self._kept = folder, cap, Counter[object]()

    def wants(self, result: Result) -> bool:
        return self._kept[_sort(result)] < EACH

    def keep(self, result: Result, seen: Seen) -> None:
        """Sets the finding's `call` and `source`, or says in a note why it has none."""
        result.call = None
        if self._folder is None or not self._cap:
            why = "--keep is 0" if self._folder else "there is no report to keep them beside"
        elif not self.wants(result):
            why = f"those of {EACH} earlier calls with this defect are"
        else:
            try:
                why = self._save(result, seen, self._folder)
            except (OpcheckError, OSError) as error:
                why = str(error)
        if why:
            result.notes = [*result.notes, f"its tensors are not kept: {why}"]
        self._kept[_sort(result)] += not why

    def _save(self, result: Result, seen: Seen, folder: Path) -> str:
        case = seen.kind.case
        pairs = zip(case.inputs, seen.tensors, strict=True)
        size = _OVERHEAD + sum(math.prod(stored_shape(s)) * t.element_size() + 256 for (_, s), t in pairs)
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
        try:
            # The judges of all ranks share the cap.
            fcntl.flock(lock, fcntl.LOCK_EX)
            used = sum(entry.stat().st_size for entry in os.scandir(folder))
            if used + size > self._cap:
                left = max(self._cap - used, 0)
                return f"they take {text.size(size)}, and {text.size(left)} of --keep is left"
            path = folder / f"{short_name(case.op).strip('_')}-{result.case.rpartition('/')[2]}.yaml"
            comments = [
                f"{result.status} on {result.backend}: {place_line(result)}",
                "It holds a program's data.",
            ]
            saved = save_call(path, case, seen.tensors, comments)
        finally:
            os.close(lock)
        result.call, result.source = encode(saved.called(result.case)), str(path)
        return ""


def _sort(result: Result) -> tuple[object, ...]:
    return defect_of(result), result.status, region_of(result)
