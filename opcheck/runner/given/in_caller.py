"""Judges a pair in the calling thread, where its reference was defined."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import torch

from opcheck.backends.base import Backend
from opcheck.cases.given.pair import Pair
from opcheck.cases.given.variations import Variation
from opcheck.cases.unfit import Unfit
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.report.findings import FAILING
from opcheck.report.model import NOT_RUN, Result
from opcheck.runner.given.calls import calls
from opcheck.runner.given.compiled import for_compiler

_numbers = itertools.count()
#: More failures in one dtype would not be shown, and a failure is slow to confirm.
_ENOUGH = 6


def judge_pair(
    pair: Pair, backend: Backend, dtypes: Sequence[str], level: str, settings: Settings
) -> list[tuple[Variation, Result]]:
    """Variations follow only where the given call is right: they would all tell of the same fault."""
    name, judged = f"given_{next(_numbers)}.reference", list[tuple[Variation, Result]]()
    # Inside the caller's `no_grad`, the kernel's result would carry no gradient.
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices=()), pair.lent(name):
        pair.find_writes(may_call_kernel=True)
        for group in calls(pair, name, dtypes, level, settings.seed):
            failures = 0
            if backend.info.compiles:
                group = _prepared(group, backend, level, settings.seed)
            for each in itertools.takewhile(lambda _: not backend.spent, group):
                judged.append((each, result := Trial(each.case, settings).judge(backend)))
                failures += result.status in FAILING
                if failures == _ENOUGH or (not each.case.derived and result.status in (*FAILING, *NOT_RUN)):
                    break
    return judged


def _prepared(group: Iterator[Variation], backend: Backend, level: str, seed: int) -> Iterator[Variation]:
    """The variations are compiled as one batch, once the given call has passed."""
    yield (given := next(group))
    others = list(for_compiler(given.case, group, backend, level))
    backend.prepare([each.case for each in others if not isinstance(each.case, Unfit)], seed)
    yield from others
