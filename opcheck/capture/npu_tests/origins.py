"""Remembers how a test drew its random tensors, so that a spec keeps the range that the test asked for."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

_PROBED = 128
#: A prime, so that no rows of a tensor come out alike.
_PERIOD = 65_537
#: Generator -> its kind of data, and the names and defaults of its leading parameters.
_GENERATORS: dict[str, tuple[str, dict[str, float]]] = {
    "uniform": ("uniform", {"low": 0, "high": 1}),
    "normal": ("normal", {"loc": 0, "scale": 1}),
    "uniform_": ("uniform", {"from": 0, "to": 1}),
    "normal_": ("normal", {"mean": 0, "std": 1}),
    **dict.fromkeys(("rand", "rand_like", "random", "random_sample"), ("uniform", {})),
    **dict.fromkeys(("randn", "randn_like", "standard_normal"), ("normal", {})),
}


class Origins:
    """A tensor is known by its size and a few of its values, which survive copies and casts."""

    def __init__(self) -> None:
        self._recent: deque[tuple[int, Tensor, dict[str, Any]]] = deque(maxlen=256)

    def watch_numpy(self) -> None:
        vars(np.random)["uniform"] = partial(_quick_uniform, np.random.uniform)
        for name in _GENERATORS:
            if hasattr(np.random, name):
                setattr(np.random, name, self._watched(name, getattr(np.random, name)))

    def drawn(self, generator: str, args: Any, kwargs: Any, result: Any) -> None:
        if generator not in _GENERATORS or not isinstance(result, (Tensor, np.ndarray)):
            return
        kind, parameters = _GENERATORS[generator]
        given = {**parameters, **kwargs, **dict(zip(parameters, args, strict=False))}
        values = [given[name] for name in parameters] or [0, 1]
        if not all(isinstance(v, (int, float, np.integer, np.floating)) and math.isfinite(v) for v in values):
            return
        values = [value.item() if isinstance(value, np.generic) else value for value in values]
        with torch._C.DisableTorchFunction():
            tensor = torch.as_tensor(result).detach()
            if tensor.is_floating_point() and tensor.numel():
                data = {kind: sorted(values) if kind == "uniform" else values}
                self._recent.appendleft((tensor.numel(), _probe(tensor), data))

    def of(self, host: Tensor) -> dict[str, Any] | None:
        """The recipe of a floating tensor, if it still holds what was drawn."""
        if not host.is_floating_point() or not host.numel():
            return None
        probe = _probe(host)
        for size, drawn, data in self._recent:
            if size == host.numel() and torch.allclose(probe, drawn, rtol=2**-8, atol=1e-7):
                # A test may have planted a NaN or a zero among them.
                low, high = (float(bound) for bound in torch.aminmax(host))
                lo, hi = data.get("uniform", (-math.inf, math.inf))
                inside = lo - abs(lo) / 128 <= low and high <= hi + abs(hi) / 128
                return data if inside and math.isfinite(low + high) else None
        return None

    def _watched(self, name: str, generator: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*args: Any, **kwargs: Any) -> Any:
            result = generator(*args, **kwargs)
            self.drawn(name, args, kwargs, result)
            return result

        return watched


def _quick_uniform(uniform: Callable[..., Any], low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    """Only the range is kept, so a large array may repeat. Drawing it in full is half of an import's time."""
    if size is None or np.prod(size) < 8 * _PERIOD or np.ndim(low) or np.ndim(high):
        return uniform(low, high, size)
    return np.resize(uniform(low, high, _PERIOD), size)


def _probe(tensor: Tensor) -> Tensor:
    """All of a small tensor, and evenly spaced elements of a large one."""
    flat = tensor.reshape(-1)
    return flat[:: max(flat.numel() // _PROBED, 1)].to(torch.float64, copy=True)
