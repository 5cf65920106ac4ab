"""`opcheck backends`: what can run here, and what to do about what cannot."""

from __future__ import annotations

import json
import shutil
import textwrap
from collections.abc import Iterator
from contextlib import closing

import click
import msgspec

from opcheck.backends import registry
from opcheck.errors import ExitCode
from opcheck.report.model import BackendInfo
from opcheck.runner.plan.targets import parse_target
from opcheck.runner.sites.local import LocalSite
from opcheck.runner.workers.process import Died


@click.command()
@click.argument("names", metavar="[BACKEND]...", nargs=-1)
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table", show_default=True)
def command(names: tuple[str, ...], form: str) -> ExitCode:
    """Say which backends are available here, with their devices, versions and options.

    With no BACKEND, it tries the built-in ones and the installed plug-ins. It exits 3 if one that you name
    is not available.
    """
    devices = [device for name in names for device in parse_target(name).devices] or registry.known_names()
    infos = []
    with closing(LocalSite()) as site:
        for device in dict.fromkeys(devices):
            infos.append(_probe(site, device))
            if form == "table":
                click.echo("\n".join(_lines(infos[-1])))
    if form == "json":
        entries = [{**msgspec.to_builtins(info), "available": info.available} for info in infos]
        click.echo(json.dumps(entries, indent=2))
    return ExitCode.NOTHING_CHECKED if names and not all(info.available for info in infos) else ExitCode.CLEAN


def _probe(site: LocalSite, name: str) -> BackendInfo:
    """Each in a process of its own: a driver may crash on loading, or refuse to load beside another."""
    try:
        return site.ask(registry.probe, name, {})
    except Died as died:
        reason = f"while it was loading, {died}"
        return BackendInfo(name, available=False, reason=reason, fix="it has to load in plain Python first")


def _lines(info: BackendInfo) -> Iterator[str]:
    state = (
        click.style("available", fg="green") if info.available else click.style("not available", fg="yellow")
    )
    yield f"{click.style(_printable(info.name), bold=True)}: {state}"
    details = {
        "why": info.reason,
        "fix": info.fix,
        "device": info.device,
        "versions": ", ".join(f"{name} {version}" for name, version in info.versions.items()),
        "options": ", ".join(f"{key}={_spelled(value)}" for key, value in info.options.items()),
        "kernels": ", ".join(info.operators or ()),
    }
    width = max(shutil.get_terminal_size().columns, 40)
    for label, text in details.items():
        yield from textwrap.wrap(
            _printable(text or ""),
            width,
            initial_indent=f"  {label:<10}",
            subsequent_indent=" " * 12,
            break_long_words=False,
            break_on_hyphens=False,
        )


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
