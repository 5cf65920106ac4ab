"""Runs one torch_npu test file under the recorder. It changes torch and numpy, so it needs a new process."""

from __future__ import annotations

import inspect
import os
import random
import runpy
import sys
import traceback
import unittest
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from opcheck.capture.npu_tests import pretend_package
from opcheck.capture.npu_tests.expectations import NoStandIn
from opcheck.capture.npu_tests.pretend_device import PretendDevice, pretend_named_tensors
from opcheck.capture.recording.program import follow_backward_functions
from opcheck.errors import describe

_MODULE = "opcheck_imported_test"


def run_test_file(path: str, folder: str) -> None:
    """`path` is absolute. The journal goes to `folder`, and so does whatever the tests write."""
    os.chdir(folder)
    sys.path.insert(0, os.path.dirname(path))
    sys.argv, sys.dont_write_bytecode = [path], True
    warnings.simplefilter("ignore")
    device = PretendDevice(folder)
    recorder = device.recorder
    pretend_package.install(device)
    pretend_named_tensors()
    recorder.origins.watch_numpy()
    follow_backward_functions(device)
    vars(unittest).update(dict.fromkeys(("skip", "skipIf", "skipUnless"), pretend_package.never_skip))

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

    namespace = attempt(partial(runpy.run_path, path, run_name=_MODULE))
    tests = list(_tests(namespace or {}))
    if namespace and not tests:
        recorder.lost("", "it holds no test")
    for name, test in tests:
        recorder.begin(name)
        if attempt(test) and not recorder.count and not recorder.has_lost():
            recorder.lost("", "it computes nothing on the NPU")


def _tests(namespace: dict[str, Any]) -> Iterator[tuple[str, Callable[[], None]]]:
    for name, found in namespace.items():
        if getattr(found, "__module__", None) != _MODULE:
            continue
        if isinstance(found, type) and (issubclass(found, unittest.TestCase) or name.startswith("Test")):
            methods = dict.fromkeys(method for owner in reversed(found.__mro__) for method in vars(owner))
            tests = [m for m in methods if m.startswith("test") and callable(getattr(found, m))]
            for position, method in enumerate(tests):
                yield method, partial(_run_method, found, method, position == 0)
        elif inspect.isfunction(found) and name.startswith("test"):
            yield name, partial(_call, found)


def _run_method(owner: Any, method: str, first: bool) -> None:
    if not issubclass(owner, unittest.TestCase):
        _call(getattr(owner(), method))
        return
    if first:
        owner.setUpClass()
    instance = owner(method)
    instance.setUp()
    try:
        _call(getattr(instance, method))
    finally:
        instance.tearDown()


def _call(test: Callable[..., Any]) -> None:
    """Older tests expect their harness to pass the device."""
    device = inspect.signature(test).parameters.get("device")
    test(**({"device": "npu"} if device is not None and device.default is device.empty else {}))


def _reason(error: BaseException, path: str, partly: bool) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    cause = str(error) if isinstance(error, NoStandIn) else describe(error, 200)
    return f"it stopped{f' at line {line}' if line else ''}{', after some calls' if partly else ''}: {cause}"
