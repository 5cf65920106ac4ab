"""`--suite opinfo`, from the parent's side: workers make the cases, since that takes torch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from opcheck.cases.unfit import unfit
from opcheck.core.case import Case
from opcheck.runner.plan.targets import Asker
from opcheck.runner.workers import machine
from opcheck.runner.workers.process import Died
from opcheck.runner.workers.protocol import pack, unpack

SUITE = "opinfo"
#: Entries for one worker: few enough for its time limit, and enough to pay for loading the database.
_AT_ONCE = {"smoke": 400, "standard": 200, "full": 25}
_MOST_WORKERS = 8


class OpInfoSuite:
    def __init__(self, ask: Asker) -> None:
        self._ask = ask
        #: Each entry's name, with the operator that its cases call.
        self.operators: dict[str, str] = ask(_operators)

    def groups(self, names: Sequence[str], level: str, dtypes: Sequence[str]) -> Iterator[list[Case]]:
        size = _AT_ONCE[level]
        parts = [names[start : start + size] for start in range(0, len(names), size)]
        pool = ThreadPoolExecutor(min(machine.cores(), _MOST_WORKERS))
        try:
            for packed in pool.map(lambda part: self._made(part, level, dtypes), parts):
                yield from map(unpack, packed)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _made(self, names: Sequence[str], level: str, dtypes: Sequence[str]) -> list[bytes]:
        try:
            return self._ask(_packed_cases, names, level, dtypes)
        except Died as died:
            if len(names) > 1:
                half = len(names) // 2
                return self._made(names[:half], level, dtypes) + self._made(names[half:], level, dtypes)
            reason = f"torch does not survive OpInfo's samples ({died.reason})"
            return [pack([unfit(names[0], self.operators[names[0]], [*dtypes, "float32"][0], reason)])]


def _operators() -> dict[str, str]:
    from opcheck.cases.opinfo.entries import operators

    return operators()


def _packed_cases(names: Sequence[str], level: str, dtypes: Sequence[str]) -> list[bytes]:
    from opcheck.cases.opinfo.entries import entry_cases

    return [pack(entry_cases(name, level, dtypes)) for name in names]
