import pytest
import torch

from opcheck.cases import backward as module
from opcheck.cases.backward import backward


@pytest.fixture(params=["the engine", "no engine"])
def route(request, monkeypatch):
    if request.param == "no engine":
        monkeypatch.setattr(module, "_run_engine", None)


def test_gradients_come_back_and_are_not_accumulated(route):
    x, unused = torch.tensor([1.0, 2.0], requires_grad=True), torch.ones(2, requires_grad=True)
    grad, none = backward([x * x, 3 * x], [torch.tensor([1.0, -1.0]), torch.ones(2)], [x, unused])
    assert grad.tolist() == [5.0, -1.0] and not grad.requires_grad
    assert none is None and x.grad is None


def test_a_seed_of_another_shape_is_refused(route):
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="shape"):
        backward([x * x], [torch.ones(3, 2)], [x])
