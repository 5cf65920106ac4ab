"""The copy that index_add_ reads is dropped, so it reads what it has just written."""

import torch


def program(x, index):
    x.index_add_(0, index, x.clone())
    return x


x, index = torch.tensor([[1.0], [10.0], [100.0]]), torch.tensor([1, 2, 0])
torch.testing.assert_close(torch.compile(program)(x.clone(), index), program(x.clone(), index))
