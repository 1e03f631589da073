"""How `verify-tx`, `trace` and `corpus` reach the chain, and the options that the first two share."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache, cached_property
from typing import TYPE_CHECKING

import click

from validator.cli.options import Settings
from validator.cli.output import USAGE, Failure, explain

if TYPE_CHECKING:
    from validator.chain.chain import Chain
    from validator.indexes.transactions import TxidIndex
    from validator.spends.inquiry import Inquiry
    from validator.spends.lookup import Located, SpendSource
    from validator.spends.records import Line, Record


@contextmanager
def open_spend_source(settings: Settings) -> Iterator["SpendSource"]:
    from validator.cli.running import running_node
    from validator.cli.session import reading
    from validator.spends.lookup import NotStored, StoredSpends

    with running_node(settings) as node, ExitStack() as stack:
        try:
            if node:
                yield node
            else:
                chain = stack.enter_context(reading(settings))
                yield StoredSpends(chain, _locator(chain, stack))
        except NotStored as error:
            raise Failure(str(error), USAGE) from None


def _locator(chain: "Chain", stack: ExitStack) -> Callable[[bytes], "Located | None"]:
    """Uses the txid index as far as it reaches, and never makes one."""

    @cache
    def index() -> "TxidIndex | None":
        from validator.chain.inspection import INDEXES
        from validator.indexes.transactions import TxidIndex

        exists = (chain.store.datadir.path / INDEXES / TxidIndex.folder).exists()
        return stack.enter_context(closing(TxidIndex(chain))) if exists else None

    def locate(txid: bytes) -> "Located | None":
        from validator.spends.lookup import Located

        found = (txids := index()) and txids.find(txid)
        return Located(found.raw, found.block.hash) if found else None

    return locate


class ChainAtHand(ExitStack):
    """Opens the chain when it is first asked for. If there is none to be had, `absence` says why."""

    def __init__(self, settings: Settings, is_wanted: bool, height: int | None) -> None:
        super().__init__()
        self._settings, self._is_wanted, self._height = settings, is_wanted, height
        self.absence = Failure("--no-chain is given", USAGE)

    @cached_property
    def source(self) -> "SpendSource | None":
        settings = self._settings
        if not self._is_wanted:
            return None
        if not os.path.exists(folder := settings.datadir / settings.network.name):  # spares the imports
            advice = (
                f". {others}" if (others := settings.other_networks) else "; run `sync` or `import` first"
            )
            self.absence = Failure(f"there is no chain in {folder}{advice}", USAGE)
            return None
        try:
            return self.enter_context(open_spend_source(settings))
        except Exception as error:  # a transaction that brings its prevouts is still judged
            self.absence = error if isinstance(error, Failure) else explain(error)
            click.echo(f"The chain cannot be used: {self.absence.message}", err=True)
            return None

    def transaction_of(self, record: "Record", inquiry: "Inquiry") -> "Line":
        """Raises Failure unless the record holds a transaction, or names one that can be found."""
        from script.hashes import to_hex
        from validator.spends.records import Line

        if isinstance(record, Line):
            return record
        if not record.txid:
            raise Failure(record.problem, USAGE)
        if line := inquiry.fetch(record):
            return line
        if self.source and self._height is not None:
            where = f"no transaction after the coinbase of block {self._height}"
            raise Failure(f"{where} has txid {to_hex(record.txid)}", USAGE)
        if self.source and (height := self.source.height_of(record.txid)) is not None:
            problem = f"{to_hex(record.txid)} is not a txid but the hash of block {height}"
            raise Failure(f"{problem}; give what `getblock` prints for it", USAGE)
        why = "neither the pool nor a txid index has it" if self.source else self.absence.message
        advice = "give the transaction's hex" if record.number else "give FILE, or the transaction's hex"
        advice += ", or --height with the block that holds it" * bool(self.source)
        message = f"{to_hex(record.txid)} is only a txid, and {why.rstrip('.')}. Instead, {advice}"
        raise Failure(message, USAGE if self.source else self.absence.exit_code)


def _read_hashes(
    context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]
) -> tuple[bytes, ...]:
    try:
        values = [bytes.fromhex(text) for text in texts]
    except ValueError:
        values = [b""]
    if parameter.name == "internal_keys":  # a compressed key stands for its x
        values = [value[1:] if len(value) == 33 else value for value in values]
    if any(len(value) != 32 for value in values):
        raise click.BadParameter("give 64 hex digits")
    return tuple(values)


def spend_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passed on as `height`, `no_chain`, `internal_keys` and `merkle_roots`."""
    for option in (
        click.option(
            "--merkle-root",
            "merkle_roots",
            multiple=True,
            callback=_read_hashes,
            metavar="HEX",
            help="The root of such a key's script tree. Repeatable.",
        ),
        click.option(
            "--internal-key",
            "internal_keys",
            multiple=True,
            callback=_read_hashes,
            metavar="HEX",
            help="A taproot internal key, to test a failed signature for a wrong tweak. Repeatable.",
        ),
        click.option("--no-chain", is_flag=True, help="Use only the input, even if there is a chain."),
        click.option(
            "--height",
            type=click.IntRange(0),
            metavar="H",
            help="Also look in the stored block at this height, for a confirmed transaction.",
        ),
    ):
        command = option(command)
    return command
