"""An exception in a user's code is shown with the user's frames, and with no others."""

import socket
import threading

import pytest
import torch
from judging import case_of, check, judge, values, with_backward

from opcheck.backends.base import Backend, Refusal
from opcheck.backends.kernels import KernelBackend
from opcheck.backends.registry import open_backend
from opcheck.cases.expand.specs import expand
from opcheck.cases.operators import resolve
from opcheck.core.settings import Settings
from opcheck.errors import OpcheckError
from opcheck.judge.trial import Trial
from opcheck.report.findings.words import facts
from opcheck.report.model import BackendInfo
from opcheck.runner.workers.inside.remote import RemoteBackend, serve
from opcheck.runner.workers.protocol import pack
from opcheck.spec.load import parse_spec


def helper(x, *_):
    return torch.nn.functional.softmax(x, dim=9)


def kernel(x, *_):
    return helper(x)


def functions(check):
    return [line.rpartition(" in ")[2] for line in check.traceback.splitlines() if line.startswith("File ")]


def across_a_channel(case, backend):
    near, far = socket.socketpair()
    server = threading.Thread(target=serve, args=(far.fileno(), backend))
    server.start()
    try:
        remote = RemoteBackend(near.fileno(), lambda waiting: None)
        remote.open([case], pack([case]))
        return Trial(case, Settings()).judge(remote)
    finally:
        near.close()
        server.join()
        far.close()


@pytest.fixture(params=[across_a_channel, lambda case, backend: Trial(case, Settings()).judge(backend)])
def judged(request):
    return request.param


def test_forward(judged):
    result = judged(case_of("torch.exp", values(1.0)), KernelBackend("mine", {"torch.exp": kernel}))
    assert functions(check(result)) == ["kernel", "helper"]
    *_, place, code = check(result).traceback.splitlines()
    assert place.endswith(f'test_tracebacks.py", line {helper.__code__.co_firstlineno + 1}, in helper')
    assert code == "  return torch.nn.functional.softmax(x, dim=9)"
    assert ("", code) in facts(result)


def test_backward(judged):
    backend = KernelBackend("mine", {"torch.exp": with_backward(torch.exp, kernel)})
    result = judged(case_of("torch.exp", values(1.0), grad=True), backend)
    assert functions(check(result, "grad[0]")) == ["backward", "kernel", "helper"]
    assert check(result).traceback is None


@pytest.mark.parametrize("wraps", [False, True])
def test_a_plug_in_that_raises_or_wraps(judged, wraps):
    class PlugIn(Backend):
        info = BackendInfo("plug-in")

        def run(self, call):
            try:
                return helper(call.tensors[0])
            except IndexError as error:
                if wraps:
                    raise Refusal("error", "it broke") from error
                raise

    found = check(judged(case_of("torch.exp", values(1.0)), PlugIn()))
    assert functions(found) == ["run", "helper", *["run"] * wraps]
    assert ("IndexError: Dimension out of range" in found.traceback) == wraps


def test_a_slip_on_an_invalid_call():
    def slips(x):
        return x.no_such_method()

    case = case_of("torch.exp", spec={"cases": [{"args": ["text"], "raises": True}]})
    assert functions(check(judge(case, slips), "refusal")) == ["slips"]


def test_recursion_is_cut_to_both_ends():
    def deep(x, left=50):
        return deep(x, left - 1) if left else helper(x)

    found = check(judge(case_of("torch.exp", values(1.0)), deep))
    assert functions(found) == [*["deep"] * 7, "helper"]
    assert "... 44 more frames" in found.traceback


def test_an_error_with_no_code_of_the_users_has_no_traceback():
    found = check(judge(case_of("torch.exp", values(1.0)), torch.nn.functional.glu))
    assert (found.status, found.traceback) == ("error", None)


def test_code_that_fails_to_load_is_located(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [])
    (tmp_path / "unloadable.py").write_text("x = 1\nx.y\n")
    (tmp_path / "k.py").write_text("\n\nimport unloadable\n")
    with pytest.raises(OpcheckError, match=r"^k.py:3: AttributeError: .* \(at unloadable.py:2\)$"):
        open_backend("k.py", {})
    with pytest.raises(OpcheckError, match=r"cannot be imported: .* \(at unloadable.py:2\)$"):
        resolve.allow_modules(["unloadable"])


def test_an_operator_in_a_module_that_raises_on_the_cpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [])
    monkeypatch.setattr(resolve, "_modules", [])
    (tmp_path / "raising_ops.py").write_text("def neg(x):\n    assert x.is_cuda, 'no'\n")
    resolve.allow_modules(["raising_ops"])
    entry = {"op": "raising_ops.neg", "reference": "torch.neg", "cases": [{"args": [values(1.0)]}]}
    (case,) = expand(parse_spec(entry, ["raising_ops"]), "full")
    found = check(judge(case))
    assert (found.status, found.reason) == ("unsupported", "AssertionError: no (at raising_ops.py:2)")
    assert functions(found) == ["neg"]
