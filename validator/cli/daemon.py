"""The `t4noded` command: the node of `t4node run`, behind bitcoind's arguments, files and exit statuses."""

import logging
import os
import signal
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from storage.datadir import LOCK_PATIENCE, Datadir
from validator.cli.collector import whole_process
from validator.cli.config.honoured import GROUPS
from validator.cli.config.kinds import ConfigError
from validator.cli.config.resolve import KNOWN, file_option, read_configuration, resolve
from validator.cli.config.sources import Sources
from validator.cli.logs import log_to_file, start_daemon_logging
from validator.cli.output import INTERRUPTED, explain
from validator.consensus.headers import MAX_FUTURE_TIME
from validator.node.settings import NodeSettings

if TYPE_CHECKING:
    from validator.chain.tree import Entry
    from validator.cli.session import OpenChain

FAILED = 1  # bitcoind has one status for every failure

log = logging.getLogger(__name__)


def main() -> None:
    on_hang_up = signal.signal(signal.SIGHUP, signal.SIG_IGN)  # logrotate sends it to bitcoind
    try:
        with whole_process():
            _launch(sys.argv[1:])
    except KeyboardInterrupt:  # before the node listens for signals
        sys.exit(INTERRUPTED)
    except Exception as error:
        message = (
            str(error) if isinstance(error, ConfigError | click.ClickException) else explain(error).message
        )
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(FAILED)
    finally:
        signal.signal(signal.SIGHUP, on_hang_up)


def _launch(arguments: list[str]) -> None:
    sources = Sources(KNOWN)
    sources.read_arguments(arguments)
    if any(map(sources.is_set, ("help", "h", "?", "help-debug"))):
        return print(usage())
    if sources.switch("version", False):
        from importlib.metadata import version

        from script.build import build_name

        return print(f"t4noded version {version('t4node')}\nbuild: {build_name()}")
    datadir = read_configuration(sources)
    if sources.value("datadir") and not datadir.is_dir():
        raise ConfigError(f'Specified data directory "{sources.value("datadir")}" does not exist.')
    settings = resolve(sources, datadir.absolute())
    if log_file := file_option(sources, "debuglogfile", "debug.log"):
        settings = replace(settings, log_file=settings.folder / log_file)
    for warning in sources.warnings:
        print(warning, file=sys.stderr)

    in_background = sources.switch("daemon", False) or sources.switch("daemonwait", False)
    on_ready = _fork_into_background() if in_background else lambda: None
    detailed = sources.values("debug")[-1:] not in ([], ["0"], ["none"])
    start_daemon_logging(sources.switch("printtoconsole", not in_background), detailed)

    from validator.cli.serving import run_node

    if settings.network.is_mockable:
        _adopt_activations(settings)
    run_node(settings, partial(_while_open, settings, sources), on_ready)


def _adopt_activations(settings: NodeSettings) -> None:
    """As with bitcoind, each start places regtest's soft forks, and stored blocks keep their verdicts."""
    datadir, heights = Datadir(settings.datadir, settings.network.name), settings.network.activations
    if (marker := datadir.read_marker()) and not heights.items() <= marker.items():
        datadir.lock(LOCK_PATIENCE)
        try:
            datadir.write_marker({name: marker[name] for name in marker.keys() - {"checksum"}} | heights)
        finally:
            datadir.unlock()


@contextmanager
def _while_open(settings: NodeSettings, sources: Sources, opened: "OpenChain") -> Iterator[None]:
    """Keeps the log and the process id, which may be written only once the directory is locked."""
    if settings.log_file:
        log_to_file(settings.log_file)
    for note in sources.notes:
        log.warning("%s", note)
    pid_file: Path | None = file_option(sources, "pid", "bitcoind.pid")
    if pid_file:
        (settings.folder / pid_file).write_text(f"{os.getpid()}\n")
    try:
        _check_the_clock(opened.chain.tip, settings.mock_time or opened.chain.clock())
        yield
    except Exception as error:
        log.error("stopping: %s", error)
        raise
    finally:
        if pid_file:
            (settings.folder / pid_file).unlink(missing_ok=True)


def _check_the_clock(tip: "Entry", now: float) -> None:
    """With a clock this far behind, every new block would be refused as too early."""
    if tip.height and tip.time > now + MAX_FUTURE_TIME:
        raise ConfigError(
            f"the stored tip is dated {(tip.time - now) / 3600:,.1f} hours in the future. Check the "
            "computer's clock, or on regtest give -mocktime"
        )


def _fork_into_background() -> Callable[[], None]:
    """Returns in the child, which calls the result once it is ready. The parent then exits 0."""
    reader, writer = os.pipe()
    if os.fork():
        os.close(writer)
        if not os.read(reader, 1):  # the child has said why
            sys.exit(FAILED)
        print("t4node starting")
        sys.exit(0)
    os.close(reader)
    os.setsid()
    # Workers must not inherit the caller's pipes, or a caller that reads them to the end would wait for ever.
    sys.stderr = errors = open(os.dup(2), "w", buffering=1)  # noqa: SIM115
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)

    def let_go() -> None:
        os.dup2(nowhere, errors.fileno())
        os.write(writer, b"!")
        os.close(writer)

    return let_go


def usage() -> str:
    lines = [
        "Usage: t4noded [options]",
        "",
        "A Bitcoin node for testnet4, testnet3 and regtest that takes bitcoind's options and bitcoin.conf.",
        "A switch is turned off with -noNAME or -NAME=0. Defaults are in parentheses. Core's other",
        "options are ignored where that is harmless, and refused by name where it is not.",
    ]
    for heading, options in GROUPS.items():
        lines += ["", f"{heading}:"]
        for option in options:
            written = f"-{option.name}={option.metavar}" if option.metavar else f"-{option.name}"
            text = option.help + " Repeatable." * option.many
            lines.append(
                textwrap.fill(text, 100, initial_indent=f"  {written:<31} ", subsequent_indent=" " * 34)
            )
    return "\n".join(lines)
