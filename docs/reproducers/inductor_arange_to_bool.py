"""A cast of arithmetic on arange to bool is dropped."""

import torch


def program(x):
    return x * (torch.arange(8) * 3).to(torch.bool)


x = torch.ones(8, dtype=torch.int64)
torch.testing.assert_close(torch.compile(program)(x), program(x))
