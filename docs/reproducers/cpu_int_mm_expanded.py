"""`_int_mm` leaves its result unwritten when an operand repeats a row."""

import torch

a = torch.ones(1, 32, dtype=torch.int8).expand(32, 32)
b = torch.ones(32, 32, dtype=torch.int8)
torch.testing.assert_close(torch._int_mm(a, b), torch.full((32, 32), 32, dtype=torch.int32))
