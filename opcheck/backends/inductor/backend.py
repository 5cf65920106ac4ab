"""The `inductor` backend. Each signature goes through torch.compile alone, as a user's call would."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import re
import shutil
import subprocess
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import torch

from opcheck.backends.base import Backend, Call, Outcome, Refusal
from opcheck.backends.devices.host import Device, processor
from opcheck.backends.eager import run_watched
from opcheck.backends.inductor.kernels import KernelBuilder
from opcheck.backends.inductor.shortcuts import shortcuts
from opcheck.backends.tracing import quietly, signature, traceable
from opcheck.cases.operators.resolve import is_own_reference, is_registered
from opcheck.core.call import (
    Staged,
    as_function,
    call_module,
    construct,
    flatten,
    invoke,
    makes_module,
    placeholders,
)
from opcheck.core.case import Case
from opcheck.errors import BackendUnavailable, UsageError, describe
from opcheck.report.model import BackendInfo

#: What, without `fullgraph`, would have ended in eager code.
_LEAVES_THE_GRAPH = {
    "Unsupported",
    "UserError",
    "FailOnRecompileLimitHit",
    "FailOnCacheLimitHit",
    "GuardOnDataDependentSymNode",
}
_KEPT_COMPILED = 400
#: Of one function for any size, and of the parts of a broken graph.
_MOST_RECOMPILES = 256


class _NotNow(Exception):
    """Raised where compiled code would start, when it was called only to be compiled."""


class _Host(Device):
    def refusal(self, error: Exception) -> Refusal:
        inner = getattr(error, "inner_exception", error)
        kinds = {kind.__name__ for raised in (error, inner) for kind in type(raised).__mro__}
        text = str(getattr(inner, "output", inner))
        # The rest is advice, and paths that differ from run to run.
        compiler = re.search(r"\berror: .*", text) if "CppCompileError" in kinds else None
        brief = compiler[0] if compiler else re.split(r"\n\s*(?:\n|Hint:|Developer debug)", text.strip())[0]
        reason = re.sub(r"0x[0-9a-f]{6,}", "0x_", f"{type(inner).__name__}: {' '.join(brief.split())}")[:600]
        if "donated buffers" in reason:
            return Refusal("unsupported", "a compiled backward pass frees what it saved, and runs only once")
        if kinds & _LEAVES_THE_GRAPH:
            return Refusal("fallback", f"torch.compile would run this in eager code: {reason}")
        return Refusal(super().refusal(inner).status, reason)


class InductorBackend(Backend):
    OPTIONS: ClassVar[dict[str, Any]] = {}
    has_dynamic_shapes = True

    def __init__(self, name: str, options: Mapping[str, str]) -> None:
        if ":" in name:
            raise UsageError(f"inductor compiles for the CPU and takes no device, as in {name!r}")
        versions = {"torch": str(torch.__version__), "c++": _compiler()}
        self.info = BackendInfo(name, device=processor(), versions=versions, compiles=True)
        self._host, self._kernels = _Host(), KernelBuilder()
        #: By signature: the compiled function, or why there is none.
        self._compiled: dict[str, Callable[..., Any] | Refusal] = {}
        #: The functions that are compiled for any size, by their signature without sizes.
        self._dynamic: dict[str, Callable[..., Any]] = {}
        #: The users' functions that torch.compile cannot make one graph of, and that it compiles in parts.
        self._broken: set[str] = set()
        self._preparing = False
        self._entered = 0

    def prepare(self, cases: Sequence[Case], seed: int) -> None:
        if len(self._compiled) > _KEPT_COMPILED:
            self._forget()
        self._preparing = True
        try:
            with quietly():
                for case in cases:
                    # Whatever is wrong with a case is met again, and reported, when it is run.
                    with contextlib.suppress(Exception):
                        is_new = signature(case, layouts=True, grad=case.grad) not in self._compiled
                        # Between the parts of a broken graph, eager code would run on the placeholders.
                        if is_new and not case.large and case.function not in self._broken:
                            self._run(_placeholder_call(case))
                self._kernels.build()
        finally:
            self._preparing = False

    def run(self, call: Call) -> Outcome:
        try:
            return self._run(call)
        except Refusal as refusal:
            case = call.case
            is_users = refusal.status == "fallback" and isinstance(traceable(case), Staged)
            if is_users and case.function not in self._broken:
                self._broken.add(case.function)
                self._compiled.clear()
                self._dynamic.clear()
                return self.run(call)
            if call.cotangents is None or refusal.status != "error":
                raise
            # Both passes are compiled at once. If the forward one works alone, the fault is the backward's.
            outcome = self._run(dataclasses.replace(call, cotangents=None))
            outcome.grads = refusal.with_traceback(None)
            return outcome

    def _run(self, call: Call) -> Outcome:
        function = traceable(call.case)
        key = signature(call.case, layouts=True, grad=call.cotangents is not None)
        if key not in self._compiled:
            made = self._compile(call.case, function)
            if call.case.dynamic:
                sizeless = signature(call.case, layouts=True, grad=call.cotangents is not None, sizes=False)
                made = self._dynamic.setdefault(sizeless, made)
            self._compiled[key] = made
        compiled = self._compiled[key]
        if isinstance(compiled, Refusal):
            raise Refusal(compiled.status, compiled.reason)
        entered, calls = self._entered, self._kernels.calls
        try:
            with self._compiling(), _caching(call.case):
                outcome = run_watched(call, compiled, self._host)
        except Refusal as refusal:
            # `prepare` only guesses the `out=` tensors, so its failure settles nothing.
            if self._entered == entered and not (self._preparing and call.out):
                self._compiled[key] = Refusal(refusal.status, refusal.reason)
            raise
        if self._entered == entered:
            raise Refusal("fallback", "torch.compile made no graph, so the call ran in eager code")
        if self._kernels.intercepts and self._kernels.calls == calls:
            outcome.notes.append("inductor generated no code: it used torch's own kernel, or needed none")
        if call.case.function in self._broken:
            outcome.notes.append("the graph breaks, so a part of the function ran in eager code")
        # The compiler does not look into a custom operator: it calls the kernel that the reference calls.
        outcome.is_own_reference = is_registered(function) and is_own_reference(call.case, function)
        return outcome

    def _compile(self, case: Case, function: Callable[..., Any]) -> Callable[..., Any]:
        inner = function.inner if isinstance(function, Staged) else function

        def plain(*args: Any, **kwargs: Any) -> Any:
            return inner(*args, **kwargs)

        def forward(state: dict[str, Any], args: Any, kwargs: dict[str, Any]) -> Any:
            return call_module(instance, state, args, kwargs)

        def compiled(source: Any) -> Any:
            # Dynamo counts recompilations by code object, and gives up on one after eight.
            own = types.FunctionType(source.__code__.replace(), dict(globals()), closure=source.__closure__)
            is_whole = case.function not in self._broken
            return torch.compile(own, backend=self._inductor, fullgraph=is_whole, dynamic=case.dynamic)

        if isinstance(function, Staged):
            return dataclasses.replace(function, inner=compiled(plain))
        if not makes_module(case, function):
            return compiled(plain)
        # Dynamo cannot trace a constructor, so the module is made once, outside.
        instance = construct(case, function)
        return as_function(case, compiled(forward))

    def _inductor(self, graph: torch.fx.GraphModule, inputs: list[Any]) -> Callable[..., Any]:
        """Inductor itself, but for knowing when its code runs."""
        from torch._inductor.compile_fx import compile_fx

        code: Any = compile_fx(graph, inputs)

        def enter(*args: Any) -> Any:
            self._entered += 1
            if self._preparing:
                raise _NotNow
            return code(*args)

        return enter

    @contextlib.contextmanager
    def _compiling(self) -> Iterator[None]:
        from torch._functorch import config

        # Otherwise the backward pass is compiled when it first runs, too late to share a library.
        early = "force_non_lazy_backward_lowering"
        with (
            self._kernels.collecting(),
            torch._dynamo.config.patch(cache_size_limit=_MOST_RECOMPILES),
            config.patch({early: True} if hasattr(config, early) else {}),
            shortcuts(),
        ):
            yield

    def _forget(self) -> None:
        from torch._inductor.codecache import PyCodeCache

        self._compiled.clear()
        self._dynamic.clear()
        torch.compiler.reset()
        PyCodeCache.cache_clear()
        for name in [
            name for name in sys.modules if name.startswith("torch._inductor.runtime.compile_tasks.")
        ]:
            del sys.modules[name]


def _caching(case: Case) -> contextlib.AbstractContextManager[Any]:
    """AOTAutograd's cache takes no note of how inputs overlap, and would answer with another call's graph."""
    from torch._functorch import config

    is_unsafe = (case.is_program or case.shares_memory) and hasattr(config, "enable_autograd_cache")
    return config.patch({"enable_autograd_cache": False} if is_unsafe else {})


def _placeholder_call(case: Case) -> Call:
    """A call like the real one in all that dynamo guards on."""
    tensors, out = placeholders(case), []
    if case.form == "out":
        out = flatten(invoke(case, traceable(case), placeholders(case, "meta")))
    return Call(case, tensors, [] if case.grad else None, out)


@functools.cache
def _compiler() -> str:
    usual = {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")
    name = os.environ.get("CXX", usual)
    fix = f"install {usual}, or set CXX to a C++ compiler"
    if shutil.which(name) is None:
        raise BackendUnavailable(f"inductor needs a C++ compiler, and {name} is not on the PATH", fix)
    try:
        said = subprocess.run([name, "--version"], capture_output=True, text=True, timeout=60, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BackendUnavailable(f"{name} does not start ({describe(error, 200)})", fix) from error
    return (said.stdout or said.stderr).partition("\n")[0]
