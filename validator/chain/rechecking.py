"""Judging a stored block again while the chain goes on with its own work.

As in a replay, the coins that it spent come from its undo data.
"""

from typing import NamedTuple

from script.block import Header, header_of
from script.curve import Verifier
from script.hashes import to_hex
from storage.errors import Damaged
from validator.chain.chain import Chain
from validator.chain.examined import examine, examine_ahead
from validator.chain.jobs import is_small
from validator.chain.pipeline import times_before
from validator.chain.tasks import Task
from validator.chain.tree import Entry
from validator.consensus.blocks import Position
from validator.consensus.effects import Effects
from validator.consensus.headers import check_header_in_context
from validator.consensus.networks import Network
from validator.consensus.rejection import Rejection


class Rechecked(NamedTuple):
    effects: Effects
    transactions: int
    inputs: int


def recheck(chain: Chain, entry: Entry, with_spending: bool) -> Task[Rechecked]:
    """For a connected block other than genesis. The task's result raises Rejection or Damaged."""
    view, network = chain.view, chain.network

    def begin(_: None) -> Task[Rechecked]:
        assert entry.parent
        raw, position = view.read_block(entry), Position(entry.height, entry.parent.median_time())
        if header_of(raw) != entry.header:
            raise Damaged(f"{entry} is damaged: another block is stored in its place")
        check_header_in_context(Header.parse(raw), entry.parent, network, chain.clock())

        def find_coins(found: Rechecked) -> Task[Rechecked]:
            coins = view.read_undo(entry)
            if len(coins) != len(found.effects.spends):
                raise Damaged(f"the undo data of {entry} is not that block's")
            if not with_spending:
                return Task.of(found)
            times = times_before(
                found.effects, coins, entry.height, lambda height: view.ancestor(entry, height)
            )
            is_quick = is_small(len(raw)) and not found.inputs
            spent = chain.delegate(_spend, raw, position, network, coins, times, unless=is_quick)
            return spent.then(lambda _: found)

        return chain.delegate(_examine, raw, position, network, unless=is_small(len(raw))).then(find_coins)

    return Task.of(None).then(begin)


def describe_failure(entry: Entry, failure: Rejection | Damaged) -> dict[str, object]:
    """For a report: the failure's fields, and one line about it."""
    if isinstance(failure, Rejection):
        failure.height, failure.block_hash = entry.height, entry.hash
        return {"failure": failure.to_json(), "message": str(failure)}
    where = {"height": entry.height, "block_hash": to_hex(entry.hash)}
    return {"failure": where | {"reason": "damaged", "detail": str(failure)}, "message": str(failure)}


# The rest runs in a worker, unless it is quick.


def _examine(raw: bytes, position: Position, network: Network) -> Rechecked:
    examined = examine_ahead(raw, position, network)
    transactions = examined.block.transactions
    return Rechecked(examined.effects, len(transactions), sum(len(tx.outpoints) for tx in transactions[1:]))


def _spend(
    raw: bytes, position: Position, network: Network, coins: list[bytes], times: dict[int, int]
) -> None:
    examine(raw, position, network).check_spending(coins, times, Verifier())
