"""The serial step: applying blocks to the UTXO set, and taking them back. It touches bytes only."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from time import perf_counter
from typing import NamedTuple

from validator.chain.store import Store
from validator.chain.tree import Entry
from validator.consensus.effects import Effects
from validator.consensus.spending import overwrites_no_coin


class _Applied(NamedTuple):
    """A block that has changed the coins and has no verdict yet."""

    entry: Entry
    effects: Effects
    coins: list[bytes | None]  # one for each of the effects' spends
    overwritten: dict[bytes, bytes]

    def earlier_values(self) -> Iterator[tuple[bytes, bytes | None]]:
        """Each outpoint that the block changed, and what stood there."""
        yield from zip(self.effects.spends, self.coins, strict=True)
        yield from self.overwritten.items()
        yield from ((point, None) for point in self.effects.created)


class Utxos:
    """The active chain and its coins.

    The *tip* is the last block that has passed every rule. Blocks are applied before their verdicts, so that
    the next can find its coins, and the last one applied is the *head*. The stored coins are the head's.
    """

    def __init__(self, store: Store) -> None:
        self._coins, self._tree, self._network = store.coins, store.tree, store.network
        self.head = store.committed_tip
        self.active = [self._tree.genesis, *self._tree.path(self._tree.genesis, self.head)]  # by height
        self.count = self._coins.count  # at the tip
        self.is_torn = False  # a change was cut short, so the coins are no block's and must not be saved
        self.load_seconds = self.apply_seconds = 0.0
        self._ahead: deque[_Applied] = deque()
        # For outpoints that the first `_indexed` of those blocks changed: their values before each change
        self._history: dict[bytes, list[bytes | None]] = {}
        self._indexed = 0

    @property
    def tip(self) -> Entry:
        return self.active[-1]

    def coin(self, outpoint: bytes) -> bytes | None:
        """The unspent output as of the tip. A block ahead of it is indexed once, and only if someone asks."""
        if self._indexed < len(self._ahead):
            for applied in islice(self._ahead, self._indexed, None):
                for point, coin in applied.earlier_values():
                    self._history.setdefault(point, []).append(coin)
            self._indexed = len(self._ahead)
        values = self._history.get(outpoint)
        return values[0] if values else self._coins.get(outpoint)

    def apply(self, entry: Entry, effects: Effects) -> list[bytes | None]:
        """Move the head to `entry`, its child, and return the coins that it spends.

        If any is missing it is None, and nothing changes: the block is invalid, but an earlier transaction
        may fail for another reason, so naming the reason is left to the worker.
        """
        started = perf_counter()
        self.is_torn = True
        coins = self._coins.take(effects.spends)
        taken = perf_counter()
        self.load_seconds += taken - started
        overwritten: dict[bytes, bytes] = {}

        # BIP30 asks whether any new output is already in the set, which would cost a disk read for each.
        # Where BIP34 holds from height 1, no two coinbases of a chain are alike. So the first transaction to
        # repeat a txid is no coinbase, its inputs were all spent by the original, and one is now missing.
        # When none is missing there, BIP30 therefore holds.
        if not all(coins) or self._network.bip34 > 1:
            self._coins.add(_present(effects.spends, coins))
            self.is_torn = False
            clashes = [point for point in (*effects.created, *effects.transient) if self._coins.get(point)]
            overwrites_no_coin(clashes, entry.height, self._bip34_block(entry), self._network)
            if not all(coins):
                return coins
            self.is_torn = True
            self._coins.take(effects.spends)
            # Where Core leaves BIP30 out, the new coin replaces the old.
            overwritten = _present(clashes, self._coins.take(clashes))

        self._coins.add(effects.created)
        self._ahead.append(_Applied(entry, effects, coins, overwritten))
        self.head, self.is_torn = entry, False
        self.apply_seconds += perf_counter() - taken
        return coins

    def confirm(self, entry: Entry) -> None:
        """The block after the tip is valid. As in Core, any coin that it overwrote is gone for good."""
        applied = self._ahead.popleft()
        assert applied.entry is entry
        self.active.append(entry)
        self.count += len(applied.effects.created) - len(applied.coins) - len(applied.overwritten)
        if self._indexed:
            self._indexed -= 1
            for point, _ in applied.earlier_values():
                del self._history[point][0]
                if not self._history[point]:
                    del self._history[point]

    def unwind(self) -> None:
        """Move the head back to the tip."""
        self._history, self._indexed = {}, 0
        self.is_torn = True
        while self._ahead:
            self._revert(self._ahead.pop())
        self.head, self.is_torn = self.tip, False

    def disconnect(self, effects: Effects, coins: Sequence[bytes]) -> None:
        """Step back from the tip, which must be the head, given its effects and the coins that it spent."""
        assert not self._ahead
        self.is_torn = True
        self._revert(_Applied(self.active.pop(), effects, [*coins], {}))
        self.head, self.count, self.is_torn = self.tip, self._coins.count, False

    def _revert(self, applied: _Applied) -> None:
        self._coins.take(list(applied.effects.created))
        self._coins.add(_present(applied.effects.spends, applied.coins) | applied.overwritten)

    def _bip34_block(self, entry: Entry) -> bytes | None:
        height = self._network.bip34
        return self._tree.ancestor(entry, height).hash if entry.height > height else None


def _present(outpoints: list[bytes], coins: Sequence[bytes | None]) -> dict[bytes, bytes]:
    return {point: coin for point, coin in zip(outpoints, coins, strict=True) if coin}
