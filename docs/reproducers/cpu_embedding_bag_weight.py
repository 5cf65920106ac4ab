"""embedding_bag adds up the gradient of a repeated row in 16 bits."""

import torch
import torch.nn.functional as F

weight = torch.zeros(1, 2, dtype=torch.bfloat16, requires_grad=True)
F.embedding_bag(torch.zeros(1, 1000, dtype=torch.int64), weight, mode="sum").sum().backward()
torch.testing.assert_close(weight.grad, torch.full_like(weight, 1000))
