"""The --txid option, for the commands that pick one transaction."""

import click


def read_txid(context: click.Context, parameter: click.Parameter, text: str | None) -> bytes | None:
    from script.hashes import from_hex

    try:
        return None if text is None else from_hex(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is no txid: a txid is 64 hex digits") from None
