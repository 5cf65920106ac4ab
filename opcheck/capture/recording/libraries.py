"""What a run needs to know of an operator that the program registered with `torch.library`."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

import torch

_TORCHS_OWN = ("aten", "prims", "npu", "atb")


def overloads_of(name: str) -> list[Any]:
    """Empty for an operator that is not from a library."""
    parts = name.split(".")
    if parts[:2] != ["torch", "ops"] or parts[2] in _TORCHS_OWN:
        return []
    packet = getattr(getattr(torch.ops, parts[2]), parts[3])
    return [getattr(packet, overload) for overload in parts[4:] or packet.overloads()]


def writes(name: str) -> bool:
    return any(overload._schema.is_mutable for overload in overloads_of(name))


def runs_on_cpu(overload: Any) -> bool:
    has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key
    return bool(has_kernel(overload.name(), "CPU"))


def home_of(overload: Any) -> str | None:
    """The module whose import registers it. None for one that is registered in C++."""
    if defined := torch._library.custom_ops.OPDEFS.get(overload.name()):
        module = sys.modules.get(defined._init_fn.__module__)
    else:
        files = re.findall(r"registered at (.+?):\d+", torch._C._dispatch_dump(overload.name()))
        loaded = {vars(each).get("__file__"): each for each in list(sys.modules.values()) if each}
        found = (loaded[file] for file in files if file in loaded)
        module = next((each for each in found if each.__name__.partition(".")[0] != "torch"), None)
    if module is None:
        return None
    if module.__name__ != "__main__":
        return module.__name__
    if module.__spec__:
        return module.__spec__.name
    return os.path.splitext(os.path.basename(getattr(module, "__file__", "")))[0] or None
