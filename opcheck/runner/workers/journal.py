"""Results on disk as they come, so that a killed run can be resumed and a large one needs little memory.

The first line is the run and its environment. Every other line is a slot, a space and a result, or else a
file of the user's code that the results below it rest on.
"""

from __future__ import annotations

import errno
import fcntl
import json
import os
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from opcheck.errors import FileError, OpcheckError, UsageError
from opcheck.report.io import encode
from opcheck.report.merge import differences
from opcheck.report.model import Environment, Result, Run
from opcheck.runner.workers.imports import CodeFile
from opcheck.runner.workers.protocol import Verdict, decode_result

SUFFIX = ".journal"
_CODE = b"code"


class _Head(msgspec.Struct):
    run: Run
    environment: Environment


class Journal:
    """`changed` gives the paths of those files that are no longer as they were, where the workers run."""

    def __init__(
        self,
        path: Path,
        run: Run,
        environment: Environment,
        resume: bool,
        changed: Callable[[list[CodeFile]], list[str]],
    ) -> None:
        self.path = path
        self._code: set[CodeFile] = set()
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
                if self._code and self.count:
                    self._refuse([f"{name} has changed" for name in changed(sorted(self._code))])
                elif self._code:
                    self._code, self._end = set(), 0
            os.ftruncate(self._descriptor, self._end)
            if not self._end:
                self._append(encode(_Head(run, environment)) + b"\n")
        except BaseException:
            self.close()
            raise

    def __contains__(self, slot: object) -> bool:
        return isinstance(slot, int) and self._offsets[slot] != 0

    def add(self, verdicts: Sequence[Verdict]) -> None:
        if code := {file for verdict in verdicts for file in verdict.code} - self._code:
            self._append(b"".join(b"%b %b\n" % (_CODE, json.dumps(file).encode()) for file in sorted(code)))
            self._code |= code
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
            self._refuse(changes)
            self.started, self._end = head.run.started, len(first)
            # A power cut can leave a hole. It may have held a file's line, so all after it is computed again.
            for line in file:
                if not line.endswith(b"\n") or not self._restore(line):
                    break
                self._end += len(line)

    def _restore(self, line: bytes) -> bool:
        word, _, rest = line.partition(b" ")
        try:
            if word == _CODE:
                self._code.add(msgspec.convert(json.loads(rest), CodeFile))
            else:
                decode_result(rest)
                self._note(int(word), self._end)
        except (msgspec.DecodeError, ValueError, IndexError):
            return False
        return True

    def _refuse(self, changes: Sequence[str]) -> None:
        if changes:
            raise UsageError(
                f"cannot resume from {self.path}: {'; '.join(changes[:5])}. "
                "Undo that, or run without --resume to start again"
            )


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
