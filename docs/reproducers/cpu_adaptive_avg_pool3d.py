"""adaptive_avg_pool3d adds up a window in 16 bits."""

import torch
import torch.nn.functional as F

got = F.adaptive_avg_pool3d(torch.ones(1, 1, 1, 1, 5000, dtype=torch.bfloat16), (1, 1, 2))
torch.testing.assert_close(got, torch.ones_like(got))
