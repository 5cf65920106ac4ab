"""The folder in which `opcheck capture --values` keeps tensors."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from opcheck.capture.calls import files_of
from opcheck.capture.conversion import Conversion
from opcheck.report.io import check_writable

_RECORDERS_OWN = re.compile(r"[0-9a-f]{16}\.pt(\.\d+)?")


class TensorFolder:
    """What it held beforehand stays, since another spec may name it."""

    def __init__(self, path: Path) -> None:
        check_writable(path / "tensor.pt")
        self.path = path.resolve()
        self._earlier = set(self.path.iterdir())

    def keep_only(self, conversion: Conversion) -> list[Path]:
        """Remove what was written for calls that became no case. Returns the files that the cases name."""
        entries = (*conversion.entries.values(), *conversion.unfinished.values())
        named = {Path(file) for group in entries for entry in group for file in files_of(entry)}
        for file in set(self.path.iterdir()) - named - self._earlier:
            if _RECORDERS_OWN.fullmatch(file.name):
                file.unlink()
        with contextlib.suppress(OSError):
            self.path.rmdir()
        return sorted(named)
