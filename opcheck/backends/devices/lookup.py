"""Finds the `Device` for a torch device name."""

from __future__ import annotations

from collections.abc import Mapping

from opcheck.backends.devices.accelerator import Accelerator
from opcheck.backends.devices.host import HOST, Device
from opcheck.backends.devices.npu import Npu
from opcheck.backends.options import Option
from opcheck.errors import UsageError


def open_device(name: str, options: Mapping[str, str]) -> Device:
    kind, colon, number = name.partition(":")
    if colon and not (number.isascii() and number.isdigit()):
        raise UsageError(f"{name!r}: a device's number follows the colon, as in {kind}:0")
    if kind == "cpu":
        return HOST
    return (Npu if kind == "npu" else Accelerator)(kind, int(number or 0), options)


def device_options(name: str | None = None) -> Mapping[str, Option]:
    """The options of one device with their defaults, or those of all."""
    if name is None:
        return {**Accelerator.options_of("cuda"), **Npu.options_of("npu")}
    kind = name.partition(":")[0]
    return {} if kind == "cpu" else (Npu if kind == "npu" else Accelerator).options_of(kind)
