"""Runs one torch_npu test file under the recorder. It changes torch and numpy, so it needs a new process."""

from __future__ import annotations

import inspect
import os
import random
import sys
import traceback
import unittest
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from opcheck.capture import journal
from opcheck.capture.npu_tests import pretend_package
from opcheck.capture.npu_tests.expectations import MODULE, NoStandIn
from opcheck.capture.npu_tests.own_modules import follow_modules
from opcheck.capture.npu_tests.pretend_device import PretendDevice, pretend_named_tensors
from opcheck.capture.recording.program import follow_backward_functions
from opcheck.errors import UsageError, describe


def run_test_file(path: str, folder: str, modules: Sequence[str]) -> None:
    """`path` is absolute. The journal goes to `folder`, and so does whatever the tests write."""
    sys.argv, sys.dont_write_bytecode = [path], True
    warnings.simplefilter("ignore")
    device = PretendDevice(path, folder)
    recorder = device.recorder
    pretend_package.install(device)
    pretend_named_tensors()
    recorder.origins.watch_numpy()
    follow_backward_functions(device)
    vars(unittest).update(dict.fromkeys(("skip", "skipIf", "skipUnless"), pretend_package.never_skip))
    try:
        # Before the test's folder is on the path, so that `opcheck run` will find them the same way.
        follow_modules(modules, device)
    except UsageError as error:
        journal.append(folder, "refusal", str(error))
        return
    os.chdir(folder)
    sys.path.insert(0, os.path.dirname(path))

    def attempt(action: Callable[[], Any]) -> Any:
        # The same file then gives the same specs every time.
        random.seed(0)
        np.random.seed(0)
        torch.default_generator.manual_seed(0)
        try:
            with device:
                return action() or True
        except (Exception, SystemExit) as error:
            recorder.lost("", _reason(error, path, bool(recorder.count)))
            return None

    namespace = attempt(partial(_load, path))
    tests = list(_tests(namespace or {}))
    recorder.goldens.watch(namespace or {})
    if namespace and not tests:
        recorder.lost("", "it holds no test")
    for name, test in tests:
        recorder.begin(name)
        if attempt(test) and not recorder.count and not recorder.has_lost():
            recorder.lost("", "it computes nothing on the NPU")
        recorder.goldens.end_test()


def _load(path: str) -> dict[str, Any]:
    """The file's own globals, which `runpy` gives only a copy of."""
    module = sys.modules[MODULE] = ModuleType(MODULE)
    module.__file__ = path
    exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return vars(module)


def _tests(namespace: dict[str, Any]) -> Iterator[tuple[str, Callable[[], None]]]:
    for name, found in namespace.items():
        if getattr(found, "__module__", None) != MODULE:
            continue
        if isinstance(found, type) and (issubclass(found, unittest.TestCase) or name.startswith("Test")):
            methods = dict.fromkeys(method for owner in reversed(found.__mro__) for method in vars(owner))
            tests = [m for m in methods if m.startswith("test") and callable(getattr(found, m))]
            calls = [
                (method, given) for method in tests for given in _parameters(found, getattr(found, method))
            ]
            for position, (method, given) in enumerate(calls):
                yield method, partial(_run_method, found, method, position == 0, given)
        elif inspect.isfunction(found) and name.startswith("test"):
            for given in _parameters(found):
                yield name, partial(_call, found, given)


def _parameters(*marked: Any) -> list[dict[str, Any]]:
    """Each set of arguments that `pytest.mark.parametrize` asks for."""
    sets: list[dict[str, Any]] = [{}]
    for mark in (mark for owner in marked for mark in getattr(owner, "pytestmark", ())):
        if mark.name == "parametrize":
            names, rows = (
                *mark.args,
                *(mark.kwargs[k] for k in ("argnames", "argvalues") if k in mark.kwargs),
            )[:2]
            words = names.replace(",", " ").split() if isinstance(names, str) else names
            is_bare = isinstance(names, str) and len(words) == 1
            rows = [row.values if hasattr(row, "marks") else [row] if is_bare else row for row in rows]
            sets = [given | dict(zip(words, row, strict=False)) for given in sets for row in rows]
    return sets


def _run_method(owner: Any, method: str, first: bool, given: dict[str, Any]) -> None:
    if not issubclass(owner, unittest.TestCase):
        _call(getattr(owner(), method), given)
        return
    if first:
        owner.setUpClass()
    instance = owner(method)
    instance.setUp()
    try:
        _call(getattr(instance, method), given)
    finally:
        instance.tearDown()


def _call(test: Callable[..., Any], given: dict[str, Any]) -> None:
    """Older tests expect their harness to pass the device."""
    device = inspect.signature(test).parameters.get("device")
    test(**({"device": "npu"} if device is not None and device.default is device.empty else {}) | given)


def _reason(error: BaseException, path: str, partly: bool) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    cause = str(error) if isinstance(error, NoStandIn) else describe(error, 200)
    return f"it stopped{f' at line {line}' if line else ''}{', after some calls' if partly else ''}: {cause}"
