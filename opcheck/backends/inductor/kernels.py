"""Builds the C++ kernels of many separately compiled calls in one run of the compiler.

Inductor has finished with a kernel's text before it gets here, so no call can change another's
fusion, vectorisation or common subexpressions. What is shared is the second or more that the compiler
spends on torch's headers. Flags, headers and the cache of libraries are inductor's own.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch

from opcheck.backends.cache import DiskCache, digest

#: A header, then one function. Anything else, such as a matrix template, is built alone.
_PLAIN = re.compile(r'\s*(#include [<"][^\n]+)\s+extern "C"\s+void\s+kernel\((.*)', re.DOTALL)
#: Beyond this the compiler's memory and a lost batch cost more than the headers do.
_LIBRARY_BYTES = 600_000
_LABEL = "// opcheck kernel "


class Kernel:
    """Stands where inductor expects a loaded kernel, and is built no later than its first call."""

    def __init__(self, builder: KernelBuilder, argtypes: Sequence[str], source: str) -> None:
        self.builder, self.argtypes, self.source = builder, list(argtypes), source
        self.key = digest(source, *argtypes)
        self.loaded: Callable[..., None] | None = None
        plain = _PLAIN.fullmatch(source)
        passable = all(kind.endswith("*") or kind.removeprefix("const ") == "int64_t" for kind in argtypes)
        self.parts = plain.groups() if plain and passable and "#include" not in plain[2] else None

    def __call__(self, *args: Any) -> None:
        if self.loaded is None:
            self.builder.build()
        if self.loaded is None:
            self.loaded = _load(self.argtypes, self.source)
        self.builder.calls += 1
        self.loaded(*args)


class KernelBuilder:
    def __init__(self) -> None:
        #: How many times a generated kernel has run.
        self.calls = 0
        #: False on a torch whose inductor loads its kernels in another way. Each is then built alone.
        self.intercepts = False
        self._waiting: list[Kernel] = []
        #: For a kernel, the name of a library that holds it; for that name, the library's source.
        self._index = DiskCache("inductor", digest(str(torch.__version__))[:16])

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        from torch._inductor.async_compile import AsyncCompile

        def defer(_: object, argtypes: Sequence[str], source: str) -> Kernel:
            self._waiting.append(Kernel(self, argtypes, source))
            return self._waiting[-1]

        self.intercepts = hasattr(AsyncCompile, "cpp_pybinding")
        with mock.patch.object(AsyncCompile, "cpp_pybinding", defer, create=True):
            yield

    def build(self) -> None:
        """Load every waiting kernel that can share a library. One that does not compile stays unloaded."""
        waiting, self._waiting = [kernel for kernel in self._waiting if kernel.parts], []
        known: dict[bytes, list[Kernel]] = {}
        for kernel in waiting:
            if library := self._index.get(kernel.key):
                known.setdefault(library, []).append(kernel)
        for library, kernels in known.items():
            if source := self._index.get(library.decode()):
                with contextlib.suppress(Exception):
                    _attach(kernels, source.decode())
        group: list[Kernel] = []
        size = 0
        for kernel in waiting:
            if kernel.loaded is None:
                group.append(kernel)
                size += len(kernel.source)
            if size > _LIBRARY_BYTES:
                self._build_together(group)
                group, size = [], 0
        self._build_together(group)

    def _build_together(self, kernels: list[Kernel]) -> None:
        distinct = {kernel.key: kernel for kernel in kernels}
        if not distinct:
            return
        source = _library(list(distinct.values()))
        try:
            _attach(kernels, source)
        except Exception as error:
            # Generated code that does not compile is a finding, raised when that kernel is built alone.
            blamed = _blamed(source, str(getattr(error, "output", error)))
            if blamed:
                self._build_together([kernel for kernel in kernels if kernel.key not in blamed])
            return
        name = digest(source)
        self._index.put(name, source.encode())
        for key in distinct:
            self._index.put(key, name.encode())


def _library(kernels: Sequence[Kernel]) -> str:
    parts = [kernel.parts for kernel in kernels if kernel.parts]
    lines = list(dict.fromkeys(header for header, _ in parts))
    for at, (kernel, (_, rest)) in enumerate(zip(kernels, parts, strict=True)):
        arguments = ", ".join(f"({kind})args[{n}]" for n, kind in enumerate(kernel.argtypes))
        lines += [
            _LABEL + kernel.key,
            f'extern "C" __attribute__((noinline)) void kernel_{at}({rest}',
            f"static void enter_{at}(const int64_t* args) {{ kernel_{at}({arguments}); }}",
        ]
    table = ", ".join(f"enter_{at}" for at in range(len(kernels)))
    lines += [
        f"static void (*const entries[])(const int64_t*) = {{{table}}};",
        'extern "C" void kernel(int64_t which, const int64_t* args) { entries[which](args); }',
    ]
    return "\n".join(lines)


def _attach(kernels: Sequence[Kernel], source: str) -> None:
    enter = _load(["int64_t", "const int64_t*"], source)
    places = {key: at for at, key in enumerate(re.findall(rf"^{_LABEL}(\w+)", source, re.MULTILINE))}
    for kernel in kernels:
        kernel.loaded = _entry(enter, places[kernel.key])


def _entry(enter: Callable[..., None], which: int) -> Callable[..., None]:
    def call(*args: Any) -> None:
        words = [arg.data_ptr() if isinstance(arg, torch.Tensor) else arg for arg in args]
        enter(which, torch.tensor(words, dtype=torch.int64))

    return call


def _blamed(source: str, output: str) -> set[str]:
    """The kernels whose lines the compiler's errors point at."""
    pointed = re.findall(r"\.cpp:(\d+):\d+: +(?:error|required from here|note: in instantiation)", output)
    wanted, blamed, key = set(map(int, pointed)), set(), None
    for number, line in enumerate(source.splitlines(), 1):
        key = line.removeprefix(_LABEL) if line.startswith(_LABEL) else key
        if key and number in wanted:
            blamed.add(key)
    return blamed


def _load(argtypes: list[str], source: str) -> Callable[..., None]:
    from torch._inductor.codecache import CppPythonBindingsCodeCache

    return CppPythonBindingsCodeCache.load_pybinding(argtypes, source)
