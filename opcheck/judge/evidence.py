"""All that the judge knows about one case, shared by every backend that runs it."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from torch import Tensor

from opcheck.core.settings import Settings
from opcheck.judge.allowance import Whole
from opcheck.judge.arrays import element, take
from opcheck.judge.open_elements import OpenElements
from opcheck.judge.precision import Precision, chosen
from opcheck.judge.reference import Reference
from opcheck.judge.tally import Tally
from opcheck.judge.twins import Twins
from opcheck.report.model import Worst

SHARED = "shares a defect of torch CPU; `--backend cpu` reports it"


class Evidence:
    def __init__(self, reference: Reference, settings: Settings) -> None:
        self.reference, self.settings = reference, settings

    @cached_property
    def twins(self) -> Twins:
        return Twins(self.reference)

    @cached_property
    def whole(self) -> Whole:
        return Whole(self.reference, self.twins)

    @cached_property
    def open(self) -> OpenElements:
        return OpenElements(self.reference)

    def precision(self, name: str) -> Precision:
        return chosen(self.reference.expected[name].dtype, self.settings, self.reference.case.tolerance)

    def tally(self, got: Tensor) -> Tally | None:
        bins = self.settings.sweep_bins
        return Tally(self.reference.tensors[0], got, bins) if bins else None

    def worst(self, name: str, position: int, expected: object, got: object) -> Worst:
        """One element, with the inputs that stand at the same place."""
        reference, index = self.reference, np.array([position])
        shape, points = reference.expected[name].shape, reference.aligned(name)
        inputs = {
            label: element(take(tensor, index if tensor.shape == shape else index * 0)[0])
            for (label, _), tensor in zip(reference.case.inputs, (points or reference).tensors, strict=True)
            if tensor.shape == shape or points is not None
        }
        place = [int(i) for i in np.unravel_index(position, shape)]
        return Worst(place, element(expected), element(got), inputs)
