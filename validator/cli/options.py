"""The options that every command shares. Each may also come from a T4NODE_* variable."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from validator.chain.defaults import default_resources
from validator.cli.logs import start_logging
from validator.consensus.networks import NETWORKS, REGTEST, TESTNET4, Network

MAX_WORKERS = 64

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


@dataclass(frozen=True)
class Settings:
    network: Network
    given_datadir: Path | None
    workers: int
    dbcache: int
    as_json: bool

    @property
    def datadir(self) -> Path:
        return self.given_datadir or default_datadir()

    @property
    def other_networks(self) -> str:
        """A sentence that names the other chains in the data directory, or nothing if there are none."""
        from storage.datadir import MARKER

        others = [
            name
            for name in NETWORKS
            if name != self.network.name and os.path.exists(self.datadir / name / MARKER)
        ]
        choices = " or ".join(f"--network {name}" for name in others)
        return f"The data directory holds {' and '.join(others)}: give {choices}." if others else ""

    def is_inside_state(self, path: Path) -> bool:
        return path.resolve().is_relative_to((self.datadir / self.network.name).resolve())


def default_datadir() -> Path:
    from platformdirs import user_data_path

    return user_data_path("t4node", appauthor=False)


def option(name: str, *declarations: str, **attributes: Any) -> Decorator:
    """A click option that T4NODE_<NAME> can also set."""
    variable = "T4NODE_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, *declarations, envvar=variable, **attributes)


to_height_option = option(
    "--to-height", type=click.IntRange(0), metavar="N", help="Stop at this height instead of the tip."
)


def _shared(validates: bool) -> list[Decorator]:
    """A command that validates no block still accepts the options for that, but does not list them."""
    return [
        option(
            "--network",
            type=click.Choice(list(NETWORKS)),
            help="[default: the one that DIR/bitcoin.conf selects, or testnet4]",
        ),
        option(
            "--datadir",
            type=click.Path(file_okay=False, path_type=Path),
            metavar="DIR",
            help="State goes in DIR/<network>.  [default: the platform's data directory]",
        ),
        option(
            "--workers",
            type=click.IntRange(0, MAX_WORKERS),
            hidden=not validates,
            metavar="N",
            help="Worker processes; 0 works in this one.  [default: one a core]",
        ),
        option(
            "--dbcache",
            type=click.IntRange(1),
            hidden=not validates,
            metavar="MIB",
            help="Memory for the coin cache.  [default: up to 1024, by the memory there is]",
        ),
        option(
            "--testactivationheight",
            multiple=True,
            hidden=not validates,
            metavar="NAME@H",
            help="On regtest, start bip34, dersig, cltv, csv or segwit at height H. Repeatable.",
        ),
        option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
        option(
            "--log-file",
            type=click.Path(dir_okay=False, path_type=Path),
            hidden=not validates,
            metavar="FILE",
            help="Also log to this file, which is rotated.",
        ),
        option(
            "--log-format",
            type=click.Choice(["text", "json"]),
            hidden=not validates,
            default="text",
            show_default=True,
        ),
    ]


def _configured_network(datadir: Path) -> str:
    if not os.path.exists(datadir / "bitcoin.conf"):
        return TESTNET4.name
    from validator.cli.config.sources import CHAIN_OPTIONS, Sources

    sources = Sources(CHAIN_OPTIONS)
    sources.read_files(datadir, default_chain=TESTNET4.chain_name)
    return sources.network.name


def reading_options(function: Callable[..., None]) -> Callable[..., None]:
    return common_options(function, validates=False)


def common_options(function: Callable[..., None], validates: bool = True) -> Callable[..., None]:
    """Adds the shared options, and passes them on as a first argument of type Settings."""

    @functools.wraps(function)
    def run(
        network: str | None,
        datadir: Path | None,
        workers: int | None,
        dbcache: int | None,
        testactivationheight: tuple[str, ...],
        as_json: bool,
        log_file: Path | None,
        log_format: str,
        **others: Any,
    ) -> None:
        click.get_current_context().meta["json"] = as_json
        datadir = datadir and datadir.expanduser()
        network = network or _configured_network(datadir or default_datadir())
        if testactivationheight and network != REGTEST.name:
            raise click.UsageError("--testactivationheight needs --network regtest")
        try:
            rules = NETWORKS[network].with_activations(testactivationheight)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--testactivationheight") from None
        fitted = default_resources(workers)
        settings = Settings(rules, datadir, fitted.workers, dbcache or fitted.dbcache, as_json)
        log_file = log_file and log_file.expanduser()
        if log_file and settings.is_inside_state(log_file):
            raise click.UsageError(f"{log_file} is inside the node's own directory; log elsewhere")
        start_logging(log_format == "json", log_file)
        function(settings, **others)

    command: Callable[..., None] = run
    for add in reversed(_shared(validates)):
        command = add(command)
    return command


def range_options(function: Callable[..., None]) -> Callable[..., None]:
    height = click.IntRange(0)
    first = click.option("--from", "first", type=height, default=0, metavar="H", help="[default: 0]")
    last = click.option("--to", "last", type=height, metavar="H", help="[default: the tip]")
    return first(last(function))


def checked_range(first: int, last: int | None, tip_height: int) -> tuple[int, int]:
    if max(first, last or 0) > tip_height:
        raise click.UsageError(f"height {max(first, last or 0)} is above the validated tip, {tip_height}")
    if last is not None and first > last:
        raise click.UsageError(f"--from {first} is above --to {last}")
    return first, tip_height if last is None else last
