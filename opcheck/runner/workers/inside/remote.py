"""A backend in another process: the stand-in that the judge calls, and the loop that answers it.

Calls and outcomes cross field by field, so a new field needs nothing here if a `Channel` can carry it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import pickle
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from opcheck.backends.base import Backend, Call, Outcome, Refusal
from opcheck.core.case import Case
from opcheck.errors import CannotJudge, describe
from opcheck.report.model import BackendInfo
from opcheck.runner.workers.inside.channel import Channel, Unsendable
from opcheck.runner.workers.protocol import unpack

_CALL_FIELDS = [field.name for field in dataclasses.fields(Call) if field.name != "case"]
_OUTCOME_FIELDS = [field.name for field in dataclasses.fields(Outcome)]
_TRAITS = ("is_yardstick", "has_non_finite", "grows_cases")


class _Open(msgspec.Struct, tag=True):
    """Starts a task. Its cases come at once, which is several times as cheap as one by one."""

    cases: bytes


class _Prepare(msgspec.Struct, tag=True):
    cases: list[int | bytes]
    seed: int


class _Run(msgspec.Struct, tag=True):
    #: Its position in the task or else a pickle; None for the case of the last call.
    case: int | bytes | None
    fields: dict[str, Any]


class _CallBack(msgspec.Struct, tag=True):
    """Calls a function that an outcome of the present case held."""

    position: int


_Request = _Open | _Prepare | _Run | _CallBack


class BackendLost(BaseException):
    """No more answers will come. It is no `Exception`, which the judge would take for the call's own."""

    def __init__(self, reason: str | None = None) -> None:
        #: None if the way in which its process ended is the reason.
        self.reason = reason


class RemoteBackend(Backend):
    """`waiting` is told when a call goes out, and when its answer is in."""

    def __init__(self, descriptor: int, waiting: Callable[[bool], None]) -> None:
        self._channel = Channel(descriptor, call_back=self._call_back)
        self._waiting = waiting
        self._case: Case | None = None

    def open(self, cases: Sequence[Case], packed: bytes) -> None:
        """`cases` are those that `packed` holds. They must be kept while this is in use."""
        self._positions = {id(case): position for position, case in enumerate(cases)}
        found = self._exchange(_Open(packed))
        if isinstance(found, Refusal):
            raise BackendLost(found.reason)
        self.info = BackendInfo(**found.pop("info"))
        vars(self).update(found)

    def prepare(self, cases: Sequence[Case], seed: int) -> None:
        self._exchange(_Prepare(list(map(self._named, cases)), seed))

    def run(self, call: Call) -> Outcome:
        case = None if call.case is self._case else self._named(call.case)
        outcome = self._answer(_Run(case, {name: getattr(call, name) for name in _CALL_FIELDS}), call.case)
        return Outcome(**outcome)

    def close(self) -> None:
        self._channel.close()

    def _named(self, case: Case) -> int | bytes:
        return self._positions[id(case)] if id(case) in self._positions else pickle.dumps(case)

    def _call_back(self, position: int) -> Any:
        return self._answer(_CallBack(position), self._case)

    def _answer(self, request: _Request, case: Case | None) -> Any:
        self._waiting(True)
        answer, self._case = self._exchange(request), case
        self._waiting(False)
        if isinstance(answer, Refusal):
            # A copy: this frame holds the original, whose traceback would hold this frame and its tensors.
            raise answer.detached()
        return answer

    def _exchange(self, request: _Request) -> Any:
        try:
            self._channel.write(request)
            self._channel.flush()
            answer, self.spent = self._channel.read(), self._channel.read()
        except Unsendable:
            raise
        except (EOFError, OSError):
            raise BackendLost from None
        except Exception as error:
            raise BackendLost(f"its answer cannot be read ({describe(error, 200)})") from None
        return answer


def serve(
    descriptor: int, backend: Backend | Refusal, returned: Callable[[bool], None] = lambda yes: None
) -> None:
    """Answer a `RemoteBackend` until its end is closed. A refusal stands for a backend that did not open.

    `returned` is told whether the backend is done with the request at hand.
    """
    with contextlib.closing(Channel(descriptor, _Request)) as channel, contextlib.suppress(EOFError, OSError):
        server = _Server(channel, backend)
        while True:
            returned(False)
            answer = server.answer(channel.read())
            returned(True)
            try:
                channel.write(answer)
            except Unsendable as error:
                channel.write(
                    Refusal("error", f"the result cannot be copied: {describe(error.__cause__ or error)}")
                )
            # Freeing memory that a kernel has overrun may crash, and should do so within that kernel's call.
            del answer
            channel.write(isinstance(backend, Refusal) or bool(backend.spent))
            channel.flush()


class _Server:
    def __init__(self, channel: Channel, backend: Backend | Refusal) -> None:
        self._channel, self._backend = channel, backend

    def answer(self, request: _Request) -> Any:
        if isinstance(self._backend, Refusal):
            return self._backend
        try:
            return self._obey(self._backend, request)
        except Refusal as refusal:
            return refusal.detached()
        except CannotJudge as reason:
            return Refusal("skipped", str(reason))
        except Exception as error:
            if isinstance(request, _Prepare):
                traceback.print_exc()  # Only a speed-up: the case at fault will raise again by itself.
            return Refusal("error", describe(error)).detached(error)

    def _found(self, case: int | bytes) -> Case:
        return self._cases[case] if isinstance(case, int) else pickle.loads(case)

    def _obey(self, backend: Backend, request: _Request) -> Any:
        if isinstance(request, _Open):
            self._cases = unpack(request.cases)
            return {"info": backend.info, **{name: bool(getattr(backend, name)) for name in _TRAITS}}
        if isinstance(request, _Prepare):
            backend.prepare(list(map(self._found, request.cases)), request.seed)
            return None
        if isinstance(request, _CallBack):
            return self._channel.functions[request.position]()
        if request.case is not None:
            self._case = self._found(request.case)
            self._channel.functions.clear()
        outcome = backend.run(Call(self._case, **request.fields))
        return {name: getattr(outcome, name) for name in _OUTCOME_FIELDS}
