"""group_norm's backward pass crashes on a channels-last input that needs no gradient."""

import torch
import torch.nn.functional as F

x = torch.randn(2, 6, 5, 7).contiguous(memory_format=torch.channels_last)
weight, bias = torch.ones(6, requires_grad=True), torch.zeros(6, requires_grad=True)
F.group_norm(x, 3, weight, bias).sum().backward()
