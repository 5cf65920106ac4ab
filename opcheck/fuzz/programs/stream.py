"""The programs of one search. They are built in a worker, since that takes torch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opcheck.core.case import Case
from opcheck.core.programs.model import PROGRAM
from opcheck.errors import UsageError
from opcheck.fuzz.programs.mixes import COMPILED, EXPORTED, Mix
from opcheck.fuzz.programs.templates import SECTIONS, is_wanted, words_in
from opcheck.report.model import Run
from opcheck.report.selector import Selector
from opcheck.runner.plan.selection import nearest
from opcheck.runner.workers.process import Died


class ProgramStream:
    op = PROGRAM

    def __init__(
        self, run: Run, is_exported: bool, ask: Callable[..., Any], say: Callable[[str], None]
    ) -> None:
        if run.specs or run.suites:
            raise UsageError(
                "--programs draws from operators of its own, and takes no spec or --suite; see --op"
            )
        for dtype in run.dtypes:
            if dtype not in COMPILED.dtypes:
                raise UsageError(f"--dtype {dtype}: programs are drawn in {', '.join(COMPILED.dtypes)}")
        words = {word for section in SECTIONS for word in words_in(section.lines)}
        for pattern in run.ops:
            if not any(is_wanted(word, Selector([pattern])) for word in words):
                hint = nearest(pattern, words)
                raise UsageError(f"--op {pattern} matches no operator that programs are made of{hint}")
        mix = EXPORTED if is_exported else COMPILED
        self._mix = mix._replace(dtypes=dict.fromkeys(run.dtypes, 1) or mix.dtypes)
        self._run, self._ask, self._say = run, ask, say

    def cases(self, numbers: range) -> list[Case]:
        try:
            return self._ask(_programs, self._run.seed, numbers, self._mix, self._run.ops)
        except Died as died:
            if len(numbers) > 1:
                return [case for number in numbers for case in self.cases(range(number, number + 1))]
            self._say(
                f"warning: program {numbers[0]} is left out, since torch's CPU died of it: {died.reason}"
            )
            return []


def _programs(seed: int, numbers: range, mix: Mix, ops: Sequence[str]) -> list[Case]:
    from opcheck.fuzz.programs.drawing import programs

    return programs(seed, numbers, mix, ops)
