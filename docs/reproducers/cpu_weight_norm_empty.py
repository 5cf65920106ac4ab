"""_weight_norm divides by zero on no rows."""

import torch

torch._weight_norm(torch.randn(0, 5), torch.randn(0, 1), 0)
