"""The constants of Ascend's precision standards. docs/standards.md gives their sources and dates."""

from __future__ import annotations

from typing import NamedTuple


class Thresholds(NamedTuple):
    #: A right answer below `small` has no useful relative error. It is wrong if off by over `small_error`.
    small: float
    small_error: float
    #: Of the one-benchmark rule.
    rtol: float
    atol: float
    cap: float


THRESHOLDS = {
    "float16": Thresholds(2.0**-11, 2.0**-16, 2.0**-9, 2.0**-9, 0.1),
    "bfloat16": Thresholds(2.0**-8, 2.0**-16, 2.0**-6, 2.0**-6, 1.0),
    "float32": Thresholds(2.0**-14, 2.0**-30, 2.0**-10, 2.0**-16, 0.01),
}


class Grade(NamedTuple):
    """A level of the ratio standard."""

    #: The most that each figure may be, as a multiple of the benchmark's.
    limits: dict[str, float]
    #: The cases that it asks for, of an operator and of each of its dtypes.
    cases: int
    cases_per_dtype: int


GRADES = {
    "L0": Grade({"mare": 10, "mere": 2, "rmse": 2, "small": 2}, 5_000, 200),
    "L1": Grade({"mare": 5, "mere": 1.5, "rmse": 1.5, "small": 2}, 10_000, 700),
    "L2": Grade({"mare": 2, "mere": 1.2, "rmse": 1.2, "small": 2}, 30_000, 700),
}
