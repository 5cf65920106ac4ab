"""grid_sample rounds coordinates to bfloat16, and reads past the end of a wide image."""

import torch
import torch.nn.functional as F

memory = torch.full((1, 1, 2, 600), 7.0, dtype=torch.bfloat16)
image = memory[:, :, :1].fill_(1)
right_edge = torch.tensor([1.0, 0.0], dtype=torch.bfloat16).view(1, 1, 1, 2)
got = F.grid_sample(image, right_edge, align_corners=True, padding_mode="border")
torch.testing.assert_close(got, torch.ones_like(got))
