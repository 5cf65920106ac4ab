"""A command whose flags take their defaults from the file."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from opcheck.cli.defaults import file
from opcheck.cli.defaults.keys import Commands, Default, defaults_for, is_list, keys_of
from opcheck.cli.output import implied_format
from opcheck.errors import OpcheckError
from opcheck.report import text
from opcheck.report.model import Defaults

_APPLIED = "opcheck.defaults"
#: By the key of a flag that is typed: another default that it sets aside.
_DISPLACED = {"specs": "suite", "suite": "specs", "standard": "fail-on"}


class WithDefaults(click.Command):
    """`commands[name]`, with `--config`, `--no-config`, and `--no-KEY` for each of its keys."""

    def __init__(self, name: str, commands: Commands) -> None:
        plain = commands[name]()
        self._name, self._commands, self._keys = name, commands, keys_of(plain)
        taken = {flag for parameter in plain.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        self._unsetting = {
            key: click.Option([f"--no-{key}", f"unset_{at}"], is_flag=True, hidden=True)
            for at, key in enumerate(self._keys)
            if f"--no-{key}" not in taken
        }
        self._own = [
            click.Option(
                ["--config"],
                metavar="FILE",
                help="Defaults for flags; --no-FLAG drops one.  "
                "[default: the nearest opcheck.toml or pyproject.toml]",
            ),
            click.Option(["--no-config"], is_flag=True, help="Take no defaults from a file."),
            *self._unsetting.values(),
        ]
        params = [*plain.params, *self._own]
        super().__init__(name, plain.context_settings, plain.callback, params, plain.help, plain.epilog)

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        typed = super().make_context(info_name, list(args), parent, **{**extra, "resilient_parsing": True})
        applied = self._applied(typed)
        defaults = {default.parameter.name: _given(default) for default in applied.values()}
        with _naming_keys(applied):
            context = super().make_context(info_name, args, parent, default_map=defaults, **extra)
        if context.params["config"] and context.params["no_config"]:
            context.fail("--config does not go with --no-config")
        for option in self._own:
            del context.params[str(option.name)]
        context.meta[_APPLIED] = applied
        return context

    def invoke(self, ctx: click.Context) -> Any:
        applied: dict[str, Default] = ctx.meta[_APPLIED]
        if record := applied_defaults():
            click.echo(text.plain(f"Defaults from {record.file}: {_spelled(applied)}"), err=True)
            if "module" in applied:
                # Workers take over this path.
                sys.path.append(os.path.abspath(os.path.dirname(record.file)))
        with _naming_keys(applied):
            return super().invoke(ctx)

    def _applied(self, typed: click.Context) -> dict[str, Default]:
        def is_typed(parameter: click.Parameter | None) -> bool:
            source = parameter and typed.get_parameter_source(str(parameter.name))
            return source is ParameterSource.COMMANDLINE

        if typed.params.get("no_config") or is_typed(self.get_help_option(typed)):
            return {}
        named = typed.params.get("config")
        found = file.Found(file.read(Path(named)), []) if isinstance(named, str) else file.find()
        for ignored in found.ignored:
            click.echo(text.plain(f"opcheck: {ignored}"), err=True)
        if found.table is None:
            return {}
        dropped = {key for key, option in self._unsetting.items() if is_typed(option)}
        for key in (key for key, parameter in self._keys.items() if is_typed(parameter)):
            dropped |= {key, _DISPLACED.get(key, key)}
            if key == "output" and implied_format(str(typed.params.get(key))):
                dropped.add("format")
        defaults = defaults_for(self._name, found.table, self._commands)
        return {key: default for key, default in defaults.items() if key not in dropped and default.matters}


def applied_defaults() -> Defaults | None:
    """What the running command took from a file, for its report."""
    context = click.get_current_context(silent=True)
    applied: dict[str, Default] = context.meta.get(_APPLIED, {}) if context else {}
    if not applied:
        return None
    path = next(iter(applied.values())).entry.path
    return Defaults(str(path), {key: _given(default) for key, default in applied.items()})


def _given(default: Default) -> bool | str | list[str]:
    value = default.value
    return value if isinstance(value, bool) or is_list(default.parameter) else value[0]


def _spelled(applied: Mapping[str, Default]) -> str:
    words = []
    for key, default in sorted(applied.items(), key=lambda item: item[0] != "specs"):
        flag = [f"--{key}"] if isinstance(default.parameter, click.Option) else []
        values = default.value
        if values is False:
            flag = default.parameter.secondary_opts[:1]
        words += flag if isinstance(values, bool) else [word for value in values for word in (*flag, value)]
    return " ".join(map(text.shell_word, words))


@contextmanager
def _naming_keys(applied: Mapping[str, Default]) -> Iterator[None]:
    """An error about a flag that nobody typed says where that flag came from."""
    try:
        yield
    except OpcheckError as error:
        error.notes = [
            f"{default.entry.path}:{default.entry.line}: {key} is set here; --no-{key} drops it"
            for key, default in applied.items()
            if _is_named_in(str(error), key, default)
        ]
        raise


def _is_named_in(message: str, key: str, default: Default) -> bool:
    words = {word.strip("'\":;,`").partition(":")[0] for word in message.split()}
    values = [] if isinstance(default.value, bool) else default.value
    return f"--{key}" in words or any(
        value.partition(":")[0] in words for value in values if not value.isdigit()
    )
