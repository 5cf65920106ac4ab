"""Runs a test in a process of its own, where the real torch_npu is loaded on the stand-ins for CANN."""

import ctypes
import functools
import multiprocessing
import multiprocessing.forkserver
import os
import runpy
import traceback
from unittest import mock

import pytest
from cann import build

needs_wheel = pytest.mark.skipif(build.lacking() is not None, reason=build.lacking() or "")

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["torch_npu", "torch._dynamo", "device_cases", "opcheck.backends.kernels"])


def environment(**settings):
    """For a command that is to find torch_npu. cann/stand_in.h lists the `settings`, with a prefix."""
    return {
        **os.environ,
        **build.environment(),
        **{f"STAND_IN_{name}": str(value) for name, value in settings.items()},
    }


def configure(**settings):
    """Inside a test. The chip has to be chosen before the backend is opened; a kernel's fault at any time."""
    os.environ.update({f"STAND_IN_{name}": str(value) for name, value in settings.items()})


def launched():
    """The names of the kernels that were launched since the last call."""
    take = ctypes.CDLL("libascendcl.so").stand_in_launched
    take.restype = ctypes.c_char_p
    return take().decode().split()


def on_npu(**settings):
    def decorate(test):
        @needs_wheel
        @functools.wraps(test)
        def in_child(**arguments):
            _start_server()
            receiver, sender = _context.Pipe(duplex=False)
            where = (test.__code__.co_filename, test.__name__)
            child = _context.Process(target=_main, args=(sender, settings, *where, arguments))
            child.start()
            sender.close()
            try:
                failure = receiver.recv()
            except EOFError:
                failure = "the test's process died"
            child.join()
            if failure:
                pytest.fail(failure, pytrace=False)

        return in_child

    return decorate


@functools.cache
def _start_server():
    # The loader reads its path when a process starts.
    env = environment() | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    env["PYTHONPATH"] += os.pathsep + os.path.dirname(__file__)
    with mock.patch.dict(os.environ, env):
        multiprocessing.forkserver.ensure_running()


def _main(sender, settings, file, name, arguments):
    configure(**settings)
    try:
        runpy.run_path(file)[name].__wrapped__(**arguments)
        sender.send(None)
    except BaseException:
        sender.send(traceback.format_exc())
