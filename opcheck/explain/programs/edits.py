"""Ways to make a flat program simpler. An edit may leave it invalid, and is then refused."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from opcheck.core.programs.model import SYMBOLS, Program, Statement, called, operator_of
from opcheck.core.programs.rewriting import numbered, renamed
from opcheck.core.programs.syntax import read_body

_DEVICE = re.compile(r"\b\w+\.device\b")
_BETWEEN_TWO = {f"torch.{word}" for word in SYMBOLS.values()} - {"torch.neg", "torch.bitwise_not"}


def of(statements: Sequence[Statement], results: Sequence[str]) -> Program:
    """What the statements read, and none of them sets, becomes a parameter."""
    bound = {name for statement in statements for name in statement.binds}
    inputs = (name for statement in statements for name in statement.operands if name not in bound)
    # A constant takes its device from any input, and should keep no other alive.
    device = next((f"{name}.device" for name in inputs), None)
    lines = [_DEVICE.sub(device, each.text) if device else each.text for each in statements]
    return read_body("\n".join([*lines, f"return {', '.join(dict.fromkeys(results))}"]))


def only(program: Program, kept: Collection[int]) -> Program:
    """The statements at these positions. It returns what the program did, and what only the others used."""
    statements = [statement for at, statement in enumerate(program.statements) if at in kept]
    set_here = [name for statement in statements for name in (*statement.binds, *statement.written)]
    used = {name for statement in statements for name in statement.operands if name not in statement.written}
    seen = used.union(set_here)
    results = [name for name in program.results if name in seen] + [n for n in set_here if n not in used]
    return of(statements, results or set_here[-1:])


def with_constants(program: Program, kept: Collection[int]) -> list[int]:
    """These positions, and those of the constants that they use."""
    used = {name for at in kept for name in program.statements[at].operands}
    constants = (
        at for at, each in enumerate(program.statements) if not each.operands and used & {*each.binds}
    )
    return [*kept, *constants]


def hang_together(statements: Sequence[Statement]) -> bool:
    """Whether each shares a variable with another."""
    names = [{*statement.operands, *statement.binds} for statement in statements]
    return len(names) == 1 or all(sum(bool(own & other) for other in names) > 1 for own in names)


def returning(program: Program, results: Sequence[str]) -> Program:
    """Without the statements that these cannot depend on. A write may reach them through any view."""
    kept, needed = set[int](), set(results)
    for at, statement in reversed(list(enumerate(program.statements))):
        if statement.written or needed.intersection(statement.binds):
            kept.add(at)
            needed.update(statement.reads)
    return of([program.statements[at] for at in sorted(kept)], results)


def without_write(program: Program, at: int) -> Program:
    rest = replace(program, statements=program.statements[:at] + program.statements[at + 1 :])
    return returning(rest, program.results)


def bypassed(program: Program, at: int, name: str, operand: str) -> Program:
    """Whatever used `name`, which is set at this position, uses `operand`."""
    rest = [renamed(each, {name: operand}) for place, each in enumerate(program.statements) if place != at]
    results = [operand if result == name else result for result in program.results]
    return returning(replace(program, statements=tuple(rest)), results)


def with_statement(program: Program, at: int, *statements: Statement) -> Program:
    changed = (*program.statements[:at], *statements, *program.statements[at + 1 :])
    return returning(replace(program, statements=changed), program.results)


def plainest(statement: Statement) -> Iterator[Statement]:
    """The usual operator in place of one that may only have to be there, so that one bug gets one name."""
    if len(statement.operators) != 1 or len(statement.binds) > 1 or statement.text.count(" + ") == 1:
        return
    first, *others = statement.operands
    if statement.written and statement.operators != ("torch.Tensor.add_",) and not statement.binds:
        yield Statement(f"{statement.written[0]}.add_(1)")
    elif statement.binds and not statement.written:
        yield Statement(f"{statement.binds[0]} = {first} + {others[-1] if others else 1}")
        if statement.operators[0].rpartition(".")[2] in ("T", "mT", "permute"):
            yield Statement(f"{statement.binds[0]} = {first}.transpose(-2, -1)")
        elif not others and statement.operators[0] not in (*_BETWEEN_TWO, "torch.sum"):
            yield from _as_sum(statement)


def _as_sum(statement: Statement) -> Iterator[Statement]:
    call = getattr(statement.parsed(), "value", None)
    if isinstance(call, ast.Call) and (keywords := [k for k in call.keywords if k.arg in ("dim", "keepdim")]):
        given = ", ".join([statement.operands[0], *map(ast.unparse, keywords)])
        yield Statement(f"{statement.binds[0]} = torch.sum({given})")


def without_keywords(statement: Statement) -> Iterator[Statement]:
    """Each lacks one keyword of its operator."""
    call = getattr(statement.parsed(), "value", None)
    for at in range(len(call.keywords)) if isinstance(call, ast.Call) and operator_of(call) else ():
        tree = statement.parsed()
        del tree.value.keywords[at]  # type: ignore[attr-defined]
        yield Statement(ast.unparse(tree))


def in_dtype(program: Program, old: str, new: str) -> Program:
    lines = (re.sub(rf"\btorch\.{old}\b", f"torch.{new}", each.text) for each in program.statements)
    return replace(program, statements=tuple(map(Statement, lines)))


def resized(program: Program, size: int, length: int) -> Program:
    """After an axis went from `size` to `length`: with the numbers and the constants that follow it."""

    def change(statement: Statement) -> Statement:
        tree = statement.parsed()
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and type(node.value) is int and node.value == size:
                node.value = length
            elif isinstance(node, ast.Call) and called(node) == "torch.tensor" and node.args:
                for row in ast.walk(node.args[0]):
                    if isinstance(row, ast.List) and len(row.elts) == size:
                        row.elts = row.elts[:length]
        return Statement(ast.unparse(tree))

    results = tuple(change(Statement(result)).text for result in program.results)
    return replace(program, statements=tuple(map(change, program.statements)), results=results)


def tidied(program: Program) -> Program:
    """With its variables numbered in order, so that equal programs have one text."""
    bound = (name for statement in program.statements for name in statement.binds)
    names: Mapping[str, str] = {
        **dict(zip(program.parameters, numbered("x"), strict=False)),
        **dict(zip(bound, numbered("v"), strict=False)),
    }
    return Program(
        tuple(names[name] for name in program.parameters),
        tuple(renamed(statement, names) for statement in program.statements),
        tuple(names[name] for name in program.results),
    )
