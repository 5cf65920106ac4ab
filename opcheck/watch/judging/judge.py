"""Gives each of a program's calls a verdict and a place, and gathers them as news."""

from __future__ import annotations

import traceback
import zlib
from dataclasses import replace
from functools import partial
from typing import Any

from opcheck.backends.devices.host import processor
from opcheck.backends.registry import describe_environment
from opcheck.cases.ids import identified
from opcheck.core.case import Case
from opcheck.errors import CannotJudge, OperatorMissing, describe
from opcheck.judge.regions.locate import locate
from opcheck.judge.results import assemble, not_compared
from opcheck.oracle.evaluate import is_composite
from opcheck.report.findings import region_of
from opcheck.report.io import encode
from opcheck.report.model import FINDINGS, NOT_RUN, BackendInfo, Origin, Place, Result
from opcheck.watch import wire
from opcheck.watch.judging import draws, verdicts
from opcheck.watch.judging.cases import Reader, Seen
from opcheck.watch.judging.keeping import Keeper
from opcheck.watch.judging.origins import made_here
from opcheck.watch.judging.references import OwnReferences
from opcheck.watch.judging.replay import Replay
from opcheck.watch.judging.tally import Tally
from opcheck.watch.judging.verdicts import Verdict
from opcheck.watch.news import Terms

#: A call on lists is kept whole up to so many elements, since its fault may need the rest of the list.
_WHOLE_LISTS = 1 << 22


