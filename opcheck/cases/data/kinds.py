"""Turns a `Data` recipe into numbers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opcheck.cases.data import dependent, files, planted, recorded, structured
from opcheck.cases.data import distributions as spread
from opcheck.cases.data.consecutive import consecutive, every
from opcheck.cases.data.draw import Draw
from opcheck.core.case import Case, Data
from opcheck.core.dependent import obstacle
from opcheck.core.formats import FORMATS, PARTS, Array
from opcheck.errors import CannotJudge, did_you_mean

KINDS: dict[str, Callable[..., Array]] = {
    "values": spread.values,
    "fill": spread.fill,
    "uniform": spread.uniform,
    "normal": spread.normal,
    "integers": spread.integers,
    "choice": spread.choice,
    "nonzero": spread.nonzero,
    "ladder": spread.ladder,
    "moderate": spread.moderate,
    "halves": spread.halves,
    "ties": spread.ties,
    "cotangent": spread.cotangent,
    "consecutive": consecutive,
    "every": every,
    "special": planted.special,
    "sparse": planted.sparse,
    "points": planted.points,
    "permutation": structured.permutation,
    "distinct": structured.distinct,
    "sorted": structured.ascending,
    "probabilities": structured.probabilities,
    "log_probabilities": structured.log_probabilities,
    "mask": structured.mask,
    "causal": structured.causal,
    "well_conditioned": structured.well_conditioned,
    "positive_definite": structured.positive_definite,
    "diagonal": structured.diagonal,
    "triangles": structured.triangles,
    "counts": dependent.counts,
    "ends": dependent.ends,
    "offsets": dependent.offsets,
    "lengths": dependent.lengths,
    "block_table": dependent.block_table,
    "slots": dependent.slots,
    "quantised": dependent.quantised,
    "scales": dependent.scales,
    "recorded": recorded.recorded,
    "file": files.from_file,
    "labels": recorded.labels,
}


def generate_input(case: Case, position: int, shape: tuple[int, ...], seed: int) -> Array:
    """The numbers of one of `case.inputs`. Inputs of one kind take turns, so that their hard values cross."""
    spec = case.inputs[position][1]
    turn = sum(other.data.kind == spec.data.kind for _, other in case.inputs[:position])
    source = dependent.SOURCES.get(spec.data.kind, position)
    return generate(spec.data, shape, spec.dtype, f"{case.seed_in(seed)} {source} {case.id}", turn)


def generate(data: Data, shape: tuple[int, ...], dtype: str, key: str, turn: int = 0) -> Array:
    """An array that depends on these arguments alone."""
    if data.kind not in KINDS:
        raise CannotJudge(f"no kind of data is called {data.kind!r}{did_you_mean(data.kind, KINDS)}")
    draw = Draw(key, shape, PARTS.get(dtype) or FORMATS[dtype], turn)
    if not draw.size:
        return np.empty(shape, dtype if dtype in PARTS else draw.form.storage)
    try:
        if why := obstacle(data.kind, data.params, shape):
            raise ValueError(why)
        flat = KINDS[data.kind](draw, *data.params)
        if dtype in PARTS:
            draw.imaginary = True
            flat = np.stack((flat, KINDS[data.kind](draw, *data.params)), axis=-1).view(dtype)
        return flat.reshape(shape)
    except (ValueError, OverflowError) as error:
        raise CannotJudge(f"cannot make {data.kind} data of {dtype} {list(shape)}: {error}") from error
