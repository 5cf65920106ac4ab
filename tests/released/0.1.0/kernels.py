"""One kernel for each kind of finding that the stored reports hold."""

import torch


def refuses(*args, **kwargs):
    raise RuntimeError("no tiling for this shape")


def lacks(*args, **kwargs):
    raise NotImplementedError("not ported yet")


KERNELS = {
    "torch.special.expit": lambda x: torch.sigmoid(x) * 1.01,
    "torch.nn.functional.softplus": lambda x, **options: torch.nn.functional.softplus(
        x + x - x.detach(), **options
    ),
    "torch.masked_fill": refuses,
    "torch.sort": lacks,
}
