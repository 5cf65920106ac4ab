"""A cast of arithmetic on arange to int8 does not wrap before the next operator."""

import torch


def program():
    return (torch.arange(5) * 50).to(torch.int8) // 2


torch.testing.assert_close(torch.compile(program)(), program())
