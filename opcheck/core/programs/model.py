"""A Program: straight-line Python over tensors, and what can be said of it without torch."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

#: The name of the function, and the first part of the name that reports give a program.
PROGRAM = "program"
HEAD = f"def {PROGRAM}("
#: What describes a tensor without reading its elements.
METADATA = frozenset(("shape", "dtype", "device", "ndim", "size", "numel", "dim"))
SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.USub: "neg",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.Invert: "bitwise_not",
    ast.LShift: "bitwise_left_shift",
    ast.RShift: "bitwise_right_shift",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
VIEWS = ("T", "mT", "real", "imag")
GETITEM, SETITEM = "torch.Tensor.__getitem__", "torch.Tensor.__setitem__"


def is_source(function: str) -> bool:
    """Whether a case's `function` is a program written out, and no name."""
    return function.startswith(HEAD)


@dataclass(frozen=True)
class Statement:
    text: str

    def parsed(self) -> ast.stmt:
        """A new tree, which the caller may change."""
        return ast.parse(self.text).body[0]

    @cached_property
    def binds(self) -> tuple[str, ...]:
        tree = self.parsed()
        return () if isinstance(tree, ast.AugAssign) else _names(tree, ast.Store)

    @cached_property
    def operands(self) -> tuple[str, ...]:
        """The variables whose elements it reads or writes, from left to right."""
        tree = self.parsed()
        return tuple(operands_of(tree.value if self.binds and isinstance(tree, ast.Assign) else tree))

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """Those, and the ones that it takes a size or a dtype from."""
        return tuple(dict.fromkeys((*self.operands, *_names(self.parsed(), ast.Load))))

    @cached_property
    def operators(self) -> tuple[str, ...]:
        """Dotted names, innermost first. What only makes a constant or works out a size does not count."""
        return tuple(filter(None, map(operator_of, _inside_out(self.parsed()))))

    @cached_property
    def written(self) -> tuple[str, ...]:
        """The variables whose memory it writes to."""
        targets: list[ast.expr] = []
        for node in ast.walk(self.parsed()):
            if isinstance(node, ast.AugAssign):
                targets.append(node.target)
            elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
                targets.append(node.value)
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                keywords = {keyword.arg: keyword.value for keyword in node.keywords}
                if node.func.attr.endswith("_") or getattr(keywords.get("inplace"), "value", False):
                    targets += node.args[:1] if dotted(node.func) else [node.func.value]
                targets += [keywords["out"]] if "out" in keywords else []
        return tuple(dict.fromkeys(name for target in targets for name in operands_of(target)[:1]))


@dataclass(frozen=True)
class Program:
    parameters: tuple[str, ...]
    statements: tuple[Statement, ...]
    #: The expressions that it returns.
    results: tuple[str, ...]

    @cached_property
    def source(self) -> str:
        return "\n    ".join([f"{HEAD}{', '.join(self.parameters)}):", *self.body])

    @property
    def body(self) -> list[str]:
        return [*(statement.text for statement in self.statements), f"return {', '.join(self.results)}"]

    @cached_property
    def operators(self) -> tuple[str, ...]:
        statements = (*self.statements, *map(Statement, self.results))
        return tuple(name for statement in statements for name in statement.operators)

    @cached_property
    def writable(self) -> tuple[int, ...]:
        """The positions of the parameters that it may write to. All but arithmetic may give a view."""
        written = set[str]()
        for statement in reversed((*self.statements, *map(Statement, self.results))):
            value = getattr(statement.parsed(), "value", None)
            if written.intersection(statement.binds) and not isinstance(value, (ast.BinOp, ast.Compare)):
                is_of_first = isinstance(value, ast.Call) and len(statement.binds) == 1
                written.update(statement.operands[: 1 if is_of_first else None])
            written.update(statement.written)
        return tuple(at for at, name in enumerate(self.parameters) if name in written)

    @cached_property
    def factories(self) -> tuple[str, ...]:
        """What makes its constants, but for those that are written out."""
        nodes = (
            node for line in self.body for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Call)
        )
        names = (dotted(node.func) for node in nodes if not operands_of(node))
        return tuple(name for name in names if name and name != "torch.tensor")

    @property
    def is_single(self) -> bool:
        return len(self.operators) == 1 and not self.factories

    @property
    def name(self) -> str:
        """Its operators in a word. Shrunk programs with one name most likely show one bug."""
        words = {name.rpartition(".")[2] for name in (*self.operators, *self.factories)}
        return "+".join(sorted(word[2:-2] if word.startswith("__") else word for word in words)) or "constant"

    def op(self, name: str | None = None) -> str:
        """What reports call it. With a single operator and no `name` of its own, it is that operator."""
        if name is None and self.is_single:
            return self.operators[0]
        return f"{PROGRAM}.{name or self.name}"


def dotted(node: ast.AST) -> str | None:
    """`torch.linalg.norm` for that expression; None for one that does not start with `torch`."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return "torch" if isinstance(node, ast.Name) and node.id == "torch" else None


def called(node: ast.Call) -> str:
    assert isinstance(node.func, ast.Attribute)
    return dotted(node.func) or f"torch.Tensor.{node.func.attr}"


def operands_of(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if node.id == "torch" else [node.id]
    if isinstance(node, ast.Attribute) and node.attr in METADATA:
        return []
    return list(dict.fromkeys(name for child in ast.iter_child_nodes(node) for name in operands_of(child)))


def is_constant(node: ast.AST) -> bool:
    """Whether it is a call that makes a tensor of no variable's elements, such as `torch.arange(5)`."""
    return isinstance(node, ast.Call) and dotted(node.func) is not None and not operands_of(node)


def operator_of(node: ast.AST) -> str | None:
    """The operator that this very node applies to a variable's elements, if it does."""
    name = None
    if isinstance(node, ast.Call):
        name = called(node)
    elif isinstance(node, (ast.BinOp, ast.UnaryOp)):
        name = f"torch.{SYMBOLS[type(node.op)]}"
    elif isinstance(node, ast.Compare):
        name = f"torch.{SYMBOLS[type(node.ops[0])]}"
    elif isinstance(node, ast.AugAssign):
        name = f"torch.Tensor.{SYMBOLS[type(node.op)]}_"
    elif isinstance(node, ast.Subscript):
        name = SETITEM if isinstance(node.ctx, ast.Store) else GETITEM
    elif isinstance(node, ast.Attribute) and node.attr in VIEWS and not dotted(node):
        name = f"torch.Tensor.{node.attr}"
    return name if name and operands_of(node) else None


def _names(tree: ast.AST, context: type[ast.expr_context]) -> tuple[str, ...]:
    found = (n.id for n in _inside_out(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, context))
    return tuple(name for name in dict.fromkeys(found) if name != "torch")


def _inside_out(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield from _inside_out(child)
    yield node
