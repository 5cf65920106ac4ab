"""index_add of a slice of x, copied back into x, is done in place and reads what it has written."""

import torch


def program(x, index):
    return x.copy_(torch.index_add(x, 0, index, x[-2:]))


x, index = torch.tensor([[1.0], [10.0], [100.0]]), torch.tensor([2, 0])
torch.testing.assert_close(torch.compile(program)(x.clone(), index), program(x.clone(), index))
