"""Copies a function out of a test file, with all that it needs, to run without torch_npu and in float64."""

from __future__ import annotations

import ast
import copy
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

Place = tuple[int, int]
#: What belongs to the test's harness, and is never copied.
_HARNESS = ("torch_npu", "unittest", "pytest", "__future__")
_NARROW = {"float": "float32", "half": "float16", "bfloat16": "bfloat16"}
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


class SourceFile:
    def __init__(self, path: str) -> None:
        self._statements = list(_one_name_each(ast.parse(Path(path).read_bytes()).body))
        self._harness = {name for node in self._statements if _is_harness(node) for name in _bound(node)}

    def needed_by(self, code: str) -> dict[Place, str]:
        """The statements that `code` uses, at any remove. A method is taken if its name is used at all."""
        words, copied, size = _words(ast.parse(textwrap.dedent(code))), dict[Place, str](), -1
        while len(copied) > size:
            size = len(copied)
            for place, node, indent in list(self._wanted(words)):
                if place not in copied:
                    node = _OnCpu().visit(self._without_harness(node))
                    copied[place] = textwrap.indent(ast.unparse(ast.fix_missing_locations(node)), indent)
                    words |= _words(node)
        return copied

    def attributes_used(self, code: str) -> set[str]:
        trees = (ast.parse(textwrap.dedent(text)) for text in self.needed_by(code).values())
        return {word[1:] for tree in trees for word in _words(tree) if word[0] == "."}

    def _wanted(self, words: set[str]) -> Iterator[tuple[Place, ast.stmt, str]]:
        for position, node in enumerate(self._statements):
            if _is_harness(node) or words.isdisjoint(_bound(node)):
                continue
            if not isinstance(node, ast.ClassDef):
                yield (position, 0), node, ""
                continue
            head = copy.copy(node)
            head.body = [ast.Pass()]
            yield (position, 0), head, ""
            for inner, member in enumerate(node.body, 1):
                names = _bound(member)
                implied = isinstance(member, ast.AnnAssign) or names & {"forward", "__init__", "__call__"}
                if implied or any(f".{name}" in words for name in names):
                    yield (position, inner), member, "    "

    def _without_harness(self, node: ast.stmt) -> ast.stmt:
        node = copy.deepcopy(node)
        for field in ("decorator_list", "bases"):
            if hasattr(node, field):
                setattr(node, field, [x for x in getattr(node, field) if not _words(x) & self._harness])
        return node


class _OnCpu(ast.NodeTransformer):
    """Drops the moves to the NPU, and sends each dtype that a value is cast to through `_wide`."""

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        is_npu = isinstance(node.value, str) and re.fullmatch(r"npu(:\d+)?", node.value)
        return ast.Constant("cpu") if is_npu else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        for keyword in node.keywords:
            if keyword.arg == "dtype":
                keyword.value = _wide(keyword.value)
        method = node.func
        if not isinstance(method, ast.Attribute):
            return node
        if method.attr == "npu":
            return method.value
        if method.attr in _NARROW and not node.args:
            dtype = ast.Attribute(ast.Name("torch"), _NARROW[method.attr])
            return ast.Call(ast.Attribute(method.value, "to"), [_wide(dtype)], [])
        if method.attr in ("to", "type", "astype"):
            node.args = list(map(_wide, node.args))
        elif method.attr in ("float32", "float16"):
            node.func = _wide(method)
        return node


def _wide(dtype: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("_wide"), [dtype], [])


def _one_name_each(statements: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    for node in statements:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                single = copy.copy(node)
                single.names = [alias]
                yield single
        elif not (isinstance(node, ast.If) and "__name__" in _words(node.test)):
            yield node


def _is_harness(node: ast.AST) -> bool:
    if not isinstance(node, (ast.Import, ast.ImportFrom)):
        return False
    module = getattr(node, "module", None) or node.names[0].name
    return module.partition(".")[0] in _HARNESS


def _bound(node: ast.AST) -> set[str]:
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    return {name for child in ast.iter_child_nodes(node) for name in _bound(child)}


def _words(tree: ast.AST) -> set[str]:
    """Its names, and its attributes with their dot."""
    return {
        node.id if isinstance(node, ast.Name) else f".{node.attr}"
        for node in ast.walk(tree)
        if isinstance(node, (ast.Name, ast.Attribute))
    }
