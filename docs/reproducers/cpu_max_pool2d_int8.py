"""max_pool2d refuses a channels-last int8 image of more than 127 elements."""

import torch
import torch.nn.functional as F

F.max_pool2d(torch.ones(1, 3, 12, 12, dtype=torch.int8).contiguous(memory_format=torch.channels_last), 2)