class Judge:
    def __init__(self, memory: Any, terms: Terms) -> None:
        self._reader, self._terms = Reader(memory, terms.known), terms
        self._tally, self._keeper = Tally(), Keeper(terms.folder, terms.cap)
        self._replay = Replay(terms) if terms.backend else None
        self._own_references = OwnReferences(terms)
        self._origins: set[str] = set()
        self._devices: dict[str, BackendInfo] = {}
        #: Whether the supervisor should hear now what there is.
        self.is_urgent = False

    def take(self, message: wire.Message) -> None:
        if message.rank is not None:
            self._tally.news.ranks = [message.rank]
        if message.about is not None or message.device not in self._devices:
            self._describe(message.device, dict(message.about or {}))
        try:
            if message.reason is not None:
                raise CannotJudge(message.reason)
            whole, parts = self._reader.read(message)
        except Exception as error:
            for where in message.wheres or [(None,) * 4]:
                self._note(message, wire.Where(*where), None, self._failure(message, None, error))
            return
        for where, seen in zip(map(wire.Where._make, message.wheres), parts, strict=False):
            try:
                seen = self._replay.as_taken(seen) if self._replay else seen
                self._note(message, where, seen, self._verdict(message, where, seen), whole)
            except Exception as error:
                self._note(message, where, seen, self._failure(message, seen.kind.case, error))

    def line(self) -> bytes:
        self.is_urgent = False
        return encode(self._tally.take()) + b"\n"

    def close(self) -> None:
        if self._replay:
            self._replay.session.close()

    def _verdict(self, message: wire.Message, where: wire.Where, seen: Seen) -> Verdict:
        case, device, settings = seen.kind.case, message.device, self._terms.settings
        if self._replay:
            return Verdict.of(self._replay.judge(seen), seen)
        if is_composite(case):
            return Verdict.of(self._own_references.trial(seen, device), seen)
        if not draws.is_random(message.op, seen):
            return verdicts.judge(
                seen, device, settings, partial(self._tally.like, _site(message, where, case))
            )
        checks = [draws.check_draw(message.op, seen)]
        if len(seen.outputs) > 1:
            product = verdicts.judge(draws.given_its_mask(seen), device, settings, lambda _: None)
            checks += product.result().checks if product.result else []
        result = assemble(case, device, checks)
        if result.status in FINDINGS:
            locate(result, case, seen.tensors, None)
        return Verdict.of(result, seen)

    def _note(
        self,
        message: wire.Message,
        where: wire.Where,
        seen: Seen | None,
        verdict: Verdict,
        whole: Seen | None = None,
    ) -> None:
        tally, status = self._tally, verdict.status
        case = seen.kind.case if seen else _bare(message)
        site, backend = _site(message, where, case), self._backend(message)
        result = verdict.result() if verdict.result and status != "pass" else None
        region = region_of(result) if result else None
        if status in NOT_RUN:
            tally.note_unjudged(case.op, backend, status, (result and result.reason) or "")
        else:
            tally.measure((where.model, where.module), message.step, case.op, status, verdict.error)
            tally.elements.join(verdict.elements)
        if result and status in FINDINGS:
            tally.note_finding(site, status, region, verdict.error)
        if verdict.result and (ordinal := tally.lists(site, status, region)) is not None:
            result = result or verdict.result()
            if seen and status in FINDINGS:
                result, seen = self._with_its_lists(message, result, seen, whole)
            _place(result, case, message, where, ordinal)
            if seen and status in FINDINGS:
                self._keeper.keep(result, seen)
                self.is_urgent = True
            tally.news.results.append(result)
        else:
            tally.leave_out(case.op, backend, case.dtype, status)
        if seen and not verdict.is_finite and len(self._origins) < 2:
            self._note_origin(message, where, seen, verdict)

    def _with_its_lists(
        self, message: wire.Message, result: Result, part: Seen, whole: Seen | None
    ) -> tuple[Result, Seen]:
        if self._replay or whole is None or whole is part or whole.kind.case.numel > _WHOLE_LISTS:
            return result, part
        if not self._keeper.wants(result):
            return result, part
        again = verdicts.trial(whole, message.device, self._terms.settings)
        return (again, whole) if again.status == result.status else (result, part)

    def _note_origin(self, message: wire.Message, where: wire.Where, seen: Seen, verdict: Verdict) -> None:
        if (value := made_here(seen)) is None or value in self._origins:
            return
        self._origins.add(value)
        case, self.is_urgent = seen.kind.case, True
        result = assemble(case, message.device, [])
        locate(result, case, seen.tensors, None)
        place = _place(result, case, message, where, 0)
        facts = case.op, result.case, case.dtype, verdict.status, message.step, place
        self._tally.news.origins.append(Origin(value, *facts, where.module, result.scale))

    def _failure(self, message: wire.Message, case: Case | None, error: Exception) -> Verdict:
        is_expected = isinstance(error, (CannotJudge, OperatorMissing, MemoryError))
        reason = (str(error) or "memory ran out") if is_expected else wire.OWN_FAULT + describe(error)
        result = assemble(
            case or _bare(message), self._backend(message), [not_compared("output", "skipped", reason)]
        )
        result.log = None if is_expected else traceback.format_exc()[-4000:]
        return Verdict("skipped", lambda: result)

    def _backend(self, message: wire.Message) -> str:
        return self._replay.info.name if self._replay else message.device

    def _describe(self, device: str, about: dict[str, str]) -> None:
        model = about.pop("device", processor() if device == "cpu" else None)
        self._devices[device] = BackendInfo(device, device=model, versions=about)
        infos = [self._replay.info] if self._replay else self._devices.values()
        self._tally.news.environment = describe_environment(infos)


def _site(message: wire.Message, where: wire.Where, case: Case) -> tuple[object, ...]:
    return case.op, case.dtype, message.device, message.phase, where.model, where.module


def _bare(message: wire.Message) -> Case:
    """For a call of which only the operator is known."""
    return Case("", f"torch.ops.{message.op}", f"torch.ops.{message.op}", "unknown")


def _place(result: Result, case: Case, message: wire.Message, where: wire.Where, ordinal: int) -> Place:
    """Its id comes from the call and its place, and not from the values, so that two runs can be compared.

    `ordinal` tells it from the earlier calls of its site that are listed.
    """
    key = repr((message.rank, message.device, message.step, message.phase, where[:2], ordinal))
    result.case = identified(replace(case, seed=zlib.crc32(key.encode(errors="replace")))).id
    result.module, result.step = where.module, message.step
    result.place = Place(message.phase, message.call, message.rank, where.model, where.layer, where.source)  # type: ignore[arg-type]
    return result.place
