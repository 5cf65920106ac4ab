"""AOTAutograd's cache leaves out how inputs overlap, so the second compilation gets the first one's graph."""

import torch


def program(a, b):
    return a.mul_(2) + b


for start in (2, 4):
    torch.compiler.reset()
    x, y = torch.arange(10.0), torch.arange(10.0)
    got = torch.compile(program)(x[:6], x[start : start + 6])
    torch.testing.assert_close(got, program(y[:6], y[start : start + 6]))
