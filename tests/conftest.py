import atexit
import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

# Two test processes and their workers share the machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# See warm/sitecustomize.py. The processes of pytest-xdist inherit this.
if sys.platform == "linux" and "OPCHECK_TESTS_WARM" not in os.environ:
    os.environ["OPCHECK_TESTS_WARM"] = tempfile.mkdtemp(prefix="opcheck-warm-")
    os.environ["OPCHECK_TESTS_PID"] = str(os.getpid())
    atexit.register(shutil.rmtree, os.environ["OPCHECK_TESTS_WARM"], ignore_errors=True)
    paths = os.environ.get("PYTHONPATH"), str(Path(__file__).with_name("warm"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


@pytest.fixture(scope="module", autouse=True)
def _spare_the_collector():
    """What is loaded by now stays, and every full collection would walk through all of torch again."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def cold(monkeypatch):
    """Fork servers start as they do for a user."""
    monkeypatch.delenv("OPCHECK_TESTS_WARM", raising=False)
