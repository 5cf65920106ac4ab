"""What a release offers, in a form that a later one can be held to.

Run this file at a release, to record it: python tests/released/surface.py tests/released/VERSION
"""

import gzip
import hashlib
import io
import json
import sys
from collections import defaultdict
from contextlib import redirect_stdout
from pathlib import Path

import click

import opcheck
from opcheck.cli import cli


def printed(*arguments):
    with redirect_stdout(io.StringIO()) as out:
        cli.main(arguments, standalone_mode=False)
    return out.getvalue()


def names():
    """Each command, flag, choice of a flag, key of a user's file and public Python name."""
    found = {f"opcheck.{name}" for name in opcheck.__all__ if hasattr(opcheck, name)}
    context = click.Context(cli)
    for name in cli.list_commands(context):
        found.add(f"opcheck {name}")
        for parameter in cli.get_command(context, name).params:
            flags = parameter.opts + parameter.secondary_opts if isinstance(parameter, click.Option) else [""]
            for flag in flags:
                for choice in ("", *getattr(parameter.type, "choices", ())):
                    found.add(" ".join(filter(None, ("opcheck", name, flag, choice))))
    for kind in ("spec", "known", "report"):
        found |= {f"{kind} key {key}" for key in _keys(json.loads(printed("schema", kind)))}
    return found


def _keys(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from _keys(part)


def catalog(ids):
    """By operator, a short hash of each case id. One digest of them all would forbid new cases."""
    hashes = defaultdict(set)
    for case in ids:
        hashes[case.partition("/")[0]].add(hashlib.sha256(case.encode()).hexdigest()[:6])
    return hashes


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "names.txt").write_text("".join(f"{name}\n" for name in sorted(names())))
    listed = catalog(printed("list", "--cases").splitlines())
    recorded = json.dumps({op: "".join(sorted(hashes)) for op, hashes in listed.items()}, sort_keys=True)
    (folder / "catalog.json.gz").write_bytes(gzip.compress(recorded.encode(), mtime=0))
