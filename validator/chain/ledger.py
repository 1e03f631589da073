"""The serial step: applying blocks to the UTXO set, and taking them back. It touches bytes only."""

from collections.abc import Sequence
from time import perf_counter

from validator.chain.store import Store
from validator.chain.tree import Entry
from validator.consensus.effects import Effects
from validator.consensus.spending import overwrites_no_coin


class Ledger:
    """The coins as of `head`, which runs ahead of the validated tip while verdicts are owed."""

    def __init__(self, store: Store) -> None:
        self._coins, self._tree, self._network = store.coins, store.tree, store.network
        self.head = store.committed_tip
        self._overwritten: dict[Entry, dict[bytes, bytes]] = {}
        self.load_seconds = self.apply_seconds = 0.0

    def apply(self, entry: Entry, effects: Effects) -> list[bytes | None]:
        """Advance to `entry`, a child of the head, and return the coins that it spends.

        If any is missing it is None, and nothing changes: the block is invalid, but an earlier transaction
        may fail for another reason, so naming the reason is left to the worker.
        """
        started = perf_counter()
        coins = self._coins.take(effects.spends)
        taken = perf_counter()
        self.load_seconds += taken - started

        # BIP30 asks whether any new output is already in the set, which would cost a disk read for each.
        # Where BIP34 holds from height 1, no two coinbases of a chain are alike. So the first transaction to
        # repeat a txid is no coinbase, its inputs were all spent by the original, and one is now missing.
        # When none is missing there, BIP30 therefore holds.
        if not all(coins) or self._network.bip34 > 1:
            self._restore(effects.spends, coins)
            clashes = [point for point in (*effects.created, *effects.transient) if self._coins.get(point)]
            overwrites_no_coin(clashes, entry.height, self._bip34_block(entry), self._network)
            if not all(coins):
                return coins
            self._coins.take(effects.spends)
            if clashes:  # where Core leaves BIP30 out, the new coin replaces the old
                self._overwritten[entry] = _present(clashes, self._coins.take(clashes))

        self._coins.add(effects.created)
        self.head = entry
        self.apply_seconds += perf_counter() - taken
        return coins

    def confirm(self, entry: Entry) -> int:
        """The block is valid. Returns how many coins it overwrote. As in Core, they are gone for good."""
        return len(self._overwritten.pop(entry, ()))

    def revert(self, effects: Effects, coins: Sequence[bytes | None]) -> None:
        """Step back from the head, given its effects and the coins that it spent."""
        assert self.head.parent
        self._coins.take(list(effects.created))
        self._restore(effects.spends, coins)
        self._coins.add(self._overwritten.pop(self.head, {}))
        self.head = self.head.parent

    def _restore(self, outpoints: list[bytes], coins: Sequence[bytes | None]) -> None:
        self._coins.add(_present(outpoints, coins))

    def _bip34_block(self, entry: Entry) -> bytes | None:
        height = self._network.bip34
        return self._tree.ancestor(entry, height).hash if entry.height > height else None


def _present(outpoints: list[bytes], coins: Sequence[bytes | None]) -> dict[bytes, bytes]:
    return {point: coin for point, coin in zip(outpoints, coins, strict=True) if coin}
