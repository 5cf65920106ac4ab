"""What the double pretends to be, read from the JSON in $NPU_DOUBLE, and what it has been told since."""

import json
import os
from dataclasses import dataclass, field


@dataclass
class Chip:
    soc: int = 220
    devices: int = 2
    #: The message of an exception to raise on import.
    broken: str = ""
    saturates: bool = False
    #: ATen operator -> how it misbehaves; see `kernels.run`.
    faults: dict[str, str] = field(default_factory=dict)

    # Defaults as on a real A2.
    current: int = 0
    jit: bool = True
    internal_formats: bool = False
    precision_mode: str = ""
    #: An error that waits for the next synchronisation, and whether the queue has stopped working.
    pending: str = ""
    dead: bool = False
    said: set[str] = field(default_factory=set)


chip = Chip(**json.loads(os.environ.get("NPU_DOUBLE", "{}")))


def warn_once(text):
    """As C++ does it: straight to the descriptor."""
    silenced = os.environ.get("TORCH_NPU_WARNING_DISABLE") == "1" or os.environ.get("RANK", "0") != "0"
    if text not in chip.said and not silenced:
        os.write(2, f"[W] Warning: {text} (function operator())\n".encode())
    chip.said.add(text)
