"""pdist's backward pass crashes on no rows."""

import torch
import torch.nn.functional as F

F.pdist(torch.randn(0, 3, requires_grad=True)).sum().backward()
