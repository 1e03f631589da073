"""A `t4node` command's options, laid over the bitcoin.conf in its data directory."""

from collections.abc import Mapping
from pathlib import Path

import click
from click.core import ParameterSource

from validator.cli.config.resolve import KNOWN, read_configuration
from validator.cli.config.sources import Sources
from validator.cli.options import Settings


def configured(settings: Settings, given: Mapping[str, str | tuple[str, ...] | None]) -> tuple[Sources, Path]:
    """The sources and the data directory. The file selects the network only if `--network` does not."""
    context, sources = click.get_current_context(), Sources(KNOWN)
    chosen = {
        name: value
        for name, value in context.params.items()
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT
    }
    shared = {name: chosen.get(name) for name in ("datadir", "workers", "dbcache", "testactivationheight")}
    for name, value in {**shared, **given}.items():
        if value is not None:
            sources.command_line[name] += map(str, value) if isinstance(value, tuple) else [str(value)]
    chain = settings.network.chain_name
    return sources, read_configuration(sources, chain if "network" in chosen else None, chain)
