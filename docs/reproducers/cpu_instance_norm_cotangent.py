"""With a batch of one, instance_norm's gradient depends on the layout of the incoming gradient."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)
x, incoming = torch.randn(1, 5, 5, 7, requires_grad=True), torch.randn(1, 5, 5, 7)
(expected,) = torch.autograd.grad(F.instance_norm(x), x, incoming)
(got,) = torch.autograd.grad(F.instance_norm(x), x, incoming.contiguous(memory_format=torch.channels_last))
torch.testing.assert_close(got, expected)
