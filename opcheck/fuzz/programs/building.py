"""Builds one program, template by template, and runs it as it grows. It runs in a worker.

Invariant: the program is valid and steady on its inputs, and on those of its earlier call if it has one.
"""

from __future__ import annotations

import ast
import copy
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import torch
from torch import Tensor

from opcheck.cases.data.tensors import make_inputs
from opcheck.core.case import Case, TensorSpec
from opcheck.core.programs.model import PROGRAM, Statement, operator_of
from opcheck.core.programs.rewriting import Flattener, numbered
from opcheck.core.programs.syntax import MOST_CHARACTERS
from opcheck.explain.programs.steadiness import Trace, Unsteady, execute
from opcheck.fuzz.programs import tensors
from opcheck.fuzz.programs.fields import Fields, chosen, is_of_kind
from opcheck.fuzz.programs.templates import Section
from opcheck.oracle.precision import name_of

MOST_OPERATORS = 12
_MAKERS = ("WEIGHT", "POSITIVE", "INDEX", "DISTINCT", "RANGE", "FULL", "MASK", "INPUT")
_SWAPS = (ast.Add, ast.Sub, ast.Mult, ast.Div)
_TRIES_OF_A_TEMPLATE, _NEAR_MISS, _SHARES_OF_CONSTANTS = 5, 0.12, (0.0, 0.5, 1.0, 1.0)


@dataclass
class Draft:
    #: For each input, its tensor in each call.
    inputs: dict[str, list[TensorSpec]] = field(default_factory=dict)
    statements: list[Statement] = field(default_factory=list)

    @property
    def operators(self) -> int:
        return sum(len(statement.operators) for statement in self.statements)


