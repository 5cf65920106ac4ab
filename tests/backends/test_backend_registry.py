import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from device_cases import call_of, tensor

from opcheck.backends.devices.accelerator import Accelerator
from opcheck.backends.registry import describe_environment, open_backend, probe, unknown_options
from opcheck.errors import UsageError

MANUAL = (Path(__file__).parents[2] / "docs" / "backends.md").read_text()


def example(file):
    return re.search(rf"```\w+\n(# {re.escape(file)}\n.*?)```", MANUAL, re.DOTALL)[1]


def opcheck(*arguments, path):
    command = [sys.executable, "-m", "opcheck", *arguments]
    paths = str(path), os.environ.get("PYTHONPATH")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}
    return subprocess.run(command, capture_output=True, text=True, cwd=path, env=environment)


@pytest.mark.parametrize(
    ("name", "hint"), [("onxruntime", "'onnxruntime'"), ("zzz", "cpu, npu"), ("cpu:x", "cpu:0")]
)
def test_a_wrong_name(name, hint):
    with pytest.raises(UsageError, match=hint):
        probe(name, {})


def test_options_belong_to_their_backends():
    given = {"hf32": "true", "tf32": "true", "tf23": "true"}
    assert unknown_options(["cpu", "npu:1"], given) == ["tf32", "tf23"]
    assert unknown_options(["cuda", "npu"], given) == ["tf23"]
    with pytest.raises(UsageError, match="true or false"):
        probe("npu", {"hf32": "perhaps"})


def test_the_environment(monkeypatch):
    monkeypatch.setenv("TORCH_NPU_USE_COMPATIBLE_IMPL", "1")
    environment = describe_environment([probe("cpu", {})])
    assert environment.versions["torch"] == torch.__version__ and environment.backends[0].device
    assert environment.variables["TORCH_NPU_USE_COMPATIBLE_IMPL"] == "1"


def test_tf32_is_off_unless_asked_for(monkeypatch):
    cuda = SimpleNamespace(
        is_available=lambda: True, device_count=lambda: 1, get_device_name=lambda _: "a GPU"
    )
    backends = SimpleNamespace(
        cuda=SimpleNamespace(matmul=SimpleNamespace()), cudnn=SimpleNamespace(version=int)
    )
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch, "backends", backends)
    monkeypatch.setattr(Accelerator, "_computes", lambda self: True)
    for options, expected in (({}, False), ({"tf32": "on"}, True)):
        info = probe("cuda", options)
        assert (
            info.options["tf32"] is backends.cuda.matmul.allow_tf32 is backends.cudnn.allow_tf32 is expected
        )
    assert info.device == "a GPU"


def test_the_manuals_file_of_kernels(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_kernels.py").write_text(example("my_kernels.py"))
    call = call_of("torch.nn.functional.silu", tensor(9))
    outcome = open_backend(str(tmp_path / "my_kernels.py"), {}).run(call)
    torch.testing.assert_close(outcome.outputs[0], torch.nn.functional.silu(call.tensors[0]))


def test_the_manuals_plug_in_installs_and_runs(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    for file in ("pyproject.toml", "opcheck_numpy.py"):
        (source / file).write_text(example(file))
    install = ["install", "-q", "--no-index", "--no-build-isolation", "--no-deps", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    spec = "op: torch.tanh\ngrad: true\ncases:\n  - args: [{shape: [99], uniform: [-3, 3]}]\n"
    (site / "tanh.yaml").write_text(spec)
    arguments = ("run", "tanh.yaml", "--backend", "numpy", "--backend-option", "compute=float16")
    done = opcheck(*arguments, "--json", "report.json", path=site)
    report = json.loads((site / "report.json").read_text())
    assert done.returncode == 1, done.stderr
    assert report["environment"]["backends"][0]["options"] == {"compute": "float16"}
    statuses = {check["name"][:4]: check["status"] for check in report["results"][0]["checks"]}
    assert (statuses["outp"], statuses["grad"]) == ("mismatch", "unsupported")


def test_the_backends_command_survives_what_does_not_load(tmp_path):
    (tmp_path / "aborts.py").write_text("import os\nos.abort()\n")
    (tmp_path / "broken-1.dist-info").mkdir()
    (tmp_path / "broken-1.dist-info" / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (tmp_path / "broken-1.dist-info" / "entry_points.txt").write_text(
        "[opcheck.backends]\nbad = gone:Backend\n"
    )
    done = opcheck("backends", "cpu", "aborts.py", "bad", path=tmp_path)
    assert done.returncode == 3 and "Traceback" not in done.stderr
    for expected in ("cpu: available", f"torch {torch.__version__}", "SIGABRT", "reinstall broken"):
        assert expected in " ".join(done.stdout.split())


def test_the_parent_needs_no_torch():
    code = "import sys, opcheck.cli.backends; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
