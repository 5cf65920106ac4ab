"""Finds out, in workers, which of the backends that were asked for can run here."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from opcheck.backends import registry
from opcheck.errors import BackendUnavailable, UsageError
from opcheck.report.model import BackendInfo, Environment
from opcheck.runner.workers.process import Died
from opcheck.runner.workers.protocol import Target

#: Calls a function in a worker of its own, here or on a cluster.
Asker = Callable[..., Any]

_DEVICE_LIST = re.compile(r"(?P<kind>\w+):(?P<indices>[\d\s]*,[\d\s,]*)")


@dataclass(frozen=True)
class Backends:
    targets: tuple[Target, ...]
    #: One for each target.
    infos: tuple[BackendInfo, ...]
    environment: Environment
    #: Default backends that are not available.
    absent: tuple[BackendInfo, ...] = ()


def parse_options(words: Sequence[str]) -> dict[str, str]:
    found = {}
    for word in words:
        key, _, value = (part.strip() for part in word.partition("="))
        if not key or not value:
            raise UsageError(
                f"--backend-option {word}: expected KEY=VALUE; `opcheck backends` lists the keys"
            )
        found[key] = value
    return found


def parse_target(name: str) -> Target:
    """`npu:0,1` is one backend, called `npu`, so that its reports compare with those of a single device."""
    listed = _DEVICE_LIST.fullmatch(name)
    if listed is None:
        if not name.strip():
            raise UsageError("--backend is empty")
        return Target(name, (name,))
    indices = [index.strip() for index in listed["indices"].split(",")]
    if not all(index.isdigit() for index in indices) or len(set(map(int, indices))) < len(indices):
        raise UsageError(f"--backend {name}: list each device once, as in {listed['kind']}:0,1,2")
    return Target(listed["kind"], tuple(f"{listed['kind']}:{int(index)}" for index in indices))


def find_backends(
    ask: Asker,
    names: Sequence[str],
    options: Mapping[str, str],
    modules: Sequence[str] = (),
) -> Backends:
    """Raises `BackendUnavailable` for a backend that was named and is missing."""
    wanted = [parse_target(name) for name in dict.fromkeys(names or registry.DEFAULTS)]
    for position, target in enumerate(wanted):
        if any(target.name == earlier.name for earlier in wanted[:position]):
            raise UsageError(f"--backend {target.name} is given twice; name all of its devices in one list")
    targets, infos, absent = [], [], []
    for target in wanted:
        info = _probe_devices(ask, target, dict(options), tuple(modules))
        if info.available:
            targets.append(Target(target.name, target.devices, info.compiles))
            infos.append(info)
        elif names or target.name == registry.DEFAULTS[0]:
            raise BackendUnavailable(
                f"backend {info.name} is not available: {info.reason}", info.fix or "see `opcheck backends`"
            )
        else:
            absent.append(info)
    environment = ask(registry.describe_environment, infos)
    return Backends(tuple(targets), tuple(infos), environment, tuple(absent))


def _probe_devices(
    ask: Asker, target: Target, options: dict[str, str], modules: Sequence[str]
) -> BackendInfo:
    infos: list[BackendInfo] = []
    for device in target.devices:
        try:
            info = ask(_probe, device, options, modules)
        except Died as died:
            reason, fix = f"while it was loading, {died}", "it has to load in plain Python first"
            info = BackendInfo(device, available=False, reason=reason, fix=fix)
        if not info.available:
            return info
        infos.append(info)
    models = ", ".join(dict.fromkeys(info.device for info in infos if info.device))
    return msgspec.structs.replace(infos[0], name=target.name, device=models or None)


def _probe(name: str, options: dict[str, str], modules: Sequence[str]) -> BackendInfo:
    if modules:
        from opcheck.cases.operators.resolve import allow_modules

        allow_modules(modules)
    return registry.probe(name, options)


def check_options(ask: Asker, names: Sequence[str], options: Mapping[str, str]) -> None:
    """An option that no backend takes would be ignored, and its user misled."""
    backends = [parse_target(name).devices[0] for name in names or registry.DEFAULTS]
    if options and (unknown := ask(registry.unknown_options, backends, dict(options))):
        raise UsageError(
            f"--backend-option {unknown[0]}: not an option of {', '.join(backends)}; see `opcheck backends`"
        )
