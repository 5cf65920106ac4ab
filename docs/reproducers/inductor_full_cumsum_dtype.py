"""cumsum of a constant ignores the dtype that it is asked for."""

import torch


def program():
    return torch.cumsum(torch.full((3,), 1.0), -1, dtype=torch.int64)


torch.testing.assert_close(torch.compile(program)(), program())
