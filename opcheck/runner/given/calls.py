"""The calls on which a pair is judged: the given one in each dtype, and its variations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from opcheck.cases.contract import breach
from opcheck.cases.given.pair import Pair
from opcheck.cases.given.variations import Variation, given, variations
from opcheck.errors import UsageError
from opcheck.runner.given.screen import ReferenceScreen


def calls(
    pair: Pair, reference: str, dtypes: Sequence[str], level: str, seed: int
) -> Iterator[Iterator[Variation]]:
    """For each dtype the given call, then variations, which are only made if they are asked for.

    The pair has to be lent under the name `reference`.
    """
    own = pair.given(reference)
    if not dtypes and (reason := breach(own)):
        raise UsageError(f"the given inputs are outside the contract: {reason}")
    for dtype in dict.fromkeys(dtypes or (own.dtype, *pair.contract.dtypes)):
        first = given(own if dtype == own.dtype else pair.given(reference, dtype))
        if reason := breach(first.case):
            raise UsageError(f"the given inputs are outside the contract: {reason}")
        yield _with_variations(pair, first, level, ReferenceScreen(first.case, level, seed))


def _with_variations(
    pair: Pair, first: Variation, level: str, screen: ReferenceScreen
) -> Iterator[Variation]:
    yield first
    yield from variations(pair, first.case, level, screen)
