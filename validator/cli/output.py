"""Results on standard output, failures on standard error, and the exit statuses."""

import json
import os
import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import IO, Any

import click

from validator.cli.logs import log_failure

DONE, INVALID, USAGE, ENVIRONMENT = 0, 1, 2, 3
INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


class Failure(click.ClickException):
    """Ends the command with a message. With `--json`, the message is also the one object printed."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.exit_code = status  # type: ignore[misc]
        context = click.get_current_context(silent=True)
        self._as_json = bool(context and context.meta.get("json"))

    def show(self, file: IO[Any] | None = None) -> None:
        if not log_failure(self.message):
            super().show(file)
        if self._as_json:
            click.echo(json.dumps({"error": self.message}))


def explain(error: Exception) -> Failure:
    from storage.blockfiles import UnreadableInput
    from storage.errors import DatadirRefused, StorageError
    from validator.chain.workers import WorkerDied
    from validator.cli.config.kinds import ConfigError
    from validator.evidence.documents import BadDocument

    if isinstance(error, UnreadableInput | DatadirRefused | BadDocument | ConfigError):
        return Failure(str(error), USAGE)
    if isinstance(error, StorageError | WorkerDied):
        return Failure(str(error), ENVIRONMENT)
    if isinstance(error, OSError) and error.errno:
        where = f": {error.filename}" if error.filename else ""
        return Failure(os.strerror(error.errno) + where, ENVIRONMENT)
    # A bug. Python's own status for one would be 1, which here means that something was judged invalid.
    sys.excepthook(type(error), error, error.__traceback__)
    return Failure(f"internal error, and no verdict on any block: {error!r}", ENVIRONMENT)


def to_json(value: Any, indent: int | None = None) -> str:
    # An amount has at most 16 digits and is below 2**25, so the nearest float prints back the same digits.
    return json.dumps(value, indent=indent, default=lambda x: float(x) if isinstance(x, Decimal) else str(x))


def show(result: Mapping[str, Any], as_json: bool) -> None:
    """One JSON object, or a line for each field that has a value."""
    if as_json:
        click.echo(to_json(result))
        return
    fields = {name: value for name, value in result.items() if value not in (None, [], {})}
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        text = to_json(value) if isinstance(value, dict | list | bool) else value
        click.echo(f"{name:<{width}}  {f'{text:f}' if isinstance(text, Decimal) else text}")
