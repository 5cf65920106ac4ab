"""`opcheck schema`."""

from __future__ import annotations

import json

import click

from opcheck.report.schema import known_schema, report_schema
from opcheck.spec.schema import spec_schema

_SCHEMAS = {"spec": spec_schema, "report": report_schema, "known": known_schema}


@click.command("schema")
@click.argument("kind", type=click.Choice(list(_SCHEMAS)), default="spec")
def command(kind: str) -> None:
    """Print the JSON Schema of specs (the default), reports or known issues."""
    click.echo(json.dumps(_SCHEMAS[kind](), indent=2))
