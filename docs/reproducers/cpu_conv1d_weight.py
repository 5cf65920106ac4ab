"""conv1d adds up the gradient of its weight over the batch in float16."""

import torch
import torch.nn.functional as F

weight = torch.ones(1, 1, 1, dtype=torch.float16, requires_grad=True)
F.conv1d(torch.ones(8000, 1, 1, dtype=torch.float16), weight).sum().backward()
torch.testing.assert_close(weight.grad, torch.full_like(weight, 8000))
