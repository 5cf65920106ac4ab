"""Counts the failing elements of one tensor by region, part by part."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opcheck.core.regions import TINY
from opcheck.judge.figures import figure
from opcheck.oracle.acceptance import WRONG_SIGN, Acceptance
from opcheck.oracle.arrays import Array, magnitude
from opcheck.oracle.regions import regions_at
from opcheck.report.model import Extent

_SAMPLE = 1 << 16


def regions_of_failures(acceptance: Acceptance, index: Array, got: Array, error: Array) -> Array:
    """A zero with the wrong sign is off by less than any number, and so tiny at the least."""
    regions = regions_at(acceptance, index, overflowed=~np.isfinite(got))
    return np.where(error == WRONG_SIGN, np.maximum(regions, TINY), regions)


def relative_errors(acceptance: Acceptance, got: Array, expected: Array, error: Array) -> Array:
    """Infinite where a value is not finite, or should not be.

    Where elements mix, one that cancels to nothing is held against the size of a typical one.
    """
    least = acceptance.precision.tiny or 1.0
    if not acceptance.reference.case.traits.elementwise and not acceptance.is_exact:
        sizes = magnitude(acceptance.expected[:: 1 + acceptance.expected.size // _SAMPLE])
        least = max(least, float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0)
    relative = np.minimum(error / np.maximum(magnitude(expected), least), 1e300)
    relative[error == WRONG_SIGN] = 0.0
    return np.where(np.isfinite(got) & np.isfinite(expected), relative, np.inf)


def extent_of(chosen: Array, relative: Array, severe: Array, count: Callable[[Array], int]) -> Extent:
    """Of the `chosen` elements. The errors are those of the mismatches, if there are any."""
    is_mild = not (chosen & severe).any()
    counted, finite = chosen if is_mild else chosen & severe, relative < np.inf
    error = figure(float(relative[counted & finite].max(initial=0.0))) or 0.0
    return Extent(count(chosen), error, count(counted & ~finite), imprecise=is_mild)
