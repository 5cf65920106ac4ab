"""The gradient is wrong when one input goes into both index_fill and layer_norm."""

import torch


def program(x, index):
    filled = torch.index_fill(x, 0, index, 2)
    return torch.nn.functional.layer_norm(x, (3,), weight, bias), filled


def gradient(function):
    x = torch.tensor([[[0.8, -1.2, -1.0]], [[1.1, 0.1, 2.0]]], requires_grad=True)
    outputs = function(x, torch.tensor([0, 0]))
    return torch.autograd.grad(outputs, x, [torch.ones(2, 1, 3), torch.ones(2, 1, 3)])


weight, bias = torch.tensor([1.0, 2.0, 3.0]), torch.zeros(3)
torch.testing.assert_close(gradient(torch.compile(program)), gradient(program))
