"""cat of the parts of a split returns the input itself, so a write to the result changes the input."""

import torch


def program(x):
    return torch.cat(torch.split(x, [1, 1], -1), -1)


x = torch.zeros(2)
torch.compile(program)(x).add_(1)
torch.testing.assert_close(x, torch.zeros(2))
