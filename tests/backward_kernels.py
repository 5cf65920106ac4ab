"""Kernels whose backward pass is wrong under one condition, and right otherwise."""

import torch
import torch.nn.functional as F
from torch.autograd.function import once_differentiable


def as_stored(tensor):
    """What a kernel reads that takes the tensor for contiguous."""
    storage = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
    return storage[torch.arange(tensor.numel()) % len(storage)].view(tensor.shape)


def exp_with(backward):
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            y = x.exp()
            ctx.save_for_backward(x, y)
            return y

    Exp.backward = staticmethod(lambda ctx, grad: backward(ctx, *ctx.saved_tensors, grad))
    return Exp.apply


def _remembers(ctx, x, y, grad):
    ctx.total = getattr(ctx, "total", 0) + grad * y
    return ctx.total


def _into_output(ctx, x, y, grad):
    return y.data.mul_(grad).clone()


right = exp_with(lambda ctx, x, y, grad: grad * y)
reads_storage = exp_with(lambda ctx, x, y, grad: as_stored(grad) * y)
misreads_scalar = exp_with(lambda ctx, x, y, grad: grad * y if any(grad.stride()) else y.clone())
views_its_cotangent = exp_with(lambda ctx, x, y, grad: (grad.view(-1) * y.reshape(-1)).view(y.shape))
overwrites_cotangent = exp_with(lambda ctx, x, y, grad: grad.mul_(y))
overwrites_output = exp_with(_into_output)
accumulates = exp_with(_remembers)
halves_second_order = exp_with(lambda ctx, x, y, grad: grad * (y + y.detach()) / 2)
detaches_slope = exp_with(lambda ctx, x, y, grad: grad * y.detach())
leaves_autograd = exp_with(lambda ctx, x, y, grad: (grad * y).detach())
differentiable_once = exp_with(once_differentiable(lambda ctx, x, y, grad: grad * y))
wrong_when_recorded = exp_with(lambda ctx, x, y, grad: grad * (x if torch.is_grad_enabled() else y))


def linear_needs_weight(x, weight, bias):
    """The bias's gradient is computed along with the weight's."""
    return F.linear(x, weight, bias if weight.requires_grad else bias.detach() + 0 * bias)


def linear_needs_input(x, weight, bias):
    return F.linear(x, weight, bias) if x.requires_grad else F.linear(x, weight, bias).detach()


class VarMean(torch.autograd.Function):
    """Takes an absent cotangent of the variance to mean that there is nothing to do."""

    @staticmethod
    def forward(ctx, x, dim):
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x)
        ctx.dim = dim
        return torch.var_mean(x, dim)

    @staticmethod
    def backward(ctx, of_var, of_mean):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        if of_var is None:
            return torch.zeros_like(x), None
        of_mean = torch.zeros_like(of_var) if of_mean is None else of_mean
        with torch.enable_grad():
            return *torch.autograd.grad(torch.var_mean(x, ctx.dim), x, (of_var, of_mean)), None


def column_major_exp(x):
    return x.exp().mT.contiguous().mT
