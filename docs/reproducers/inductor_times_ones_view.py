"""A product with a constant of ones returns the input itself, so a write to the result changes the input."""

import torch


def program(x):
    return x * torch.full((2, 2), 1.0)


x = torch.zeros(2, 2)
torch.compile(program)(x).add_(1)
torch.testing.assert_close(x, torch.zeros(2, 2))
