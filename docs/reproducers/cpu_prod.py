"""prod multiplies in 16 bits."""

import torch

x = torch.full((256,), 1 + 2**-7, dtype=torch.bfloat16)
torch.testing.assert_close(x.prod(), x.double().prod().bfloat16())
