import textwrap

import pytest
import torch
from device_cases import call_of, tensor

from opcheck.backends.base import Refusal
from opcheck.backends.kernels import KernelBackend
from opcheck.backends.registry import open_backend, probe
from opcheck.errors import FileError


@pytest.fixture
def kernel_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "restores-the-path-afterwards")

    def write(source, name="my kernels.py"):
        (tmp_path / name).write_text(textwrap.dedent(source), encoding="utf-8-sig")
        return str(tmp_path / name)

    return write


def test_the_file_runs_its_own_kernels_and_no_others(kernel_file):
    kernel_file("def triple(x):\n    return 3 * x\n", "beside_my_kernels.py")
    source = """
        import dataclasses, torch
        from beside_my_kernels import triple
        torch.set_default_dtype(torch.float64)
        @dataclasses.dataclass
        class Tile:
            size: "int"
        KERNELS = {"torch.exp": triple}
    """
    backend = open_backend(kernel_file(source), {})
    call = call_of("torch.exp", tensor(4, grad=True), backward=(4,))
    outcome = backend.run(call)
    assert torch.equal(outcome.outputs[0], 3 * call.tensors[0])
    assert torch.equal(outcome.grads[0], 3 * call.cotangents[0])
    assert backend.info.operators == ["torch.exp"] and not backend.is_yardstick
    assert torch.get_default_dtype() is torch.float32
    with pytest.raises(Refusal, match="no kernel for"):
        backend.run(call_of("torch.log", tensor(4)))


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        ("import torch\ndef f(:\n", 2, "SyntaxError"),
        ("\nimport no_such_compiler\n", 2, "No module named 'no_such_compiler'"),
        ("def f():\n    return 1 / 0\nf()\n", 2, "ZeroDivisionError"),
        ("raise SystemExit(0)\n", 1, "SystemExit"),
        ("kernels = {}\n", None, "no KERNELS (it has kernels)"),
        ("\nKERNELS = {}\n", 2, "is empty"),
        ("KERNELS = [abs]\n", 1, "is a list"),
        ("import torch\nKERNELS = {torch.abs: abs}\n", 2, "name in quotes"),
        ("KERNELS = {\n'torch.abs': abs,\n'torch.exp': 3}\n", 3, "cannot be called"),
        ("import torch\nclass E(torch.autograd.Function): pass\nKERNELS = {'torch.exp': E}\n", 3, "E.apply"),
        ("KERNELS = {'torch.abs': abs}\nDEVICE = 'cdua'\n", 2, "did you mean 'cuda'"),
        ("KERNELS = {'torch.abs': abs}\nDEVICE = 0\n", 2, "DEVICE is a name"),
    ],
)
def test_a_broken_file_is_told_with_its_line(kernel_file, source, line, cause):
    with pytest.raises(FileError) as caught:
        open_backend(kernel_file(source), {})
    assert caught.value.line == line and cause in caught.value.cause


def test_a_missing_file(tmp_path):
    with pytest.raises(FileError, match="No such file"):
        open_backend(str(tmp_path / "absent.py"), {})


def test_a_missing_device_makes_the_file_unavailable(kernel_file):
    info = probe(kernel_file("KERNELS = {'torch.abs': abs}\nDEVICE = 'cuda:99'\n"), {})
    assert not info.available and "cuda" in info.reason.lower()


@pytest.mark.parametrize(("raised", "status"), [(NotImplementedError, "unsupported"), (KeyError, "error")])
def test_what_a_kernel_raises(raised, status):
    def kernel(x):
        raise raised("not this")

    with pytest.raises(Refusal, match="not this") as caught:
        KernelBackend("mine", {"torch.exp": kernel}).run(call_of("torch.exp", tensor(4)))
    assert caught.value.status == status
