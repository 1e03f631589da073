"""The sequence of rules for a block's body, in two steps: before its coins are looked up, and after.

BIP30 lies between them. It needs the UTXO set itself, so whoever holds that calls `overwrites_no_coin`.
"""

from collections.abc import Container, Iterable, Mapping

from script.block import Block
from script.curve import Verifier
from validator.consensus.blocks import Position, check_block, check_block_in_context, parse_block
from validator.consensus.effects import block_effects, coins_of_inputs
from validator.consensus.networks import Network
from validator.consensus.spending import check_spending


class ExaminedBlock:
    """A block that has passed every rule that needs no coins. Making one raises `Rejection` otherwise."""

    def __init__(
        self, block: Block, position: Position, network: Network, proof_of_work: bool = True
    ) -> None:
        self.block, self.position, self.network = block, position, network
        self.legacy_costs = check_block(block, network, proof_of_work)
        check_block_in_context(block, position, network)
        self.effects, self.own_coins = block_effects(block, position.height)

    def check_spending(
        self,
        earlier_coins: Iterable[bytes | None],
        times_before: Mapping[int, int],
        verifier: Verifier,
        share: tuple[int, int] = (0, 1),
        verified: Container[bytes] = (),
    ) -> None:
        """`earlier_coins` has an item for each of `effects.spends`. See `spending.check_spending`."""
        coins = coins_of_inputs(self.own_coins, earlier_coins)
        block, costs = self.block, self.legacy_costs
        check_spending(
            block, costs, coins, times_before, self.position, self.network, verifier, share, verified
        )


def examine_block(
    raw: bytes, position: Position, network: Network, proof_of_work: bool = True
) -> ExaminedBlock:
    return ExaminedBlock(parse_block(raw), position, network, proof_of_work)
