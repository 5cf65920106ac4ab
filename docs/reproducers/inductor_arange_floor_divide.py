"""Floor division of arithmetic on arange by a negative number rounds the wrong way."""

import torch


def program():
    return torch.div(torch.arange(2) - 2, -2, rounding_mode="floor")


torch.testing.assert_close(torch.compile(program)(), program())
