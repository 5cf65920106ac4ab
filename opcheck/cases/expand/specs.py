"""Spec -> cases. The result depends on the spec and the level alone: not on the seed, nor on torch."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from opcheck.cases.contract import breach
from opcheck.cases.expand.building import build
from opcheck.cases.expand.derived import derive
from opcheck.cases.expand.fitting import fitted
from opcheck.cases.expand.generate import Generator, generate
from opcheck.cases.ids import identified
from opcheck.core.case import Case
from opcheck.core.contract import Contract
from opcheck.errors import FileError
from opcheck.spec.contract import under_contract
from opcheck.spec.model import LEVELS, MAX_CASES, Spec


def expand(spec: Spec, level: str = "standard", dtypes: Sequence[str] = ()) -> Iterator[Case]:
    """The spec's cases, each once. Every level holds all cases of the levels below it."""
    seen = set()
    for case in _cases(spec, LEVELS.index(level), dtypes):
        if case and case.id not in seen:
            seen.add(case.id)
            if len(seen) > MAX_CASES:
                raise FileError(
                    spec.path, spec.line, f"this spec has more than the limit of {MAX_CASES:,} cases"
                )
            yield case
    if not seen and not dtypes and spec.template and spec.template.exclude and level != LEVELS[0]:
        raise FileError(spec.path, spec.line, "the rules under 'exclude' leave this spec no case")
    if not seen and not dtypes and spec.template and spec.contract and level != LEVELS[0]:
        raise FileError(spec.path, spec.line, f"no case of {spec.name} can be made to fit the contract")


def within(spec: Spec, contract: Contract) -> Spec:
    """A spec that was written for any kernel, without the written cases that this one is not meant for."""
    spec = under_contract(spec, contract)
    return dataclasses.replace(spec, cases=tuple(c for c in spec.cases if not breach(build(spec, c))))


def without_formats(case: Case) -> Case:
    """The case as it runs off the NPU. Cases that differ only in format get the same id."""
    if any(tensor.npu_format is not None for earlier in case.after for _, tensor in earlier.inputs):
        case = identified(dataclasses.replace(case, after=tuple(map(without_formats, case.after))))
    if all(tensor.npu_format is None for _, tensor in case.inputs):
        return case
    plain = (dataclasses.replace(tensor, npu_format=None) for _, tensor in case.inputs)
    return identified(case.with_inputs(plain))


def _cases(spec: Spec, level: int, dtypes: Sequence[str]) -> Iterator[Case | None]:
    for written in spec.cases:
        if LEVELS.index(written.level) <= level and (not dtypes or written.dtype in dtypes):
            case = build(spec, written)
            if not case.raises and (reason := breach(case)):
                raise FileError(spec.path, spec.line, f"a case is outside the spec's contract: {reason}")
            yield case
    if spec.template:
        generator = Generator(spec, spec.template)
        yield from map(fitted, generate(generator, level, dtypes))
        yield from map(fitted, derive(generator, level, dtypes))
