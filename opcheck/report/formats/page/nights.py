"""Several reports as the page's trend reads them: counts fine enough for every filter to apply."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opcheck.report import text, trend
from opcheck.report.diff.compare import DRIFT_FACTOR
from opcheck.report.formats.page.results import Strings


def nights_data(history: Sequence[trend.Point]) -> dict[str, Any]:
    names = Strings()
    kinds = {kind: n for n, kind in enumerate(dict.fromkeys(k for point in history for k in point.counts))}
    versions = _versions(history)
    return {
        "nights": [
            {
                "name": text.plain(point.name),
                "started": text.plain(point.started),
                "finished": point.finished,
                "backends": sorted({text.plain(kind.backend) for kind in point.counts}),
                "versions": [text.plain(point.environment.get(name, "")) for name in versions],
                "moves": [
                    [move.name, move.before and kinds[move.before], move.after and kinds[move.after], count]
                    for move, count in moves.items()
                ],
            }
            for point, moves in zip(history, trend.moves(history), strict=True)
        ],
        "versions": list(map(text.plain, versions)),
        "kinds": [
            [
                [names[word] for word in (k.op, k.backend, k.dtype, k.state, k.region or "", k.fault or "")],
                [point.counts[k] for point in history],
                [point.passing_ulp.get(k) for point in history],
            ]
            for k in kinds
        ],
        "names": list(map(text.plain, names)),
        "moves": trend.MOVES,
        "drift": DRIFT_FACTOR,
    }


def _versions(history: Sequence[trend.Point]) -> list[str]:
    """The names of what each report is listed with: the backends' versions, and whatever ever differed."""
    always = {"torch", *(name for point in history for name in point.backend_versions)}
    every = dict.fromkeys(name for point in history for name in point.environment)
    return [n for n in every if n in always or len({point.environment.get(n) for point in history}) > 1]
