"""The `opcheck` command. Each subcommand is a module, imported only when it is called."""

from __future__ import annotations

import importlib
import sys
import traceback
from functools import partial

import click

from opcheck import __version__
from opcheck.cli import streams
from opcheck.errors import ExitCode, OpcheckError, did_you_mean

#: Name -> (module with a `command`, summary). The summaries are here so that --help imports nothing.
_COMMANDS = {
    "run": ("run", "Check operators on backends and write a report."),
    "diff": ("diff", "Show what changed between two reports."),
    "report": ("report", "Render reports as a table, Markdown, HTML, JUnit or CSV."),
    "explain": ("explain", "Shrink a finding and write a standalone reproducer."),
    "known": ("known", "Draft a known-issues file from a report."),
    "merge": ("merge", "Join the reports of a sharded run."),
    "sweep": ("sweep", "Try every input of a unary operator."),
    "fuzz": ("fuzz", "Search for faults with random calls, for a time."),
    "watch": ("watch", "Judge a running program's calls, and name the first wrong one."),
    "kernelbench": ("kernelbench", "Check a KernelBench solution against its problem."),
    "onnx": ("onnx", "Name the first node of an ONNX model that ONNX Runtime gets wrong."),
    "msprobe": ("msprobe", "Judge the calls in an msprobe dump, with no device."),
    "coverage": ("coverage", "Say which of a backend's native operators the specs reach."),
    "capture": ("capture", "Record a program's operator calls as specs."),
    "import": ("import_tests", "Turn torch_npu test files or an msprobe dump into specs."),
    "list": ("list_specs", "List specs or their cases."),
    "validate": ("validate", "Check spec files without running them."),
    "backends": ("backends", "Say which backends are available here."),
    "schema": ("schema", "Print the JSON Schema of specs, reports or known issues."),
}


def _load(name: str) -> click.Command:
    return importlib.import_module(f"opcheck.cli.{_COMMANDS[name][0]}").command


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            ctx.fail(f"no command {cmd_name!r}{did_you_mean(cmd_name, _COMMANDS)}")
        from opcheck.cli.defaults.command import WithDefaults

        return WithDefaults(cmd_name, {name: partial(_load, name) for name in _COMMANDS})

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="opcheck")
def cli() -> None:
    """Tell whether operators compute the right numbers on a backend."""


def main() -> None:
    with streams.guarded() as output:
        code = _exit_code()
        output.flush()
        if output.lost:
            click.echo(f"opcheck: cannot write to standard output: {output.lost}", err=True)
            code = code if code in (ExitCode.INTERNAL, ExitCode.INTERRUPTED) else ExitCode.USAGE
    sys.exit(code)


def _exit_code() -> int:
    """A command returns its exit code, or None for a clean one."""
    try:
        return int(cli.main(prog_name="opcheck", standalone_mode=False) or ExitCode.CLEAN)
    except click.ClickException as error:
        error.show()
        return ExitCode.USAGE
    except OpcheckError as error:
        for line in (error, *error.notes):
            click.echo(f"opcheck: {line}", err=True)
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return ExitCode.INTERRUPTED
    except Exception:
        traceback.print_exc()
        click.echo("opcheck: this is a fault in opcheck itself, not in what it checks", err=True)
        return ExitCode.INTERNAL
