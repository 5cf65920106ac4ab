"""After a pointwise operator on a transposed tensor, argmin counts positions in memory order."""

import torch


def program(x):
    return torch.argmin(x + 1)


x = torch.tensor([[4.0, 1.0], [3.0, 2.0]]).T
torch.testing.assert_close(torch.compile(program)(x), program(x))
