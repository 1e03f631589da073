import click

from validator.cli.options import Settings, reading_options
from validator.cli.output import show


@click.command()
@click.option("--muhash", is_flag=True, help="Also compute MuHash3072, which takes much longer.")
@reading_options
def command(settings: Settings, muhash: bool) -> None:
    """Hash the UTXO set as Core's gettxoutsetinfo does."""
    from validator.chain.stats import utxo_stats
    from validator.cli.running import running_node
    from validator.cli.session import reading

    with running_node(settings) as node:
        if node:
            stats = node.utxo_stats(muhash)
        else:
            with reading(settings) as chain:
                stats = utxo_stats(chain.store.coins.snapshot(), muhash)
    names = ["height", "bestblock", "txouts", "total_amount", "hash_serialized_3"] + ["muhash"] * muhash
    show({name: getattr(stats, name) for name in names}, settings.as_json)
