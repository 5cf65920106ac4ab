"""Text to a Program.

Invariant: a program holds only assignments, arithmetic, indexing, literals and calls of dotted names or
methods, and its text is written anew from that tree. So it can do nothing that the operators in `calls_in`
cannot, and those are checked as a spec's `op` is.
"""

from __future__ import annotations

import ast
import textwrap
import warnings
from collections.abc import Iterator
from functools import lru_cache

from opcheck.core import dtypes
from opcheck.core.programs.model import (
    METADATA,
    PROGRAM,
    SYMBOLS,
    VIEWS,
    Program,
    Statement,
    called,
    dotted,
)
from opcheck.errors import NotAnOperator, did_you_mean

MOST_CHARACTERS, MOST_STATEMENTS, _MOST_DEPTH = 20_000, 64, 40
_FIELDS = ("values", "indices")
_CONSTANTS = (
    *(*dtypes.ALL, "float", "double", "half", "long", "int", "short", "inf", "nan", "pi", "e"),
    *("contiguous_format", "preserve_format", "channels_last", "channels_last_3d"),
)
_PLAIN = (
    ast.Tuple,
    ast.List,
    ast.Starred,
    ast.Slice,
    ast.Subscript,
    ast.BinOp,
    ast.UnaryOp,
    ast.Load,
    ast.Store,
)
_STATEMENTS = (ast.Assign, ast.AugAssign, ast.Expr)
_WORDS: dict[type[ast.AST], str] = {
    **dict.fromkeys((ast.For, ast.While, ast.ListComp, ast.GeneratorExp), "loops"),
    **dict.fromkeys((ast.If, ast.IfExp, ast.BoolOp), "conditions"),
    **dict.fromkeys((ast.Import, ast.ImportFrom), "imports; `torch` and `F` are there already"),
    **dict.fromkeys((ast.FunctionDef, ast.Lambda), "functions of its own; write just the body"),
}


class BadProgram(NotAnOperator):
    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        #: Counted from 1, within the program's text.
        self.line = line


def read_body(text: str) -> Program:
    """Its parameters are the names that it reads before it sets them, in the order of their first use."""
    return _program(_parsed(textwrap.dedent(text)), None)


@lru_cache(maxsize=256)
def read_source(source: str) -> Program:
    """Undoes `Program.source`. The text may come from a report, and so from anyone."""
    body = _parsed(source)
    if len(body) != 1 or not isinstance(function := body[0], ast.FunctionDef):
        raise BadProgram("the recorded program is not one function")
    program = _program(function.body, [arg.arg for arg in function.args.args])
    # Defaults, annotations and decorators were not looked at, and must not be there.
    if ast.dump(ast.parse(program.source).body[0]) != ast.dump(function):
        raise BadProgram("the recorded program is not as opcheck writes one")
    return program


def calls_in(text: str) -> Iterator[tuple[str, int]]:
    """The dotted name of each call in a text that was read without an error, and its line."""
    for statement in _parsed(textwrap.dedent(text)):
        for node in ast.walk(statement):
            if isinstance(node, ast.Call) and called(node).removeprefix("torch.Tensor.") not in METADATA:
                yield called(node), node.lineno


def _parsed(text: str) -> list[ast.stmt]:
    if len(text) > MOST_CHARACTERS:
        raise BadProgram(f"a program has at most {MOST_CHARACTERS:,} characters")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
    except SyntaxError as error:
        raise BadProgram(f"the program is not Python: {error.msg}", error.lineno or 1) from None
    except (ValueError, RecursionError, MemoryError):
        raise BadProgram("the program is not Python, or is nested too deeply") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "F":
            node.value = ast.parse("torch.nn.functional", mode="eval").body
    return tree.body


