"""The `t4node` command: finds the subcommand, and turns failures into messages and exit statuses."""

import gc
import importlib
import os
import sys
from typing import Any

import click

from validator.cli.output import ENVIRONMENT, INTERRUPTED, PIPE_CLOSED, USAGE, Failure

GC_THRESHOLDS = (100_000, 50, 100)  # the chain keeps millions of objects, and frees few cycles

# Each is the `command` of a module here, loaded only when needed.
COMMANDS = {
    "demo": "demo",
    "sync": "sync",
    "run": "run",
    "import": "importing",
    "export": "export",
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


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"validator.cli.{COMMANDS[cmd_name]}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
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
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception as error:
            raise _explain(error) from error


def _explain(error: Exception) -> Failure:
    from storage.blockfiles import UnreadableInput
    from storage.errors import DatadirRefused, StorageError
    from validator.chain.workers import WorkerDied
    from validator.evidence.documents import BadDocument

    if isinstance(error, UnreadableInput | DatadirRefused | BadDocument):
        return Failure(str(error), USAGE)
    if isinstance(error, StorageError | WorkerDied):
        return Failure(str(error), ENVIRONMENT)
    if isinstance(error, OSError) and error.errno:
        where = f": {error.filename}" if error.filename else ""
        return Failure(os.strerror(error.errno) + where, ENVIRONMENT)
    # A bug. Python's own status for one would be 1, which here means that something was judged invalid.
    sys.excepthook(type(error), error, error.__traceback__)
    return Failure(f"internal error, and no verdict on any block: {error!r}", ENVIRONMENT)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="t4node")
def cli() -> None:
    """A Bitcoin testnet4 consensus validator node.

    Exit status: 0 done; 1 something was judged invalid, or a gate failed; 2 wrong usage or unreadable input;
    3 the environment (data directory in use, disk full, no peer).
    """


def main() -> None:
    gc.set_threshold(*GC_THRESHOLDS)
    cli(prog_name="t4node")
