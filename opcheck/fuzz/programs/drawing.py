"""Draws whole cases. It runs in a worker.

Invariant: program N depends on the seed, the mix, the operators asked for, N and torch's release, and on
nothing that a backend has done.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from random import Random

from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.ids import identified
from opcheck.core import dtypes as dtype_names
from opcheck.core.case import Case
from opcheck.core.programs.model import PROGRAM, Program
from opcheck.explain.programs import edits
from opcheck.explain.programs.steadiness import Unsteady, has_steady_gradients
from opcheck.fuzz.draw.stream import TAG
from opcheck.fuzz.programs.building import MOST_OPERATORS, Builder
from opcheck.fuzz.programs.fields import chosen
from opcheck.fuzz.programs.mixes import Mix
from opcheck.fuzz.programs.templates import SECTIONS, Section, is_wanted, words_in
from opcheck.report.selector import Selector

_LEAST_OPERATORS, _MOST_RESULTS = 2, 4
_TEMPLATES_TRIED, _PROGRAMS_TRIED, _CHOICES_TRIED = 40, 20, 100
#: The share of dynamic programs that are called at other sizes first.
_SECOND_CALL = 0.6
#: The length that differs between two calls. Compilers treat 1 apart, and join axes that are equal at first.
_LENGTHS = ((10, 6), (11, 4), (14, 35), (18, 8), (20, 3), (1, 6), (10, 1), (35, 16))


def programs(seed: int, numbers: range, mix: Mix, ops: Sequence[str] = ()) -> list[Case]:
    """With `ops`, each has an operator that they match."""
    cases, wanted = [], Selector(ops)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for number in numbers:
            random = Random(f"{seed} {PROGRAM} {number}")
            tries = (_case(random, mix, wanted) for _ in range(_PROGRAMS_TRIED))
            cases.append(next(filter(None, tries), None))
    return list(filter(None, cases))


def _case(random: Random, mix: Mix, wanted: Selector) -> Case | None:
    (dtype,) = random.choices(list(mix.dtypes), list(mix.dtypes.values()))
    dynamic = random.random() < mix.dynamic
    lengths = random.choice(_LENGTHS) if dynamic and random.random() < _SECOND_CALL else None
    builder = Builder(random, dtype, dynamic, lengths)
    # Mostly long ones, since a compiler's time goes by the program.
    size = round(random.triangular(_LEAST_OPERATORS, MOST_OPERATORS, MOST_OPERATORS))
    try:
        for section, template in _templates(random, mix, wanted.patterns):
            if builder.draft.operators >= size:
                break
            builder.add(section, template)
    except Unsteady:
        return None  # Under other noise, what had been accepted is no longer steady.
    if not (results := _results(random, builder)):
        return None
    program = edits.returning(Program((), tuple(builder.draft.statements), ()), results)
    has_wanted = any(is_wanted(name.rpartition(".")[2], wanted) for name in program.operators)
    if len(program.operators) < _LEAST_OPERATORS or not has_wanted:
        return None
    plain = Case("", PROGRAM, edits.tidied(program).source, dtype, derived=TAG, dynamic=dynamic)
    plain = replace(plain, seed=random.getrandbits(31), spec=PROGRAM)
    inputs = zip(*(builder.draft.inputs[name] for name in program.parameters), strict=True)
    calls = [replace(plain, args=args) for args in inputs]
    if random.random() < mix.gradients:
        tracked = list(map(_with_gradients, calls))
        if all(call.grad and has_steady_gradients(call, make_inputs(call, 0)) for call in tracked):
            calls = tracked
    return identified(replace(calls[0], after=tuple(map(identified, calls[1:]))))


def _results(random: Random, builder: Builder) -> list[str]:
    """What nothing else uses, and now and then a value in between, which a fusion then has to keep."""
    statements, usable = builder.draft.statements, builder.usable()
    used = {name for statement in statements for name in statement.operands if name not in statement.written}
    made = [name for name in usable if name in builder.computed]
    written = {name for statement in statements for name in statement.written}
    changed = [name for name in made if builder.trace.sharing(name) & written]
    results = [name for name in made if name not in used][-_MOST_RESULTS:]
    for names, share in ((changed, 0.7), (made, 0.3)):
        results += [random.choice(names)] if names and random.random() < share else []
    return results


def _with_gradients(case: Case) -> Case:
    # A tracked input that may be written to is given as a copy, which cannot repeat an element.
    repeated = [at for at in case.writable if case.inputs[at][1].layout == "expanded"]
    return case.with_inputs(
        replace(tensor, grad=dtype_names.differentiable(tensor.dtype) and at not in repeated)
        for at, (_, tensor) in enumerate(case.inputs)
    )


def _templates(random: Random, mix: Mix, ops: tuple[str, ...]) -> Iterator[tuple[Section, str]]:
    """With `ops`, every other one has an operator that they match."""
    for turn in range(_TEMPLATES_TRIED):
        if ops and turn % 2 and (with_ops := _with_ops(ops)):
            yield random.choice(with_ops)
        else:
            (section,) = random.choices(SECTIONS, [section.weights[mix.is_exported] for section in SECTIONS])
            yield section, random.choice(section.templates)


@cache
def _with_ops(ops: tuple[str, ...]) -> list[tuple[Section, str]]:
    """Templates whose choices are made already."""
    random, wanted = Random(0), Selector(ops)
    words = {word for section in SECTIONS for word in words_in(section.lines) if is_wanted(word, wanted)}
    likely = ((section, line) for section in SECTIONS for line in section.templates if words & words_in(line))
    made = ((section, chosen(random, line)) for section, line in likely for _ in range(_CHOICES_TRIED))
    return [(section, line) for section, line in made if words & words_in(line)]
