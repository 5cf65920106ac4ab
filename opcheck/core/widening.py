"""Keeps a user's function in float64 and on the host, whatever it casts to, creates or closes over."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

_WIDER = {
    **dict.fromkeys((torch.float32, torch.float16, torch.bfloat16), torch.float64),
    torch.complex64: torch.complex128,
}
_HOST = torch.device("cpu")


class EagerMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and to shield the mode from the compiler torch would import it."""
        return False


class Widening(EagerMode):
    """It acts below autograd, so it holds in a backward pass too. Casts to 8 bits or to integers stay."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.aten.view.dtype and args[0].dtype == torch.float64 and args[1].itemsize == 4:
            # The function means the bits of a float32.
            return func(args[0].float(), args[1])
        if func.is_view:
            return func(*args, **kwargs)
        if not func._schema.is_mutable:
            return func(*map(_widened, args), **{name: _widened(arg) for name, arg in kwargs.items()})
        # What is written to cannot be a copy.
        if isinstance(args[0], Tensor) and _widened(args[0]) is not args[0]:
            return func(*args, **kwargs)
        return func(args[0], *map(_widened, args[1:]), **kwargs)


class Float32Defaults(TorchFunctionMode):
    """`rms_norm` takes its `eps` from the dtype that it computes in, which widening must not change."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") == "rms_norm" and [*args[3:], kwargs.get("eps")][0] is None:
            args, kwargs = args[:3], {**kwargs, "eps": torch.finfo(torch.float32).eps}
        return func(*args, **kwargs)


def is_widening() -> bool:
    return any(isinstance(mode, Widening) for mode in _get_current_dispatch_mode_stack())


def _widened(arg: Any) -> Any:
    if isinstance(arg, Tensor):
        if arg.dtype in _WIDER or not (arg.is_cpu or arg.is_meta):
            return arg.cpu().to(_WIDER.get(arg.dtype, arg.dtype))
    elif isinstance(arg, (list, tuple)):
        return [_widened(item) for item in arg]
    elif isinstance(arg, torch.dtype):
        return _WIDER.get(arg, arg)
    elif isinstance(arg, torch.device) and arg.type != "meta":
        return _HOST
    return arg
