"""Results on disk as they come, so that a killed run can be resumed and a large one needs little memory.

The first line is the run and its environment. Every other line is a slot, a space and a result.
"""

from __future__ import annotations

import errno
import fcntl
import os
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from opcheck.errors import FileError, OpcheckError, UsageError
from opcheck.report.io import encode
from opcheck.report.merge import differences
from opcheck.report.model import Environment, Result, Run
from opcheck.runner.workers.protocol import Verdict, decode_result

SUFFIX = ".journal"


class _Head(msgspec.Struct):
    run: Run
    environment: Environment


class Journal:
    def __init__(self, path: Path, run: Run, environment: Environment, resume: bool) -> None:
        self.path = path
        #: When the run was first started, and how many results it has.
        self.started, self.count = run.started, 0
        #: Where each slot's line starts; 0, where the head is, for a slot with no result.
        self._offsets = array("q", bytes(8 * run.planned))
        self._end = 0
        try:
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        try:
            self._lock()
            if resume:
                self._replay(run, environment)
            os.ftruncate(self._descriptor, self._end)
            if not self._end:
                self._append(encode(_Head(run, environment)) + b"\n")
        except BaseException:
            self.close()
            raise

    def __contains__(self, slot: object) -> bool:
        return isinstance(slot, int) and self._offsets[slot] != 0

    def add(self, verdicts: Sequence[Verdict]) -> None:
        lines = [b"%d %b\n" % (verdict.job.slot, verdict.line) for verdict in verdicts]
        offset = self._end
        self._append(b"".join(lines))
        for verdict, line in zip(verdicts, lines, strict=True):
            self._note(verdict.job.slot, offset)
            offset += len(line)

    def results(self) -> Iterator[Result]:
        """In the order of the plan, whatever the order in which they came."""
        with open(self._descriptor, "rb", closefd=False) as file:
            for offset in self._offsets:
                if offset:
                    file.seek(offset)
                    yield decode_result(file.readline().partition(b" ")[2])

    def close(self) -> None:
        os.close(self._descriptor)

    def _note(self, slot: int, offset: int) -> None:
        self.count += slot not in self
        self._offsets[slot] = offset

    def _lock(self) -> None:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Any other error is a network file system without locks.
            if error.errno in (errno.EAGAIN, errno.EACCES):
                raise UsageError(
                    f"another run is writing {self.path}; give this one its own --json"
                ) from None

    def _append(self, data: bytes) -> None:
        try:
            written = 0
            while written < len(data):
                written += os.pwrite(self._descriptor, data[written:], self._end + written)
        except OSError as error:
            raise OpcheckError(
                f"cannot write {self.path}: {error.strerror}. {self.count:,} results are kept; "
                "make room, then add --resume to the same command"
            ) from None
        self._end += written

    def _replay(self, run: Run, environment: Environment) -> None:
        with open(self._descriptor, "rb", closefd=False) as file:
            first = file.readline()
            if not first.endswith(b"\n"):
                return
            try:
                head = msgspec.json.decode(first, type=_Head)
            except (msgspec.DecodeError, UnicodeError):
                raise FileError(self.path, 1, "not a journal of this opcheck; run without --resume") from None
            changes = differences(head.run, head.environment, run, environment)
            if head.run.shard != run.shard:
                changes.append("--shard is not the same")
            if changes:
                raise UsageError(
                    f"cannot resume from {self.path}: {'; '.join(changes[:5])}. "
                    "Undo that, or run without --resume to start again"
                )
            self.started, self._end = head.run.started, len(first)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                slot, _, result = line.partition(b" ")
                # A power cut can leave a hole anywhere. Its results are simply computed again.
                if slot.isdigit() and int(slot) < run.planned and _reads(result):
                    self._note(int(slot), self._end)
                self._end += len(line)


def journal_of(report: Path) -> Path:
    return report.with_name(report.name + SUFFIX)


def unfinished_report(folder: Path, run: Run) -> Path | None:
    """The report in `folder` that `--resume` means: the last unfinished one, of the same cases if any is."""

    def fit(path: Path) -> tuple[bool, float]:
        try:
            with open(path, "rb") as file:
                earlier = msgspec.json.decode(file.readline(), type=_Head).run
            return (earlier.plan_digest, earlier.shard) == (run.plan_digest, run.shard), path.stat().st_mtime
        except (OSError, msgspec.DecodeError, UnicodeError):
            return False, 0.0

    best = max(folder.glob(f"*{SUFFIX}"), key=fit, default=None)
    return None if best is None else best.with_suffix("")


def _reads(line: bytes) -> bool:
    try:
        decode_result(line)
    except (msgspec.DecodeError, UnicodeError):
        return False
    return True
