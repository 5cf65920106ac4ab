"""Runs lanes on a Ray cluster.

Each lane is an actor that holds the resources and watches an ordinary worker, so a kernel's crash is
attributed exactly as on one machine. The death of an actor is the cluster's affair, and costs no verdict.
"""

from __future__ import annotations

import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

from opcheck.backends.registry import DEFAULTS
from opcheck.errors import BackendUnavailable, OpcheckError, UsageError, describe
from opcheck.judge.results import unjudged
from opcheck.report.io import encode
from opcheck.report.merge import differences
from opcheck.report.model import Environment, Run
from opcheck.runner.plan.targets import find_backends
from opcheck.runner.sites.local import DEVICE_PROVIDERS, LocalSite
from opcheck.runner.workers.lane import Lane
from opcheck.runner.workers.process import Cancelled, Died
from opcheck.runner.workers.protocol import Setup, Task, Verdict

T = TypeVar("T")

#: What Ray calls the device of each backend.
_RESOURCES = {"npu": "NPU", "cuda": "GPU", "xpu": "GPU"}
#: Seconds for which an actor gathers verdicts before it answers.
_GATHER = 0.5
#: Actors that may die in a row with nothing to show, before the job at hand is suspected and then blamed.
_SUSPECT, _BLAME = 2, 4


class RaySite:
    def __init__(self, address: str, backends: Sequence[str]) -> None:
        self._needs = resources_for(backends)
        self._ray = _connect(address)
        try:
            self._cluster = self._ray.cluster_resources()
            if not backends:
                self._needs |= {kind: 1 for kind in resources_for(DEFAULTS) if self._cluster.get(kind)}
            nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
            if not any(all(node.get(kind, 0) >= 1 for kind in self._needs) for node in nodes):
                raise BackendUnavailable(
                    f"no node of the Ray cluster at {address} has {' and '.join(self._needs)} resources",
                    "add one that does; `ray status` shows what there is",
                )
            #: It answers the planner's questions, and then becomes the first lane.
            self._first: Any = self.new_actor()
        except BaseException:
            self._ray.shutdown()
            raise
        self._environment: Environment | None = None
        self._lock = threading.Lock()

    def ask(self, function: Callable[..., T], *args: Any) -> T:
        for _ in range(_BLAME):
            with contextlib.suppress(_ActorLost):
                return self.wait(self._first.ask.remote(function, *args), threading.Event())
            self._first = self.new_actor()
        raise BackendUnavailable(
            "Ray's workers keep dying", "check that every node has this opcheck installed"
        )

    def is_starting(self) -> bool:
        return False

    def lane(self, setup: Setup, number: int, cancel: threading.Event) -> Lane:
        with self._lock:
            actor, self._first = self._first, None
        return _RayLane(self, setup, cancel, actor)

    def default_lanes(self, setup: Setup) -> int:
        return max(1, int(min(self._cluster.get(kind, 0) for kind in self._needs)))

    def close(self) -> None:
        self._ray.shutdown()

    def new_actor(self) -> Any:
        needs = dict(self._needs)
        options = {"num_cpus": needs.pop("CPU"), "num_gpus": needs.pop("GPU", 0), "resources": needs}
        return self._ray.remote(**options)(_Actor).remote(os.getcwd())

    def admit(self, actor: Any, setup: Setup, cancel: threading.Event) -> None:
        """A report has one environment, so every node must have the same."""
        found = self.wait(actor.open.remote(setup), cancel)
        with self._lock:
            self._environment = self._environment or found
        if changes := differences(Run(), self._environment, Run(), found):
            hosts = " and ".join(each.platform.get("host", "?") for each in (self._environment, found))
            raise UsageError(f"the Ray nodes {hosts} differ: {'; '.join(changes[:5])}")

    def wait(self, call: Any, cancel: threading.Event) -> Any:
        ray = self._ray
        while not ray.wait([call], timeout=0.25)[0]:
            if cancel.is_set():
                raise Cancelled
        try:
            reply = ray.get(call)
        except ray.exceptions.RayTaskError:
            raise
        except ray.exceptions.RayError as error:
            raise _ActorLost(describe(error, 300)) from None
        if isinstance(reply, OpcheckError | Died):
            raise reply
        return reply

    def dismiss(self, actor: Any) -> None:
        self._ray.kill(actor)


class _ActorLost(Exception):
    pass


