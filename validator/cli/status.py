import click

from validator.cli.options import Settings, reading_options
from validator.cli.output import show

# Without --json, only what a person looks for.
_SHOWN = (
    "network",
    "runtime_status",
    "active_writer_pid",
    "rpc_address",
    "sync_status",
    "sync_cause",
    "header_height",
    "stored_block_height",
    "validated_height",
    "validated_hash",
    "chainstate_status",
    "chainstate_utxo_count",
    "chainstate_backend_path",
    "current_blocker",
    "last_error",
)


@click.command()
@reading_options
def command(settings: Settings) -> None:
    """Show where the node stands, running or not."""
    from validator.chain.status import read_status

    status = read_status(settings.datadir, settings.network.name)
    if settings.as_json:
        show(status, as_json=True)
    elif status["chainstate_status"] == "missing" and status["runtime_status"] == "not_running":
        advice = f". {others}" if (others := settings.other_networks) else " yet: run `sync` or `import`."
        click.echo(f"There is no chain in {settings.datadir / settings.network.name}{advice}")
    else:
        if status["last_error"] == status["sync_cause"]:
            status["last_error"] = None  # once is enough
        show({name: status.get(name) for name in _SHOWN}, as_json=False)
