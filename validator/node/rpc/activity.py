"""`getdescriptoractivity`: what some descriptors received and spent, in given blocks and in the mempool."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import compress, count
from typing import Any

import trio

from script.coin import amount_of, script_of
from script.hashes import to_hex
from script.transaction import Transaction
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Describer, Facts, amount, describe_outpoint
from validator.node.rpc.descriptors import scripts_to_find
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.stored import StoredBlock, read_block
from validator.node.rpc.work import work_on

_FEW = 50  # scripts
_TURN = 200  # transactions of the mempool that are read before other tasks get the loop


class _Watch:
    """Tells the events of a transaction that touch some scripts."""

    def __init__(self, scripts: Collection[bytes], describer: Describer) -> None:
        self._scripts, self._describe = scripts, describer.script

    def in_block(self, stored: StoredBlock) -> list[Facts]:
        if len(self._scripts) <= _FEW and not self._may_touch(stored):
            return []
        place = {"blockhash": to_hex(stored.entry.hash), "height": stored.entry.height}
        return [
            event
            for index in self._touching(stored)
            for event in self.events(stored.transaction(index), stored.coins_of(index), place)
        ]

    def _touching(self, stored: StoredBlock) -> list[int]:
        """The numbers of the transactions that have an event. Only those are parsed."""
        columns, is_watched = stored.columns, self._scripts.__contains__
        inputs = compress(count(1), map(is_watched, map(script_of, stored.coins)))  # 0 is the coinbase's
        outputs = compress(count(), map(is_watched, columns.scripts))
        spending = {bisect_right(columns.first_inputs, each) - 1 for each in inputs}
        return sorted(spending.union(bisect_right(columns.first_outputs, each) - 1 for each in outputs))

    def _may_touch(self, stored: StoredBlock) -> bool:
        """Most blocks have nothing for a wallet, and searching their bytes is quicker than parsing them."""
        is_paid = any(script in stored.raw for script in self._scripts)
        return is_paid or any(script_of(coin) in self._scripts for coin in stored.undo)

    def events(self, tx: Transaction, coins: Sequence[bytes | None], place: Facts) -> Iterator[Facts]:
        for index, coin in enumerate(coins):
            if coin and (script := script_of(coin)) in self._scripts:
                yield {
                    "type": "spend",
                    "amount": amount(amount_of(coin)),
                    **place,
                    "spend_txid": to_hex(tx.txid),
                    "spend_vin": index,
                    **{
                        f"prevout_{name}": value
                        for name, value in describe_outpoint(tx.outpoints[index]).items()
                    },
                    "prevout_spk": self._describe(script),
                }
        for index, script in enumerate(tx.script_pubkeys):
            if script in self._scripts:
                yield {
                    "type": "receive",
                    "amount": amount(tx.amounts[index]),
                    **place,
                    "txid": to_hex(tx.txid),
                    "vout": index,
                    "output_spk": self._describe(script),
                }


async def getdescriptoractivity(
    context: Context, blockhashes: list[str], scanobjects: list[Any], include_mempool: bool = True
) -> Facts:
    """Each output that the scan objects (see scantxoutset) received or spent in these blocks of the active
    chain, oldest first, and then in the mempool."""
    entries = {}
    for entry in map(context.entry, blockhashes):
        if not context.view.is_active(entry):
            raise RpcError(ErrorCode.INVALID_PARAMETER, "Block is not in main chain")
        entries[entry.height] = entry
    watch, events = _Watch(await scripts_to_find(context, scanobjects), Describer(context.network)), []
    for height in sorted(entries):
        stored = read_block(context, entries[height])
        events += await work_on(context, len(stored.raw) // 4, partial(watch.in_block, stored), on_block=True)
        await trio.lowlevel.checkpoint()
    if include_mempool:
        pool = context.node.pool
        for number, waiting in enumerate(sorted(pool.by_txid.values(), key=pool.mining_key), 1):
            if waiting.txid in pool.by_txid:  # it may have left since the list was made
                tx = waiting.parse()
                events += watch.events(tx, list(map(pool.coin, tx.outpoints)), {})
            if not number % _TURN:
                await trio.lowlevel.checkpoint()
    return {"activity": events}


CALLS = [Call(getdescriptoractivity, lasting=True)]
