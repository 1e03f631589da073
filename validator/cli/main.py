"""The `t4node` command: finds the subcommand, and turns failures into messages and exit statuses."""

import importlib
import os
import re
import sys
from typing import Any

import click

from script.build import build_name
from validator.cli.collector import whole_process
from validator.cli.output import INTERRUPTED, PIPE_CLOSED, Failure, explain

# Each is the `command` of a module here, loaded only when needed.
COMMANDS = {
    "demo": "demo",
    "sync": "sync",
    "run": "run",
    "rpc": "rpc",
    "import": "importing",
    "export": "export",
    "figures": "figures",
    "replay": "replay",
    "rebuild": "rebuild",
    "status": "status",
    "utxo-stats": "utxo_stats",
    "verify-tx": "verify_tx",
    "trace": "trace",
    "lane": "lane",
    "corpus": "corpus",
    "blocker": "blocker",
    "evidence": "evidence",
}
_NETWORK_NAMES = {"regtest": "regtest", "testnet4": "testnet4", "testnet3": "testnet3", "testnet": "testnet3"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"validator.cli.{COMMANDS[cmd_name]}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            _refuse_cores_style(error, ctx)
            message = f"options follow the command, as in `t4node COMMAND {error.option_name}`"
            raise click.UsageError(message, ctx) from None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise Failure("interrupted", INTERRUPTED) from None
        except BrokenPipeError:  # as after `| head`; click would exit 1, which here is a verdict
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
            sys.exit(PIPE_CLOSED)
        except click.NoSuchOption as error:
            _refuse_cores_style(error, ctx)
            raise
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception as error:
            raise explain(error) from error


def _refuse_cores_style(error: click.NoSuchOption, ctx: click.Context) -> None:
    """click reads -regtest as the letters -r, -e and so on, and complains of the first."""
    for argument in ctx.meta["arguments"]:
        name, _, value = argument.partition("=")
        if not name.startswith(error.option_name):
            continue
        if network := _NETWORK_NAMES.get(value if name.lstrip("-") == "chain" else name.lstrip("-")):
            advice = f"`t4node COMMAND --network {network}`"
        elif re.fullmatch("-[a-z][a-z0-9-]{2,}", name):
            advice = f"`t4node COMMAND -{name}`, with two dashes"
        else:
            continue
        raise click.UsageError(f"{name} is in the style that `t4noded` takes. Here, write {advice}", ctx)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="t4node", message=f"%(prog)s, version %(version)s\nbuild: {build_name()}")
def cli() -> None:
    """A Bitcoin testnet4 consensus validator node.

    Exit status: 0 done; 1 something was judged invalid, or a gate failed; 2 wrong usage or unreadable input;
    3 the environment (data directory in use, disk full, no peer).
    """


def main() -> None:
    with whole_process():
        cli(prog_name="t4node")
