"""Judging a block as the tip's child without storing it or its header: Core's TestBlockValidity.

Its proof of work is not checked, so that a miner can ask before doing the work.
"""

from typing import NamedTuple

from script.block import Block, Header
from script.curve import Verifier
from validator.chain.chain import Chain
from validator.chain.jobs import without_frames
from validator.chain.pipeline import times_before
from validator.chain.scripts import honoured
from validator.chain.tasks import Task
from validator.chain.tree import Entry
from validator.consensus.blocks import Position, check_block, check_block_in_context
from validator.consensus.effects import Effects, block_effects, coins_of_inputs
from validator.consensus.headers import check_header_in_context
from validator.consensus.networks import Network
from validator.consensus.rejection import Rejection, RejectionKind
from validator.consensus.spending import check_spending, overwrites_no_coin, script_flags_for


class _Inspected(NamedTuple):
    effects: Effects
    wtxids: list[bytes]
    legacy_costs: list[int]


def try_block(chain: Chain, raw: bytes) -> Task[None]:
    """The task's result raises Rejection for the first rule broken, or DecodeError if this is no block."""
    tip, network = chain.tip, chain.network
    position = Position(tip.height + 1, tip.median_time())

    def find_coins(inspected: _Inspected | Rejection) -> Task[None]:
        if chain.tip is not tip:
            raise _is_not_on_the_tip()
        check_header_in_context(Header.parse(raw), tip, network, chain.clock())
        if isinstance(inspected, Rejection):
            raise inspected
        effects = inspected.effects
        _check_bip30(chain, effects, tip)
        unspent = {point: chain.coin(point) for point in effects.spends}
        coins = [unspent.pop(point, None) for point in effects.spends]  # a second spend finds none
        times = times_before(effects, coins, position.height, chain.active.__getitem__)
        receipts = chain.scripts.receipts(inspected.wtxids)
        return chain.delegate(_spend, raw, position, network, inspected.legacy_costs, coins, times, receipts)

    return chain.delegate(_inspect, raw, tip.hash, position, network).then(find_coins)


def _is_not_on_the_tip() -> Rejection:
    return Rejection("inconclusive-not-best-prevblk", "its parent is not the tip", RejectionKind.TOO_EARLY)


def _inspect(raw: bytes, tip_hash: bytes, position: Position, network: Network) -> _Inspected | Rejection:
    """A rule that comes after the header's is returned, not raised, since the header may yet fail first."""
    block = Block.parse(raw)
    if block.header.parent_hash != tip_hash:
        raise _is_not_on_the_tip()
    legacy_costs = check_block(block, network, proof_of_work=False)
    try:
        check_block_in_context(block, position, network)
    except Rejection as rejection:
        return without_frames(rejection)
    wtxids = [tx.wtxid for tx in block.transactions]
    return _Inspected(block_effects(block, position.height)[0], wtxids, legacy_costs)


def _check_bip30(chain: Chain, effects: Effects, tip: Entry) -> None:
    clashes = [point for point in (*effects.created, *effects.transient) if chain.coin(point)]
    bip34_block = chain.view.at(chain.network.bip34)
    overwrites_no_coin(clashes, tip.height + 1, bip34_block.hash if bip34_block else None, chain.network)


def _spend(
    raw: bytes,
    position: Position,
    network: Network,
    legacy_costs: list[int],
    earlier_coins: list[bytes | None],
    times: dict[int, int],
    receipts: dict[int, bytes],
) -> None:
    block = Block.parse(raw)
    coins = coins_of_inputs(block_effects(block, position.height)[1], earlier_coins)
    passed = honoured(receipts, block, coins, script_flags_for(block.hash, position.height, network))
    check_spending(block, legacy_costs, coins, times, position, network, Verifier(), already_passed=passed)