def _program(body: list[ast.stmt], parameters: list[str] | None) -> Program:
    if len(body) > MOST_STATEMENTS:
        raise BadProgram(f"a program has at most {MOST_STATEMENTS} statements", body[MOST_STATEMENTS].lineno)
    for node in body:
        if isinstance(node, ast.Return) and node is not body[-1]:
            raise BadProgram("`return` comes last, and only once", node.lineno)
        if not isinstance(node, (*_STATEMENTS, ast.Return)):
            raise _not_allowed(node, node.lineno)
        for child in ast.iter_child_nodes(node):
            _check(child, node.lineno, 0)
    if not body or not isinstance(last := body[-1], ast.Return) or last.value is None:
        raise BadProgram("a program ends with `return` and its results", body[-1].lineno if body else 1)
    free, bound = dict[str, int](), set[str]()
    for node in body:
        names = sorted(
            (name for name in ast.walk(node) if isinstance(name, ast.Name) and name.id != "torch"),
            key=lambda name: (name.lineno, name.col_offset),
        )
        updated = node.target if isinstance(node, ast.AugAssign) else None
        for name in names:
            if name.id not in bound and (isinstance(name.ctx, ast.Load) or name is updated):
                free.setdefault(name.id, name.lineno)
        bound.update(name.id for name in names if isinstance(name.ctx, ast.Store))
    for unknown in () if parameters is None else [name for name in free if name not in parameters]:
        raise BadProgram(f"{unknown} is used before it is set", free[unknown])
    for parameter in parameters or ():
        _check_name(parameter, 1)
    results = last.value.elts if isinstance(last.value, (ast.Tuple, ast.List)) else [last.value]
    if not results:
        raise BadProgram("a program returns at least one tensor", last.lineno)
    statements = tuple(Statement(ast.unparse(node)) for node in body[:-1])
    given = free if parameters is None else parameters
    return Program(tuple(given), statements, tuple(map(ast.unparse, results)))


def _check(node: ast.AST, line: int, depth: int) -> None:
    line, children = getattr(node, "lineno", line), list(ast.iter_child_nodes(node))
    if depth > _MOST_DEPTH:
        raise BadProgram("this expression is nested too deeply; give its parts names", line)
    if isinstance(node, ast.Call):
        children = [*node.args, *(keyword.value for keyword in node.keywords), *_receiver(node, line)]
    elif isinstance(node, ast.Attribute):
        children = _owner(node, line)
    elif isinstance(node, ast.Name):
        _check_name(node.id, line)
    elif isinstance(node, ast.Constant):
        if isinstance(node.value, bytes) or (isinstance(node.value, str) and not node.value.isascii()):
            raise BadProgram("a program's text arguments are in ASCII", line)
    elif isinstance(node, ast.Compare):
        if node.ops[1:]:
            raise BadProgram("tensors are compared two at a time", line)
    elif not isinstance(node, _PLAIN) and type(node) not in SYMBOLS:
        raise _not_allowed(node, line)
    for child in children:
        _check(child, line, depth + 1)


def _receiver(call: ast.Call, line: int) -> list[ast.AST]:
    if not isinstance(call.func, ast.Attribute):
        name = call.func.id if isinstance(call.func, ast.Name) else "this"
        hint = "; write torch.inf or torch.nan" if name == "float" else ""
        raise BadProgram(f"a program calls torch's operators and tensors' methods, not {name}{hint}", line)
    names = [keyword.arg for keyword in call.keywords]
    if not all(name and name.isascii() for name in names) or len(set(names)) < len(names):
        raise BadProgram("a program's keywords are written out, once each", line)
    return [] if dotted(call.func) else [call.func.value]


def _owner(attribute: ast.Attribute, line: int) -> list[ast.AST]:
    if isinstance(attribute.ctx, ast.Store):
        raise BadProgram("a program sets no attributes", line)
    if name := dotted(attribute):
        known = [f"torch.{constant}" for constant in _CONSTANTS]
        if name not in known:
            raise BadProgram(f"{name} is not a dtype or a constant{did_you_mean(name, known)}", line)
        return []
    known = ["shape", "dtype", "device", "ndim", *VIEWS, *_FIELDS]
    if attribute.attr not in known:
        raise BadProgram(f"a program reads no .{attribute.attr}, only {', '.join(known)}", line)
    return [attribute.value]


def _check_name(name: str, line: int) -> None:
    if name in ("torch", "F", PROGRAM) or name.startswith("__") or not name.isascii():
        raise BadProgram(f"{name} cannot be the name of a tensor", line)


def _not_allowed(node: ast.AST, line: int) -> BadProgram:
    what = (
        _WORDS.get(type(node)) or f"`{ast.unparse(node).partition(chr(10))[0][:40] or type(node).__name__}`"
    )
    return BadProgram(f"a program has no {what}", line)