class _RayLane:
    def __init__(self, site: RaySite, setup: Setup, cancel: threading.Event, actor: Any) -> None:
        self._site, self._setup, self._cancel = site, setup, cancel
        self._actor = actor
        # Before it takes a batch: on a busy cluster it may wait for longer than the whole run lasts.
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def run(self, task: Task) -> Generator[list[Verdict], None, None]:
        jobs, deaths = task.jobs, 0
        while jobs:
            try:
                if self._actor is None:
                    self._start()
                call = self._actor.begin.remote(Task(task.packed, jobs[:1] if deaths >= _SUSPECT else jobs))
                while verdicts := self._site.wait(call, self._cancel):
                    jobs, deaths = jobs[len(verdicts) :], 0
                    call = self._actor.more.remote()
                    yield verdicts
            except _ActorLost as lost:
                self.close()
                deaths += 1
                if deaths == _BLAME and jobs:
                    job, jobs, deaths = jobs[0], jobs[1:], 0
                    case, backend = task.cases()[job.position], self._setup.targets[job.target].name
                    reason = "it took down Ray's worker each time"
                    result = unjudged(case, backend, "crash", reason, str(lost), self._setup.settings.seed)
                    yield [Verdict(job, "crash", encode(result))]

    def close(self) -> None:
        if self._actor is not None:
            self._site.dismiss(self._actor)
            self._actor = None

    def _start(self) -> None:
        for _ in range(_BLAME):
            self._actor = self._actor or self._site.new_actor()
            try:
                return self._site.admit(self._actor, self._setup, self._cancel)
            except _ActorLost as lost:
                self.close()
                last = lost
        raise BackendUnavailable(f"Ray's workers keep dying ({last})", "mend the cluster, then add --resume")


class _Actor:
    """Errors are returned, not raised: Ray would wrap them in a class of its own."""

    def __init__(self, folder: str) -> None:
        # Files of kernels are named as on the command line. They are found if the nodes share that folder.
        with contextlib.suppress(OSError):
            os.chdir(folder)
        self._site = LocalSite()
        self._stream: Generator[list[Verdict], None, None] | None = None
        self._failure: OpcheckError | None = None

    def ask(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return self._site.ask(function, *args)
        except (OpcheckError, Died) as error:
            return error

    def open(self, setup: Setup) -> Environment | OpcheckError:
        self._lane = self._site.lane(setup)
        names = [target.name for target in setup.targets]
        try:
            found = find_backends(self._site.ask, names, setup.options, setup.modules)
        except BackendUnavailable as error:
            return BackendUnavailable(f"on {socket.gethostname()}, {error.reason}", error.fix)
        except OpcheckError as error:
            return UsageError(f"on {socket.gethostname()}, {error}")
        return found.environment

    def begin(self, task: Task) -> list[Verdict] | OpcheckError:
        if self._stream is not None:
            self._stream.close()
        self._stream, self._failure = self._lane.run(task), None
        return self.more()

    def more(self) -> list[Verdict] | OpcheckError:
        """Empty at the end of the task."""
        gathered: list[Verdict] = []
        until = time.monotonic() + _GATHER
        try:
            for verdicts in self._stream or ():
                gathered += verdicts
                if time.monotonic() > until:
                    break
        except OpcheckError as error:
            self._failure = error
        return gathered or self._failure or []


def resources_for(backends: Sequence[str]) -> dict[str, int]:
    """What one lane asks Ray for. Ray shows a worker only its own device, as number 0."""
    needs = {"CPU": 1}
    for name in backends:
        kind, _, rest = name.partition(":")
        if kind in _RESOURCES:
            if rest not in ("", "0"):
                raise UsageError(f"--backend {name}: with --ray, Ray picks the devices; say --backend {kind}")
            needs[_RESOURCES[kind]] = 1
        elif kind == "onnxruntime":
            needs |= {need: 1 for provider, need in DEVICE_PROVIDERS.items() if provider in rest.lower()}
    return needs


def _connect(address: str) -> Any:
    # With these Ray would start a cluster of its own, and that calls cloud metadata services.
    if address.strip() in ("", "local"):
        raise UsageError(
            "--ray takes the address of a running cluster, or `auto`; on one machine, use --jobs"
        )
    try:
        import ray
    except ImportError:
        raise BackendUnavailable("--ray needs Ray, which is not installed", "install opcheck[ray]") from None
    fix = "check the address, and that the cluster is running"
    host, _, port = address.rpartition("://")[2].rpartition(":")
    try:
        # Ray itself goes on trying for minutes.
        if host and port.isdigit():
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise BackendUnavailable(f"cannot reach Ray at {address} ({describe(error, 200)})", fix) from None
    return ray
