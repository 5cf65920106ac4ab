"""layer_norm adds up the gradient of its bias in 16 bits."""

import torch
import torch.nn.functional as F

torch.set_num_threads(1)
x = torch.randn(2048, 4, dtype=torch.bfloat16)
weight, bias = (torch.ones(4, dtype=torch.bfloat16, requires_grad=True) for _ in range(2))
F.layer_norm(x, (4,), weight, bias).backward(torch.ones_like(x))
torch.testing.assert_close(bias.grad, torch.full_like(bias, 2048))
