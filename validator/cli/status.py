import click

from validator.cli.options import Settings, common_options
from validator.cli.output import show

# Without --json, only what a person looks for.
_SHOWN = (
    "network",
    "runtime_status",
    "active_writer_pid",
    "rpc_address",
    "sync_status",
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
@common_options
def command(settings: Settings) -> None:
    """Show where the node stands, running or not."""
    from validator.chain.status import read_status

    status = read_status(settings.datadir, settings.network.name)
    if settings.as_json:
        show(status, as_json=True)
    elif status["chainstate_status"] == "missing" and status["runtime_status"] == "not_running":
        click.echo(
            f"There is no chain in {settings.datadir / settings.network.name} yet: run `sync` or `import`."
        )
    else:
        show({name: status.get(name) for name in _SHOWN}, as_json=False)
