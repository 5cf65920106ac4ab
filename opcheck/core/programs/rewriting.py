"""Rewrites statements without changing what they compute."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count

from opcheck.core.programs.model import Program, Statement, is_constant, operator_of


class Flattener:
    """Gives each operator and each constant a statement of its own, and each variable one assignment.

    `names` holds what each name of the original now stands for, and `fresh` supplies the new ones.
    """

    def __init__(self, fresh: Iterator[str]) -> None:
        self.statements: list[Statement] = []
        self.names: dict[str, str] = {}
        self._fresh = fresh

    def add(self, node: ast.stmt) -> None:
        assert isinstance(node, (ast.Assign, ast.AugAssign, ast.Expr))
        if isinstance(node, ast.AugAssign):
            node.target, node.value = self._within(node.target), self.named(node.value)  # type: ignore[assignment]
        elif isinstance(node, ast.Expr):
            node.value = self._within(node.value)
        else:
            is_write = any(isinstance(target, ast.Subscript) for target in node.targets)
            node.value = self.named(node.value) if is_write else self._within(node.value)
            node.targets = list(map(self._bound, node.targets))
        self.statements.append(Statement(ast.unparse(ast.fix_missing_locations(node))))

    def named(self, node: ast.expr) -> ast.expr:
        """The expression with its operators worked out beforehand."""
        node = self._within(node)
        is_field = isinstance(node, ast.Attribute) and operator_of(node.value)
        if not (operator_of(node) or is_field or is_constant(node)):
            return node
        name = next(self._fresh)
        self.statements.append(Statement(f"{name} = {ast.unparse(node)}"))
        return ast.Name(name, ast.Load())

    def _within(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name):
            return ast.Name(self.names.get(node.id, node.id), node.ctx)
        if isinstance(node, ast.Attribute) and node.attr in ("values", "indices"):
            # What holds these is no tensor.
            node.value = self._within(node.value)
            return node
        for field, value in ast.iter_fields(node):
            if isinstance(value, ast.expr):
                setattr(node, field, self._within(value) if field == "func" else self.named(value))
            for at, item in enumerate(value) if isinstance(value, list) else ():
                if isinstance(item, ast.keyword):
                    item.value = self.named(item.value)
                elif isinstance(item, ast.expr):
                    value[at] = self.named(item)
        return node

    def _bound(self, target: ast.expr) -> ast.expr:
        if isinstance(target, (ast.Tuple, ast.List)):
            return ast.Tuple(list(map(self._bound, target.elts)), ast.Store())
        if not isinstance(target, ast.Name):
            return self._within(target)
        self.names[target.id] = next(self._fresh)
        return ast.Name(self.names[target.id], ast.Store())


def numbered(letter: str, first: int = 0) -> Iterator[str]:
    return (f"{letter}{number}" for number in count(first))


def flattened(program: Program) -> Program:
    """It returns variables only. Its parameters are x0, x1 and so on, and all else is v0, v1 and so on."""
    fresh = numbered("v")
    flat = Flattener(fresh)
    flat.names = dict(zip(program.parameters, numbered("x"), strict=False))
    parameters, results = tuple(flat.names.values()), []
    for statement in program.statements:
        flat.add(statement.parsed())
    for result in program.results:
        node = flat.named(ast.parse(result, mode="eval").body)
        results.append(node.id if isinstance(node, ast.Name) else next(fresh))
        if not isinstance(node, ast.Name):
            flat.statements.append(Statement(f"{results[-1]} = {ast.unparse(node)}"))
    return replace(program, parameters=parameters, statements=tuple(flat.statements), results=tuple(results))


def renamed(statement: Statement, names: Mapping[str, str]) -> Statement:
    tree = statement.parsed()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return Statement(ast.unparse(tree))
