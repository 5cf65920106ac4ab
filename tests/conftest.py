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
# On a cold cache inductor would first try the C++ compiler on each vector instruction set, for 7 seconds.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")

# See warm/sitecustomize.py. The processes of pytest-xdist inherit this.
if sys.platform == "linux" and "OPCHECK_TESTS_WARM" not in os.environ:
    os.environ["OPCHECK_TESTS_WARM"] = tempfile.mkdtemp(prefix="opcheck-warm-")
    os.environ["OPCHECK_TESTS_PID"] = str(os.getpid())
    atexit.register(shutil.rmtree, os.environ["OPCHECK_TESTS_WARM"], ignore_errors=True)
    paths = os.environ.get("PYTHONPATH"), str(Path(__file__).with_name("warm"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

#: Tests that share something which is slow to make or load, by a part of their ids. Each set has one process.
SHARING = {
    "catalog": ("spec/test_catalog.py", "test_the_catalog_still_has_every_case_id"),
    "torch_npu": ("/npu/test_", "test_on_an_npu"),
    "onnx": ("onnxruntime", "test_an_error_in_the_forward_graph"),
    "inductor": ("test_inductor_",),
    "opinfo": ("test_opinfo_suite.py",),
    "imported": ("test_import_references.py",),
    "browser": ("browser",),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        groups = [name for name, parts in SHARING.items() if any(part in item.nodeid for part in parts)]
        if groups:
            item.add_marker(pytest.mark.xdist_group(groups[0]))


@pytest.fixture(scope="module", autouse=True)
def _spare_the_collector():
    """What is loaded by now stays, and every full collection would walk through all of torch again."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def cold(monkeypatch):
    """Fork servers start as they do for a user."""
    monkeypatch.delenv("OPCHECK_TESTS_WARM", raising=False)
