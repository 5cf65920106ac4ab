"""Executes a problem or a solution, with other values for the sizes that it assigns at its top level."""

from __future__ import annotations

import ast
import contextlib
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from opcheck.core.tracebacks import place_of
from opcheck.errors import FileError, describe

#: By name: a whole number, or a tuple or list of them.
Sizes = Mapping[str, Any]

#: KernelBench's own. Both models are built after it, and only so do their weights agree.
SEED = 42
_HOOK = "__opcheck_size__"


class SourceFile:
    def __init__(self, path: str) -> None:
        self.path, self._file = path, str(Path(path).resolve())
        try:
            self._tree = ast.parse(Path(path).read_bytes(), self._file)
        except OSError as error:
            raise FileError(path, None, f"cannot read this file: {error.strerror}") from error
        except (SyntaxError, ValueError) as error:
            cause = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
            raise FileError(path, getattr(error, "lineno", None), cause) from error
        #: For each name, whether its last assignment follows from no other name.
        self.assigned = {
            name: not any(isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) for node in nodes)
            for statement in self._tree.body
            for nodes in [list(ast.walk(statement))]
            for name in _targets(statement)
        }

    def execute(
        self, resize: Callable[[str, Any], Any], scope: Mapping[str, Any] | None = None
    ) -> ModuleType:
        """Each assignment passes through `resize`, so that what is computed from a size follows it."""
        body = []
        for statement in self._tree.body:
            hooks = (ast.parse(f"{name} = {_HOOK}({name!r}, {name})") for name in _targets(statement))
            body += [statement, *(ast.increment_lineno(h, statement.lineno - 1).body[0] for h in hooks)]
        name = f"kernelbench_{zlib.crc32(self._file.encode(errors='replace')):08x}"
        module = sys.modules[name] = ModuleType(name)
        vars(module).update({key: value for key, value in (scope or {}).items() if not key.startswith("__")})
        vars(module).update({"__file__": self._file, _HOOK: resize})
        if (folder := str(Path(self._file).parent)) not in sys.path:
            sys.path.append(folder)
        with self.blamed():
            exec(compile(ast.Module(body, []), self._file, "exec", dont_inherit=True), vars(module))
        return module

    @contextlib.contextmanager
    def blamed(self, doing: str = "") -> Iterator[None]:
        """What is raised meanwhile is this file's fault."""
        try:
            yield
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self._file]
            cause = (doing and f"{doing}: ") + describe(error) + place_of(error, unless=self._file)
            raise FileError(self.path, lines[-1] if lines else None, cause) from error

    def built(self, module: ModuleType, name: str, arguments: list[Any]) -> torch.nn.Module:
        torch.manual_seed(SEED)
        with self.blamed(f"building {name}"):
            model = getattr(module, name)(*arguments)
        if not isinstance(model, torch.nn.Module):
            raise FileError(self.path, None, f"{name} makes a {type(model).__name__}, not a torch.nn.Module")
        return model


class Problem:
    """A problem at some sizes. It makes tensors only when asked."""

    def __init__(self, file: SourceFile, sizes: Sizes) -> None:
        self.file, self._sizes = file, sizes
        #: What the file itself gives each name that holds a size.
        self.written: dict[str, Any] = {}
        self._module = file.execute(self._resize)
        for name in ("Model", "get_inputs", "get_init_inputs"):
            if not callable(getattr(self._module, name, None)):
                swapped = "; give the problem first, then the solution" * hasattr(self._module, "ModelNew")
                cause = f"no {name}: a problem defines Model, get_inputs and get_init_inputs{swapped}"
                raise FileError(file.path, None, cause)

    def model(self) -> torch.nn.Module:
        return self.file.built(self._module, "Model", self._arguments("get_init_inputs"))

    def inputs(self, seed: int = SEED) -> list[Any]:
        return self._arguments("get_inputs", seed)

    def solution(self, file: SourceFile) -> torch.nn.Module:
        """As in KernelBench, it sees the problem's names. Its own copies of the sizes change with them."""

        def resize(name: str, value: Any) -> Any:
            is_copy = name in self._sizes and is_size(value) and value == self.written[name]
            return self._sizes[name] if is_copy else value

        scope = {name: value for name, value in vars(self._module).items() if name != "ModelNew"}
        module = file.execute(resize, scope)
        if not callable(getattr(module, "ModelNew", None)):
            raise FileError(file.path, None, "no ModelNew: a solution defines that class")
        return file.built(module, "ModelNew", self._arguments("get_init_inputs"))

    def _resize(self, name: str, value: Any) -> Any:
        if not is_size(value):
            return value
        self.written[name] = value
        return self._sizes.get(name, value)

    def _arguments(self, function: str, seed: int = SEED) -> list[Any]:
        torch.manual_seed(seed)
        with self.file.blamed(f"in {function}"):
            found = getattr(self._module, function)()
        if not isinstance(found, (list, tuple)):
            cause = f"{function} returns a {type(found).__name__}; expected a list of arguments"
            raise FileError(self.file.path, None, cause)
        return list(found)


def is_size(value: Any) -> bool:
    items = value if type(value) in (tuple, list) else [value]
    return bool(items) and all(type(item) is int for item in items)


def _targets(statement: ast.stmt) -> list[str]:
    if not isinstance(statement, (ast.Assign, ast.AnnAssign)) or statement.value is None:
        return []
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    nodes = (node for target in targets for node in ast.walk(target))
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
