"""Which key of the file stands for which flag, and what its value is on a command line."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import click

from opcheck.backends.registry import is_kernel_file
from opcheck.cli.defaults.file import Entry
from opcheck.errors import did_you_mean

#: By name, the commands. Each is imported only when it is called.
Commands = Mapping[str, Callable[[], click.Command]]

#: The keys at the top are flags of `run`. These are about one run's report, and no other command takes them.
_ONLY_FOR_RUN = ("json", "shard", "resume")
_PATH_WORDS = ("PATH", "FILE", "REPORT", "DIR")


@dataclass(frozen=True)
class Default:
    entry: Entry
    parameter: click.Parameter
    #: A flag's state, or each word that would follow the flag.
    value: bool | list[str]

    @property
    def matters(self) -> bool:
        """`false` and `[]` only undo a key at the top, unless the flag has an opposite."""
        return bool(self.value or self.parameter.secondary_opts)


def keys_of(command: click.Command) -> dict[str, click.Parameter]:
    """Each long flag without its dashes, and `specs` for the spec files."""
    keys: dict[str, click.Parameter] = {}
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            keys |= {flag[2:]: parameter for flag in parameter.opts if flag.startswith("--")}
        elif "SPEC_OR_DIR" in (parameter.metavar or ""):
            keys["specs"] = parameter
    return keys


def defaults_for(name: str, table: Entry, commands: Commands) -> dict[str, Default]:
    """By key. The command's own table wins over the keys at the top."""
    keys = keys_of(commands[name]())
    tables = [entry for entry in table.children() if entry.name in commands and isinstance(entry.value, dict)]
    top = _by_key([entry for entry in table.children() if entry not in tables], "run", commands)
    own = _by_key(
        [child for each in tables if each.name == name for child in each.children()], name, commands
    )
    entries = {key: entry for key, entry in top.items() if _takes_from_top(name, keys, key)} | own
    return {key: Default(entry, keys[key], _value(entry, keys[key])) for key, entry in entries.items()}


def _takes_from_top(name: str, keys: Mapping[str, click.Parameter], key: str) -> bool:
    """Elsewhere a flag of the same name means something else, as `diff --fail-on` does."""
    if name == "run" or key not in keys:
        return key in keys
    if name == "watch":
        # A run's backends and operators would turn it into a replay of a part of the program.
        return key in ("module", "known", "strict", "fail-on")
    runs_cases = {"backend", "json"} <= keys.keys()
    if runs_cases or name in ("list", "validate"):
        # A sweep takes only a few dtypes, and a list of others would stop it.
        return key not in _ONLY_FOR_RUN and (name, key) != ("sweep", "dtype")
    return key == "module"


def _by_key(entries: list[Entry], name: str, commands: Commands) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    keys = keys_of(commands[name]()) if entries else {}
    for entry in entries:
        key = _key(entry.name, keys)
        if key is None:
            raise entry.error(_why_unknown(entry, name, commands))
        if key in found:
            raise entry.error(f"{entry.keys[-1]!r} is set twice; it is also on line {found[key].line}")
        found[key] = entry
    return found


def _key(word: str, keys: Mapping[str, click.Parameter]) -> str | None:
    """A flag that can be repeated has a plural too."""
    if word in keys:
        return word
    return next(
        (key for key in (word.removesuffix("s"), f"{word}s") if key in keys and is_list(keys[key])), None
    )


def is_list(parameter: click.Parameter) -> bool:
    return parameter.multiple or parameter.nargs == -1


def _why_unknown(entry: Entry, name: str, commands: Commands) -> str:
    word, keys = entry.keys[-1], keys_of(commands[name]())
    if isinstance(entry.value, dict) and (near := did_you_mean(entry.name, commands)):
        return f"there is no command {word!r}{near}"
    if takers := [other for other, load in commands.items() if _key(entry.name, keys_of(load()))]:
        above = [key for key in entry.keys[:-1] if key.lower() not in commands]
        tables = " or ".join(f"[{'.'.join([*above, taker])}]" for taker in takers)
        return f"{word!r} is not a flag of `opcheck {name}`; put it under {tables}"
    if entry.name.removeprefix("no-") in keys:
        return f"unknown key {word!r}; set {entry.name.removeprefix('no-')!r}, or leave it out"
    return f"unknown key {word!r}" + (did_you_mean(entry.name, keys) or f"; the keys are {', '.join(keys)}")


def _value(entry: Entry, parameter: click.Parameter) -> bool | list[str]:
    value, key = entry.value, entry.keys[-1]
    if isinstance(parameter, click.Option) and parameter.is_flag:
        if not isinstance(value, bool):
            raise entry.error(f"{key!r} must be true or false, not {_shown(value)}")
        return value
    if isinstance(value, dict) and "=" in (parameter.metavar or ""):
        return [f"{item.keys[-1]}={_word(item, item.value, parameter, True)}" for item in entry.children()]
    items = value if isinstance(value, list) else [value]
    if len(items) != 1 and not is_list(parameter):
        raise entry.error(f"{key!r} takes one value, not {_shown(value)}")
    return [_rebased(entry, _word(entry, item, parameter), parameter) for item in items]


def _word(entry: Entry, value: Any, parameter: click.Parameter, in_pair: bool = False) -> str:
    key, kind = entry.keys[-1], parameter.type
    if isinstance(value, bool) and in_pair:
        return str(value).lower()
    is_number = isinstance(kind, (click.types.IntParamType, click.types.FloatParamType))
    allowed = (str, int, float) if is_number or "=" in (parameter.metavar or "") else (str,)
    if type(value) not in allowed or not (word := str(value).strip()):
        wanted = "a number" if is_number else "text in quotes" if allowed == (str,) else "a number or text"
        raise entry.error(f"{key!r} must be {wanted}, not {_shown(value)}")
    if isinstance(kind, click.Choice):
        choices = {str(choice).lower(): str(choice) for choice in kind.choices}
        if word.lower() not in choices:
            hint = did_you_mean(word.lower(), choices)
            raise entry.error(f"{key!r} must be one of {', '.join(choices.values())}, not {word!r}{hint}")
        return choices[word.lower()]
    if is_number:
        try:
            kind.convert(word, None, None)
        except click.BadParameter as error:
            raise entry.error(f"{key!r}: {error.message.rstrip('.')}") from None
    return word


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "a table"
    return str(value).lower() if isinstance(value, bool) else reprlib.repr(value)


def _rebased(entry: Entry, word: str, parameter: click.Parameter) -> str:
    """A path in the file starts at the file's folder."""
    is_path = isinstance(parameter.type, click.Path) or any(
        part in (parameter.metavar or "") for part in _PATH_WORDS
    )
    if not (is_path or (parameter.opts[0].endswith("backend") and is_kernel_file(word))) or word == "-":
        return word
    folder = os.path.dirname(entry.path)
    path = os.path.join(folder, os.path.expanduser(word).removeprefix("./" if folder else ""))
    if "--known" in parameter.opts:
        from opcheck.report.known import shipped

        if word == shipped.NAME and not os.path.isfile(path):
            return word
    return path