class Builder:
    """With `lengths`, there are two calls: axes of the first length have the second in the earlier call."""

    def __init__(self, random: Random, dtype: str, dynamic: bool, lengths: tuple[int, int] | None) -> None:
        self.draft = Draft()
        self._random, self._dtype, self._dynamic, self._lengths = random, dtype, dynamic, lengths
        self._floats = tensors.floats_beside(random, dtype)
        self._variables, self._parameters = numbered("v"), numbered("x")
        self._constants = 0.0
        self._replay()

    @property
    def trace(self) -> Trace:
        """That of the call which is judged."""
        return self._traces[0]

    def add(self, section: Section, template: str) -> bool:
        for _ in range(_TRIES_OF_A_TEMPLATE):
            before = Draft(dict(self.draft.inputs), list(self.draft.statements))
            try:
                if not (operand := self._operand(section)):
                    return False
                self._apply(template, operand)
                return True
            except Unsteady:
                self._restore(before)
        return False

    @property
    def computed(self) -> set[str]:
        """The variables that are neither inputs nor constants."""
        return {name for each in self.draft.statements if each.operands for name in each.binds}

    def usable(self) -> list[str]:
        """The tensors that an operator may take, oldest first."""
        names = (name for name, value in self.trace.own.items() if isinstance(value, Tensor))
        return list(filter(self.trace.is_finite, names))

    def _operand(self, section: Section) -> str | None:
        random = self._random
        if not self.draft.inputs:
            shape = tensors.shape(random, self._lengths and self._lengths[0])
            other = (
                tuple(self._lengths[1] if size == self._lengths[0] else size for size in shape)
                if self._lengths
                else ()
            )
            self._input([shape, other][: len(self._traces)], self._dtype, tensors.numbers)
        names = [name for name in self.usable() if is_of_kind(self.trace.own[name], section.kind)]
        if not names and not self.draft.statements:
            raise Unsteady("the first input is of another kind")
        # Mostly a chain, so that operators meet; else a value gets a second use.
        newest = [name for name in names if name in self.computed] or names
        # Little can go wrong with a single number.
        if is_small := bool(newest) and self.trace.own[newest[-1]].numel() == 1:
            names = [name for name in names if self.trace.own[name].numel() > 1] or names
        if not names:
            return None
        return newest[-1] if random.random() < (0.2 if is_small else 0.6) else random.choice(names)

    def _apply(self, template: str, operand: str) -> None:
        others = {name: self.trace.own[name] for name in self.usable()}
        fields = Fields(self._random, operand, others, self._floats, self._dynamic)
        text = re.sub(r"\bF\.", "torch.nn.functional.", fields.filled(chosen(self._random, template)))
        body, flat = ast.parse(text).body, Flattener(self._variables)
        if self._random.random() < _NEAR_MISS:
            self._miss(body)
        made: dict[str, ast.expr] = {}
        # A fusion mostly needs all of its weights to be constants.
        self._constants = self._random.choice(_SHARES_OF_CONSTANTS)
        for node in body:
            node = _Making(lambda call: self._made(call, operand, made)).visit(node)
            if isinstance(node, ast.Expr) and not Statement(ast.unparse(node)).written:
                flat.named(node.value)
            else:
                flat.add(node)
        if not any(statement.operators for statement in flat.statements):
            raise Unsteady("it is a constant")
        for statement in flat.statements:
            self.draft.statements.append(statement)
            length = sum(len(each.text) for each in self.draft.statements)
            if self.draft.operators > MOST_OPERATORS or length > MOST_CHARACTERS * 0.9:
                raise Unsteady("the program is too long")
            for trace in self._traces:
                trace.run(statement)

    def _miss(self, body: list[ast.stmt]) -> None:
        """A fusion should not take `a / b` for `b / a`, nor `a - b` for `a + b`."""
        nodes = [n for top in body for n in ast.walk(top) if isinstance(n, ast.BinOp) and operator_of(n)]
        if nodes and isinstance((node := self._random.choice(nodes)).op, _SWAPS):
            if self._random.random() < 0.5:
                node.left, node.right = node.right, node.left
            else:
                node.op = self._random.choice(_SWAPS)()

    def _made(self, call: ast.Call, operand: str, made: dict[str, ast.expr]) -> ast.expr:
        """A call with a `key` is made once for a template."""
        key = ast.unparse(call) if call.keywords else str(len(made))
        if key not in made:
            made[key] = ast.parse(self._make(call, operand), mode="eval").body
        return copy.deepcopy(made[key])

    def _make(self, call: ast.Call, operand: str) -> str:
        random, maker, given = self._random, ast.unparse(call.func), ", ".join(map(ast.unparse, call.args))
        dtype, device = name_of(self.trace.own[operand].dtype), f"device={operand}.device"
        values = [self._evaluated(f"({given},)" if given else "()", trace) for trace in self._traces]
        if not self._dynamic:
            given = ", ".join(map(repr, values[0]))
        if maker == "RANGE":
            return f"torch.arange({given}, {device})"
        if maker == "FULL":
            return f"torch.full({given}, dtype=torch.{dtype}, {device})"
        draw: Callable[..., list[Any]] = tensors.positive if maker == "POSITIVE" else tensors.numbers
        if maker in ("INDEX", "DISTINCT"):
            dtype, draw = "int64", tensors.positions(min(each[0] for each in values), maker == "DISTINCT")
            values = [each[1:] for each in values]
        dtype = "bool" if maker == "MASK" else dtype
        if any(not 0 < math.prod(shape) <= tensors.MOST_ELEMENTS for shape in values):
            raise Unsteady("an empty or a large input")
        is_fixed = maker != "INPUT" and len(set(values)) == 1 and random.random() < self._constants
        if is_fixed and (constant := tensors.constant(random, values[0], dtype, draw, device)):
            return constant
        return self._input(values, dtype, draw)

    def _evaluated(self, expression: str, trace: Trace) -> tuple[Any, ...]:
        scope = dict(trace.own)
        try:
            execute(Statement(f"value = {expression}"), scope)
        except Exception as error:
            raise Unsteady(str(error)) from error
        return tuple(tuple(item) if isinstance(item, torch.Size) else item for item in scope["value"])

    def _input(self, shapes: Sequence[tuple[int, ...]], dtype: str, draw: Callable[..., list[Any]]) -> str:
        name, layout = next(self._parameters), tensors.layout(self._random)
        self.draft.inputs[name] = [
            tensors.given(self._random, shape, dtype, layout, draw) for shape in shapes
        ]
        self._give(name)
        return name

    def _give(self, name: str) -> None:
        for trace, spec in zip(self._traces, self.draft.inputs[name], strict=True):
            (host,) = make_inputs(Case("", PROGRAM, PROGRAM, spec.dtype, (spec,)), 0)
            trace.give(name, spec, host)

    def _restore(self, before: Draft) -> None:
        added, self.draft = self.draft.statements[len(before.statements) :], before
        if any(statement.written for statement in added):
            self._replay()
        kept = {*before.inputs, *(name for statement in before.statements for name in statement.binds)}
        for trace in self._traces:
            trace.keep(kept)

    def _replay(self) -> None:
        self._traces = [Trace() for _ in range(2 if self._lengths else 1)]
        for name in self.draft.inputs:
            self._give(name)
        for statement in self.draft.statements:
            for trace in self._traces:
                trace.run(statement)


class _Making(ast.NodeTransformer):
    def __init__(self, make: Callable[[ast.Call], ast.expr]) -> None:
        self._make = make

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_maker = isinstance(node.func, ast.Name) and node.func.id in _MAKERS
        return self._make(node) if is_maker else self.generic_visit(node)
