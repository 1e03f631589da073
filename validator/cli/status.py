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
    show(status if settings.as_json else {name: status.get(name) for name in _SHOWN}, settings.as_json)
