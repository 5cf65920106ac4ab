"""A provider that runs on a device, played by the CPU's."""

from types import SimpleNamespace

import onnx
import onnxruntime
import pytest
from exported_cases import judged, noise, written

from opcheck.backends.registry import open_backend
from opcheck.runner.plan.targets import parse_target
from opcheck.runner.sites.local import LocalSite, machine

CANN = "CANNExecutionProvider"
NEG, ABS = (written(op, noise(3, 4)) for op in ("torch.neg", "torch.abs"))


@pytest.fixture
def device(monkeypatch):
    """It keeps compiled models by the graph's name, and fails as `errors` and `dead` say."""
    state, compiled, real = SimpleNamespace(errors=[], dead=False), {}, onnxruntime.InferenceSession

    class Session(real):
        def __init__(self, model, *_, **__):
            model = compiled.setdefault(onnx.load_from_string(model).graph.name, model)
            super().__init__(model, providers=["CPUExecutionProvider"])

        def get_providers(self):
            return [CANN]

        def run(self, *arguments):
            if state.errors:
                raise RuntimeError(state.errors.pop())
            return [array * (not state.dead) for array in super().run(*arguments)]

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    listed = [CANN, "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: listed)
    return state


def test_graphs_do_not_share_a_name(device):
    backend = open_backend("onnxruntime:cann", {})
    assert [judged(case, backend).status for case in (NEG, ABS)] == ["pass", "pass"]


@pytest.mark.parametrize("dies", [False, True])
def test_a_provider_that_no_longer_computes_is_spent(device, dies):
    backend = open_backend("onnxruntime:cann", {})
    device.errors, device.dead = ["the kernel failed"], dies
    assert (judged(NEG, backend).status, backend.spent) == ("error", dies)
    assert judged(ABS, backend).status == ("skipped" if dies else "pass")


@pytest.mark.parametrize(
    ("name", "lanes"), [("onnxruntime", 32), ("onnxruntime:cann", 4), (f"onnxruntime:{CANN}", 4), ("npu", 4)]
)
def test_a_device_gets_few_workers(monkeypatch, name, lanes):
    monkeypatch.setattr(machine, "cores", lambda: 32)
    monkeypatch.setattr(machine, "free_memory", lambda: 1 << 40)
    assert LocalSite.default_lanes(None, SimpleNamespace(targets=[parse_target(name)])) == lanes
