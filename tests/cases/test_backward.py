import pytest
import torch

from opcheck.cases import backward as module
from opcheck.cases.backward import backward


@pytest.fixture(params=["this engine", "one that raises", "one that answers otherwise"])
def route(request, monkeypatch):
    if request.param == "one that raises":
        monkeypatch.setattr(module, "_run_engine", lambda: None)
    elif request.param == "one that answers otherwise":
        monkeypatch.setattr(module, "_run_engine", lambda roots, seeds, leaves: [None] * len(leaves))
    module._engine_answers.cache_clear()
    assert module._engine_answers() == (request.param == "this engine")
    yield
    module._engine_answers.cache_clear()


def test_gradients_come_back_and_are_not_accumulated(route):
    x, unused = torch.tensor([1.0, 2.0], requires_grad=True), torch.ones(2, requires_grad=True)
    grad, none = backward([x * x, 3 * x], [torch.tensor([1.0, -1.0]), torch.ones(2)], [x, unused])
    assert grad.tolist() == [5.0, -1.0] and not grad.requires_grad
    assert none is None and x.grad is None


def test_a_seed_of_another_shape_is_refused(route):
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="shape"):
        backward([x * x], [torch.ones(3, 2)], [x])
