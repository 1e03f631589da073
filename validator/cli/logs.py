"""Where log lines go, and in what form."""

import logging
import sys
from pathlib import Path

CLEAR_LINE = "\r\x1b[K"
FILE_BYTES = 10 << 20
OLD_FILES = 5
DATED = "%(asctime)s %(levelname)s %(message)s"

_failures = logging.getLogger("t4node")
_failures.propagate = False
_failures.addHandler(logging.NullHandler())
_as_json = _is_daemon = False


def start_logging(as_json: bool = False, file: Path | None = None) -> None:
    """Lines always go to standard error, and also to `file`."""
    global _as_json
    _as_json = as_json
    # On a terminal, a log line takes the place of the progress line, which is then drawn again.
    prefix = CLEAR_LINE if draws_progress() else ""
    handlers: list[logging.Handler] = [logging.StreamHandler(sys.stderr)]
    handlers[0].setFormatter(_formatter(f"{prefix}%(message)s"))
    if file:
        handlers.append(_file_handler(file))
    logging.basicConfig(level=logging.INFO, handlers=handlers, force=True)
    _failures.handlers[1:] = handlers if as_json else handlers[1:]


def start_daemon_logging(to_console: bool, detailed: bool) -> None:
    """As with bitcoind, lines may go to standard output, and standard error stays silent."""
    global _is_daemon
    _is_daemon = True
    handler = logging.StreamHandler(sys.stdout) if to_console else logging.NullHandler()
    handler.setFormatter(_formatter(DATED))
    logging.basicConfig(level=logging.DEBUG if detailed else logging.INFO, handlers=[handler], force=True)


def log_to_file(file: Path) -> None:
    logging.getLogger().addHandler(_file_handler(file))


def _file_handler(file: Path) -> logging.Handler:
    from logging.handlers import RotatingFileHandler

    file.parent.mkdir(parents=True, exist_ok=True)
    handler = RotatingFileHandler(
        file, maxBytes=FILE_BYTES, backupCount=OLD_FILES, encoding="utf-8", errors="backslashreplace"
    )
    handler.setFormatter(_formatter(DATED))
    return handler


def draws_progress() -> bool:
    return sys.stderr.isatty() and not _as_json and not _is_daemon


def log_failure(message: str) -> bool:
    """Records what ended the command. False if that is still to be said on standard error, in plain words."""
    _failures.error("%s", message)
    return _as_json


def _formatter(layout: str) -> logging.Formatter:
    if not _as_json:
        return logging.Formatter(layout, "%Y-%m-%dT%H:%M:%S%z")
    from pythonjsonlogger.json import JsonFormatter

    names = {"levelname": "level", "name": "logger"}
    return JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time")
