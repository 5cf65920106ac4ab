"""Runs a test in a process of its own, where the torch_npu double can be imported."""

import functools
import json
import multiprocessing
import os
import runpy
import sys
import traceback
from pathlib import Path

import pytest
import torch

FOLDER = Path(__file__).with_name("npu_double")
needs_double = pytest.mark.skipif(
    not hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot host a device written in Python",
)

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["pytest", "torch", "torch.fx.experimental.symbolic_shapes"])


def environment(**chip):
    """For a command that is to find the double. `chip` sets the fields of `torch_npu.state.Chip`."""
    path = os.pathsep.join(filter(None, (str(FOLDER), os.environ.get("PYTHONPATH"))))
    return {**os.environ, "PYTHONPATH": path, "NPU_DOUBLE": json.dumps(chip)}


def on_double(**chip):
    def decorate(test):
        @needs_double
        @functools.wraps(test)
        def in_child(**arguments):
            receiver, sender = _context.Pipe(duplex=False)
            where = (test.__code__.co_filename, test.__name__)
            child = _context.Process(target=_main, args=(sender, chip, *where, arguments))
            child.start()
            sender.close()
            failure = receiver.recv()
            child.join()
            if failure:
                pytest.fail(failure, pytrace=False)

        return in_child

    return decorate


def _main(sender, chip, file, name, arguments):
    sys.path.insert(0, str(FOLDER))
    os.environ["NPU_DOUBLE"] = json.dumps(chip)
    try:
        runpy.run_path(file)[name].__wrapped__(**arguments)
        sender.send(None)
    except BaseException:
        sender.send(traceback.format_exc())
