"""What passes between the parent and a worker."""

from __future__ import annotations

import mmap
import os
import pickle
import socket
import struct
import tempfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec

from opcheck.core.case import Case
from opcheck.core.settings import Settings
from opcheck.errors import OpcheckError
from opcheck.report.model import Result, Status
from opcheck.runner.workers.imports import CodeFile


@dataclass(frozen=True)
class Target:
    """A backend of the run."""

    #: The name that results carry.
    name: str
    #: The names that a worker may open for it: one, or one for each device of `npu:0,1`.
    devices: tuple[str, ...]
    compiles: bool = False


@dataclass(frozen=True)
class Setup:
    """What every worker of a run has in common."""

    targets: tuple[Target, ...] = ()
    options: dict[str, str] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    modules: tuple[str, ...] = ()
    timeout: float | None = None


class Job(NamedTuple):
    """One case on one backend."""

    #: The result's place in the report.
    slot: int
    #: The case's place in its `Task`.
    position: int
    #: The backend's place in `Setup.targets`.
    target: int
    numel: int


class Task(NamedTuple):
    """Jobs, with their cases packed: the parent holds a million of them, and opens one only if it crashed."""

    packed: bytes
    jobs: Sequence[Job]

    def cases(self) -> list[Case]:
        return unpack(self.packed)

    def targets(self) -> list[int]:
        return sorted({job.target for job in self.jobs})


def pack(cases: Sequence[Case]) -> bytes:
    return zlib.compress(pickle.dumps(list(cases), pickle.HIGHEST_PROTOCOL), 1)


def unpack(packed: bytes) -> list[Case]:
    return pickle.loads(zlib.decompress(packed))


class Death(NamedTuple):
    status: Status
    reason: str


class Verdict(NamedTuple):
    job: Job
    status: Status
    #: The `Result` as one line of JSON, which goes to the journal as it is.
    line: bytes
    #: Something that the user must be told besides.
    warning: str | None = None
    #: The user's files that it rests on. Of verdicts that come together, only the first has them.
    code: tuple[CodeFile, ...] = ()
    #: Which of its lane's processes for that backend ran it, counted from 1.
    process: int = 0
    #: How the process before that one ended on this job, if the backend died or hung there.
    death: Death | None = None


@dataclass(frozen=True)
class Serve:
    """A request to open a backend. The same socket then carries a judge's calls to it."""

    name: str
    options: dict[str, str]
    modules: tuple[str, ...]


@dataclass(frozen=True)
class Judge:
    """A request to judge a task, followed by a socket for each target. The reply: None, `Spent` or `Lost`."""

    setup: Setup
    task: Task
    prepare: bool
    #: Those of the user's modules that define the task's references.
    modules: tuple[str, ...] = ()


@dataclass(frozen=True)
class Spent:
    """A backend asked for a new process, so the jobs after that one were not run."""

    target: int


@dataclass(frozen=True)
class Lost:
    """A backend no longer answers. The judge's mark says which, and where."""

    #: None if the way in which its process ended is the reason.
    reason: str | None


@dataclass(frozen=True)
class Ask:
    """A request to call a module-level function that needs torch. The reply is its value, or `Raised`."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    #: So many follow the request. The function is then given them first, after the one for lines of results.
    descriptors: int = 0


@dataclass(frozen=True)
class Raised:
    #: Any other exception comes as text, since unpickling it could import torch in the parent.
    error: OpcheckError | str


#: Starts the reason of a case that was skipped because opcheck itself raised.
OWN_FAULT = "opcheck's own fault: "

decode_result = msgspec.json.Decoder(Result).decode


class Phase(IntEnum):
    IDLE = 0
    OPEN = 1
    PREPARE = 2
    REFERENCE = 3
    BACKEND = 4
    #: In a backend's own mark: the kernel has returned, and its answer is being sent.
    RETURNED = 5


class Mark:
    """What a worker is doing, in shared memory: free to write, and still there after a crash."""

    _LAYOUT = struct.Struct("qqqq?")

    def __init__(self, descriptor: int) -> None:
        os.ftruncate(descriptor, self._LAYOUT.size)
        self._memory = mmap.mmap(descriptor, self._LAYOUT.size)
        self._step = 0

    def write(self, phase: Phase, target: int = -1, job: int = -1, baseline: bool = False) -> None:
        self._step += 1
        self._LAYOUT.pack_into(self._memory, 0, self._step, phase, target, job, baseline)

    def read(self) -> Step:
        return Step(*self._LAYOUT.unpack_from(self._memory))

    def close(self) -> None:
        self._memory.close()


class Step(NamedTuple):
    serial: int
    phase: int
    target: int
    #: The job's place in its task.
    job: int
    #: Whether the job's backend is torch's own CPU kernels, which the reference also runs on.
    baseline: bool

    @property
    def awaits_backend(self) -> bool:
        return self.phase in (Phase.OPEN, Phase.PREPARE, Phase.BACKEND)


def socket_pair() -> tuple[socket.socket, socket.socket]:
    """Both ends block, though the caller may have set a default timeout for new sockets."""
    near, far = socket.socketpair()
    for end in (near, far):
        end.setblocking(True)
    return near, far


def scratch_file() -> int:
    """The descriptor of a nameless file; in memory if possible, so that a full disk stops no worker."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("opcheck")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
