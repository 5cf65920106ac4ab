"""The same work on a real Ray cluster on this machine."""

import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec

import pytest
from runner import runner_ray_cluster
from runner.runner_harness import is_running, spawn, wait_for, write_kernels, write_spec

from opcheck.runner.sites.ray import resources_for

ENVIRONMENT = {**os.environ, **runner_ray_cluster.ENVIRONMENT}
# The kernel below finds Ray's worker as the parent of its fork server, so that must be a real child.
ENVIRONMENT.pop("OPCHECK_TESTS_WARM", None)


@pytest.fixture
def address():
    if find_spec("ray") is None:
        pytest.skip("needs opcheck[ray]")
    # Not under tmp_path: the paths of Ray's sockets have to be short.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        command = [sys.executable, runner_ray_cluster.__file__, folder]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT
        ) as cluster:
            found = cluster.stdout.readline().strip()
            assert found.startswith("127.0.0.1:")
            yield found


def test_ray_gives_the_same_report_though_a_worker_is_killed_midway(run, command, address, tmp_path):
    kernels = write_kernels(
        tmp_path,
        """
        if n == 7: return x
        if n == 20: os.abort()
        if n == 70 and (HERE / "armed").exists():
            (HERE / "armed").rename(HERE / "victims")
            (HERE / "victims").write_text(f"{os.getpid()} {os.getppid()}")
            actor = subprocess.check_output(["ps", "-o", "ppid=", "-p", str(os.getppid())])
            os.kill(int(actor), signal.SIGKILL)
            time.sleep(1000)
        """,
    )
    job = write_spec(tmp_path, range(1, 121)), "--backend", kernels
    local = run(*job)
    (tmp_path / "armed").touch()
    child = spawn("run", *job, "--ray", address, "--json", tmp_path / "ray.json", env=ENVIRONMENT)
    _, err = child.communicate(timeout=300)
    assert child.returncode == 1 and "2 at a time" in err, err
    wait_for(lambda: not any(is_running(int(pid)) for pid in (tmp_path / "victims").read_text().split()))
    assert json.loads((tmp_path / "ray.json").read_text())["results"] == local.results
    assert command("diff", local.path, tmp_path / "ray.json").code == 0

    child = spawn("run", job[0], "--backend", "cuda", "--ray", address, env=ENVIRONMENT, cwd=tmp_path)
    _, err = child.communicate(timeout=300)
    assert child.returncode == 3 and "GPU resources" in err


def test_a_lane_asks_for_the_device_of_each_backend():
    assert resources_for(["cpu", "onnxruntime"]) == {"CPU": 1}
    assert resources_for(["npu", "cpu"]) == resources_for(["onnxruntime:CANN"]) == {"CPU": 1, "NPU": 1}
    assert (
        resources_for(["cuda"])
        == resources_for(["onnxruntime:CUDAExecutionProvider"])
        == {"CPU": 1, "GPU": 1}
    )
