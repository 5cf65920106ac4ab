"""Cuts a failing program to its fewest operators, and then to its smallest tensors.

Invariant: `case` fails as the finding does, and is steady if the finding's program is, so that no edit trades
the bug for a matter of rounding. A statement that is cut out leaves its value behind as an input. A wrong
result may change its form on the way, as when a wrong dtype shows as a wrong value two operators later.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Any

from opcheck.cases.ids import identified
from opcheck.core import dtypes
from opcheck.core.case import Case, Layout, TensorSpec
from opcheck.core.programs.model import Program
from opcheck.core.programs.rewriting import flattened
from opcheck.core.programs.syntax import read_source
from opcheck.explain.concrete import ConcreteCase
from opcheck.explain.finding import gist
from opcheck.explain.programs import edits
from opcheck.explain.programs.values import Value, is_steady, values_in
from opcheck.explain.shrink import OutOfTime, Shrinker
from opcheck.report.findings import RANK, problems
from opcheck.report.model import Check, Result

ALONE = "one operator has this fault alone"
TOGETHER = "each of its operators passes alone"
_WRONG = ("mismatch", "imprecise")
_LAYOUTS: tuple[Layout, ...] = ("transposed", "sliced")
_MOST_GUESSES, _OPENING = 6, 90


@dataclass(frozen=True)
class Subject:
    """Where candidates are tried. `ask` calls a function in a worker of its own."""

    judge: Callable[[Case], Result]
    ask: Callable[..., Any]
    seed: int


@dataclass(frozen=True)
class _Draft:
    program: Program
    #: For each call, of which the last is judged: its inputs by name, and maybe its other variables.
    calls: Sequence[Mapping[str, Value]]
    dtype: str
    grad: bool
    dynamic: bool


class StatementShrinker:
    def __init__(self, case: Case, result: Result, subject: Subject, seconds: float) -> None:
        self.case, self.result = case, result
        self.tries, self.finished = 0, False
        #: The name of the program that it has turned out to be, of those that were shrunk before.
        self.same_as: str | None = None
        self._subject, self._deadline = subject, time.monotonic() + seconds
        self._status, self._was_steady = result.status, False
        self._tried: dict[str, Result | None] = {}
        self._draft = _Draft(read_source(case.function), (), case.dtype, case.grad, case.dynamic)

    @property
    def program(self) -> Program:
        return self._draft.program

    def shrink(self, met: Mapping[str, Sequence[str]]) -> None:
        """`met` holds the operators of programs that were shrunk before, by name. It stops at those."""
        calls = (*self.case.after, self.case)
        if not all(isinstance(arg, TensorSpec) and not arg.memory for call in calls for arg in call.args):
            return
        program = flattened(self.program)
        flat = self._with_earlier([replace(call, function=program.source) for call in calls])
        if not self._adopt(replace(self._draft, program=program), flat):
            return
        self._was_steady = self._subject.ask(is_steady, flat, self._subject.seed)
        try:
            any(map(self._accepts, islice(self._guesses(met.values()), _MOST_GUESSES)))
            if not self._is_among(met):
                self._passes(met)
            # The program that was found has yet to get its name.
            self._accepts(self._draft)
            self.finished = True
        except OutOfTime:
            pass

    def note(self) -> str | None:
        """Whether one operator is enough. None if that could not be tried for each."""
        if self.program.is_single:
            return ALONE
        alone = map(self._case_of, self._each_alone())
        results = [self._tried.get(case.id) if case else None for case in alone]
        is_sure = self.finished and all(result and result.status == "pass" for result in results)
        return TOGETHER if results and is_sure else None

    def _passes(self, met: Mapping[str, Sequence[str]]) -> None:
        self._plainer_call()
        self._accepts(self._for_failing_output())
        self._fewer_statements()
        while not self._is_among(met) and any(map(self._accepts, self._simpler())):
            self._plainer_call()

    def _is_among(self, met: Mapping[str, Sequence[str]]) -> bool:
        """Whether it is one of those, whatever makes its constants."""
        names = (
            name for name, operators in met.items() if sorted(operators) == sorted(self.program.operators)
        )
        self.same_as = next(names, None)
        return self.same_as is not None

    def _guesses(self, met: Collection[Sequence[str]]) -> Iterator[_Draft]:
        """The parts of the program that have the operators of a bug that is known already."""
        statements = self.program.statements
        for operators in sorted(met, key=len, reverse=True):
            wanted = Counter(operators)
            places = [at for at in self._operating() if statements[at].operators[0] in wanted]
            parts = (
                part
                for part in combinations(places, len(operators))
                if Counter(statements[at].operators[0] for at in part) == wanted
                and edits.hang_together([statements[at] for at in part])
            )
            yield from (
                self._with(edits.only(self.program, edits.with_constants(self.program, part)))
                for part in parts
            )

    def _plainer_call(self) -> None:
        if self._draft.calls[1:]:
            self._accepts(replace(self._draft, calls=self._draft.calls[-1:]))
        if self._draft.dynamic and not self._draft.calls[1:]:
            self._accepts(replace(self._draft, dynamic=False))
        if self._draft.grad and not problems(self.result)[0].name.startswith("grad"):
            self._accepts(replace(self._draft, grad=False))

    def _for_failing_output(self) -> _Draft:
        name, _, position = problems(self.result)[0].name.rstrip("]").partition("[")
        results = self.program.results
        # A result may be several tensors, and then positions do not line up.
        is_known = name == "output" and position and all(r in self._draft.calls[-1] for r in results)
        return self._with(edits.returning(self.program, [results[int(position)]] if is_known else results))

    def _fewer_statements(self) -> None:
        """Stretches of them at a time, since each try may be a compilation."""
        length = len(self.program.statements) // 2
        while length > 1:
            count = len(self.program.statements)
            starts = dict.fromkeys([count - length, *range(0, count - length, length)])
            rests = ([at for at in range(count) if not 0 <= at - start < length] for start in starts)
            if not any(self._accepts(self._with(edits.only(self.program, rest))) for rest in rests):
                length //= 2
            length = min(length, len(self.program.statements) // 2)

    def _simpler(self) -> Iterator[_Draft]:
        """Those with fewer operators come first."""
        draft, program = self._draft, self.program
        statements, values = list(enumerate(program.statements)), draft.calls[-1]
        for result in program.results if program.results[1:] else ():
            yield self._with(
                edits.returning(program, [other for other in program.results if other != result])
            )
        for at, statement in reversed(statements) if statements[1:] else ():
            if statement.written and not statement.binds:
                yield self._with(edits.without_write(program, at))
            yield self._with(edits.only(program, [other for other, _ in statements if other != at]))
        for at, statement in statements:
            for operand in statement.operands if len(statement.binds) == 1 and statements[1:] else ():
                if _is_like(values.get(operand), values.get(statement.binds[0])):
                    yield self._with(edits.bypassed(program, at, statement.binds[0], operand))
        yield from self._each_alone()
        if draft.dtype != "float32" and dtypes.differentiable(draft.dtype):
            yield self._in_float32()
        for at, statement in statements:
            for other in edits.without_keywords(statement):
                yield self._with(edits.with_statement(program, at, other))
        for at, statement in statements if program.operators[1:] else ():
            for other in edits.plainest(statement):
                yield self._with(edits.with_statement(program, at, other))

    def _each_alone(self) -> Iterator[_Draft]:
        for at in self._operating() if self.program.operators[1:] else ():
            yield self._with(edits.only(self.program, edits.with_constants(self.program, [at])))

    def _in_float32(self) -> _Draft:
        old = self._draft.dtype

        def converted(value: Value) -> Value:
            return (
                value._replace(spec=replace(value.spec, dtype="float32"))
                if value.spec.dtype == old
                else value
            )

        calls = [{name: converted(value) for name, value in call.items()} for call in self._draft.calls]
        return replace(self._with(edits.in_dtype(self.program, old, "float32")), calls=calls, dtype="float32")

    def _operating(self) -> list[int]:
        return [at for at, statement in enumerate(self.program.statements) if statement.operators]

    def _with(self, program: Program) -> _Draft:
        return replace(self._draft, program=program)

    def _accepts(self, draft: _Draft) -> bool:
        case, subject = self._case_of(draft), self._subject
        if case is None or case.id in self._tried:
            return False
        if time.monotonic() >= self._deadline:
            raise OutOfTime
        self._tried[case.id] = None
        if self._was_steady and not subject.ask(is_steady, case, subject.seed):
            return False
        self.tries += 1
        result = self._tried[case.id] = subject.judge(case)
        if not self._is_same(result) or not self._adopt(
            replace(draft, program=edits.tidied(draft.program)), case
        ):
            return False
        self.case, self.result = case, result
        return True

    def _is_same(self, result: Result) -> bool:
        mine = self._status
        if mine in _WRONG:
            return result.status in _WRONG and RANK[result.status] <= RANK[mine]
        return result.status == mine and opening(result) == opening(self.result)

    def _adopt(self, draft: _Draft, case: Case) -> bool:
        calls = [self._subject.ask(values_in, call, self._subject.seed) for call in (*case.after, case)]
        if all(calls):
            self._draft = replace(draft, calls=calls)
        return all(calls)

    def _case_of(self, draft: _Draft) -> Case | None:
        """None if it needs an input that is no tensor."""
        names, program = draft.program.parameters, edits.tidied(draft.program)
        if (
            not program.operators
            or not names
            or any(name not in call for call in draft.calls for name in names)
        ):
            return None
        own = [draft.calls[-1][name].spec.dtype for name in names]
        dtype, op = draft.dtype if draft.dtype in own else own[0], program.op()
        plain = replace(
            self.case, op=op, spec=op, function=program.source, dtype=dtype, dynamic=draft.dynamic
        )
        plain, calls = replace(plain, after=(), derived=None, seed=plain.seed_in(self._subject.seed)), []
        for values in draft.calls:
            call = replace(plain, args=tuple(self._input(draft, name, values[name].spec) for name in names))
            arrays = {str(at): values[name].array for at, name in enumerate(names)}
            calls.append(identified(ConcreteCase(call, arrays).runnable()))
        return identified(self._with_earlier(calls))

    def _input(self, draft: _Draft, name: str, spec: TensorSpec) -> TensorSpec:
        is_tracked = spec.grad or name not in self.program.parameters
        return replace(spec, grad=draft.grad and is_tracked and dtypes.differentiable(spec.dtype))

    @staticmethod
    def _with_earlier(calls: Sequence[Case]) -> Case:
        return replace(calls[-1], after=tuple(calls[:-1]))


class TensorShrinker(Shrinker):
    """For the sizes and values of a program's inputs. Its numbers follow an axis that they are equal to."""

    def __init__(self, case: Case, check: Check, subject: Subject, seconds: float) -> None:
        super().__init__(case, check, subject.judge, seconds)
        self._subject, self._was_steady = subject, subject.ask(is_steady, case, subject.seed)

    def _admits(self, case: Case) -> bool:
        if len(case.args) < len(self.sample.case.args):
            return False
        return not self._was_steady or self._subject.ask(is_steady, case, self._subject.seed)

    def _call(self) -> None:
        super()._call()
        # Strides that were left by a statement read better under a layout's name.
        for label, spec in self.sample.case.inputs:
            named = (replace(spec, layout=layout, strides=None) for layout in _LAYOUTS if spec.strides)
            any(self._accepts(self.sample.with_specs({label: other})) for other in named)

    def _refitted(self, sample: ConcreteCase, size: int, length: int) -> Iterator[ConcreteCase]:
        program = read_source(sample.case.function)
        if (other := edits.resized(program, size, length)) != program and not sample.case.after:
            yield sample.with_case(function=other.source)
        yield from super()._refitted(sample, size, length)


def opening(result: Result) -> str:
    """How its error starts, without the numbers of sizes and nodes. The rest tends to quote the graph."""
    return gist(result.reason).replace("_", "")[:_OPENING]


def _is_like(one: Value | None, other: Value | None) -> bool:
    return bool(one and other and (one.spec.shape, one.spec.dtype) == (other.spec.shape, other.spec.dtype))
