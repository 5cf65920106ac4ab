"""Judges a pair in the calling thread, where its reference was defined."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import torch

from opcheck.backends.base import Backend
from opcheck.cases.given.pair import Pair
from opcheck.cases.given.variations import Scope, Variation, given, variations
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.report.findings import FAILING
from opcheck.report.model import Result
from opcheck.runner.given.screen import ReferenceScreen

_calls = itertools.count()


def judge_pair(
    pair: Pair, backend: Backend, dtypes: Sequence[str], level: str, settings: Settings, scope: Scope
) -> list[tuple[Variation, Result]]:
    """Variations follow only where the given call is right: they would all tell of the same fault."""
    name, judged = f"given_{next(_calls)}.reference", list[tuple[Variation, Result]]()
    # Inside the caller's `no_grad`, the kernel's result would carry no gradient.
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices=()), pair.lent(name):
        for dtype in dtypes or [None]:
            first = given(pair.given(name, dtype))
            screen = ReferenceScreen(first.case, level, settings.seed)
            for each in itertools.chain([first], variations(pair, first.case, level, screen, scope)):
                if backend.spent:
                    break
                judged.append((each, result := Trial(each.case, settings).judge(backend)))
                if each is first and result.status in (*FAILING, "unsupported", "skipped"):
                    break
    return judged
