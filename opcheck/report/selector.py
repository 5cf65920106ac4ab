"""The one glob syntax, for `--op`, `--case` and known issues.

`*` is any text, dots included, `?` one character and `[abc]` one of those. Case matters. A pattern
also matches the name that is spelt like it, so `grad[0]` needs no escaping.
"""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable

_WILD = re.compile(r"[*?[]")


class Selector:
    """Matches what any of its patterns matches. With no pattern it selects everything."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self.patterns = tuple(patterns)
        self._literal = frozenset(self.patterns)
        wild = [fnmatch.translate(pattern) for pattern in self.patterns if _WILD.search(pattern)]
        self._wild = re.compile("|".join(wild)) if wild else None

    def matches(self, *names: str | None) -> bool:
        """Whether any of `names` is selected: an operator goes by its dotted name and by its spec's."""
        if not self.patterns:
            return True
        return any(
            name in self._literal or (self._wild is not None and self._wild.match(name))
            for name in names
            if name is not None
        )


def matches(patterns: Iterable[str], *names: str | None) -> bool:
    """`Selector.matches`, for a single use."""
    return Selector(patterns).matches(*names)


def escape(name: str) -> str:
    """The pattern that selects `name` and nothing else."""
    # A known-issues file drops spaces at the ends, and takes ", " for a list without its brackets.
    return re.sub(r"[*?[]|^\s|\s\Z|(?<=,)\s", r"[\g<0>]", name)
