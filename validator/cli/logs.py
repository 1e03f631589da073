"""Where log lines go."""

import logging
import sys

CLEAR_LINE = "\r\x1b[K"


def start_logging() -> None:
    # On a terminal, a log line takes the place of the progress line, which is then drawn again.
    prefix = CLEAR_LINE if sys.stderr.isatty() else ""
    logging.basicConfig(level=logging.INFO, format=f"{prefix}%(message)s", stream=sys.stderr, force=True)
