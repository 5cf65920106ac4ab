"""nll_loss keeps its total and its count in float16."""

import torch
import torch.nn.functional as F

got = F.nll_loss(-torch.ones(70000, 2, dtype=torch.float16), torch.zeros(70000, dtype=torch.int64))
torch.testing.assert_close(got, torch.ones_like(got))
