"""Judging a block as the tip's child without storing it or its header: Core's TestBlockValidity.

Its proof of work is not checked, so that a miner can ask before doing the work.
"""

from script.block import Block, Header
from script.curve import Verifier
from validator.chain.chain import Chain
from validator.chain.examined import examine, examine_ahead
from validator.chain.jobs import is_small, without_frames
from validator.chain.pipeline import times_before
from validator.chain.scripts import honoured
from validator.chain.tasks import Task
from validator.consensus.blocks import Position, check_block
from validator.consensus.effects import Effects
from validator.consensus.headers import check_header_in_context
from validator.consensus.networks import Network
from validator.consensus.rejection import Rejection, RejectionKind
from validator.consensus.spending import overwrites_no_coin


def try_block(chain: Chain, raw: bytes) -> Task[None]:
    """The task's result raises Rejection for the first rule broken. DecodeError, from the call or from the
    result, means that this is no block.
    """
    tip, network, header = chain.tip, chain.network, Header.parse(raw)
    position = Position(tip.height + 1, tip.median_time())
    if header.parent_hash != tip.hash:
        return chain.delegate(_fail_once_decoded, raw)
    try:
        check_header_in_context(header, tip, network, chain.clock())
    except Rejection as rejection:
        return chain.delegate(_fail_once_checked, raw, network, without_frames(rejection))

    def find_coins(inspected: tuple[Effects, list[bytes]]) -> Task[None]:
        if chain.tip is not tip:
            raise _is_not_on_the_tip()
        effects, wtxids = inspected
        clashes = [point for point in (*effects.created, *effects.transient) if chain.coin(point)]
        bip34_block = chain.view.at(network.bip34)
        overwrites_no_coin(clashes, position.height, bip34_block.hash if bip34_block else None, network)
        unspent = {point: chain.coin(point) for point in effects.spends}
        coins = [unspent.pop(point, None) for point in effects.spends]  # a second spend finds none
        times = times_before(effects, coins, position.height, chain.active.__getitem__)
        receipts = chain.scripts.receipts(wtxids)
        is_quick = is_small(len(raw)) and receipts.keys() >= set(range(1, len(wtxids)))  # no script to run
        return chain.delegate(_spend, raw, position, network, coins, times, receipts, unless=is_quick)

    return chain.delegate(_inspect, raw, position, network, unless=is_small(len(raw))).then(find_coins)


def _is_not_on_the_tip() -> Rejection:
    return Rejection("inconclusive-not-best-prevblk", "its parent is not the tip", RejectionKind.TOO_EARLY)


# The rest runs in a worker, unless it is quick.


def _fail_once_decoded(raw: bytes) -> None:
    Block.parse(raw)
    raise _is_not_on_the_tip()


def _fail_once_checked(raw: bytes, network: Network, of_header: Rejection) -> None:
    """Core runs the rules that need no context before those for the header."""
    check_block(Block.parse(raw), network, proof_of_work=False)
    raise of_header


def _inspect(raw: bytes, position: Position, network: Network) -> tuple[Effects, list[bytes]]:
    try:
        examined = examine_ahead(raw, position, network, proof_of_work=False)
    except Rejection:
        Block.parse(raw)  # so that bytes that are no block raise DecodeError
        raise
    return examined.effects, [tx.wtxid for tx in examined.block.transactions]


def _spend(
    raw: bytes,
    position: Position,
    network: Network,
    coins: list[bytes | None],
    times: dict[int, int],
    receipts: dict[int, bytes],
) -> None:
    examined = examine(raw, position, network, proof_of_work=False)
    examined.check_spending(coins, times, Verifier(), verified=honoured(receipts, examined, coins))
