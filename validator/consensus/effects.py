"""What a block does to the UTXO set, worked out from the block alone."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from script.block import Block
from script.coin import pack_origin
from script.opcodes import OP_RETURN
from script.program import MAX_SCRIPT_SIZE
from script.transaction import SEQUENCE_DISABLE, SEQUENCE_IS_TIME, pack_u32

_Earlier = TypeVar("_Earlier", bound=bytes | None)


class Effects(NamedTuple):
    """The outpoints that a block takes from the UTXO set, and the coins that it adds."""

    spends: list[bytes]  # outpoints that must come from earlier blocks, in input order
    created: dict[bytes, bytes]  # outpoint: coin, for those still unspent at the end of the block
    transient: list[bytes]  # outpoints made and spent within the block
    time_locked: list[int]  # where in `spends` an input may have a BIP68 lock in seconds
    has_oversize_output: bool  # an output was left out for its size alone


def block_effects(block: Block, height: int) -> tuple[Effects, list[bytes | None]]:
    """The effects, and for each input after the coinbase, its coin if the block itself made it.

    A second spend of such a coin, or one that comes before it is made, counts as a spend from earlier blocks,
    where it will be found missing.
    """
    spends: list[bytes] = []
    created: dict[bytes, bytes] = {}
    transient, time_locked, own_coins = [], [], []
    has_oversize_output = False
    origin, later_origin = pack_origin(height, is_coinbase=True), pack_origin(height, is_coinbase=False)
    for tx in block.transactions:
        if origin is later_origin:
            for index, point in enumerate(tx.outpoints):
                coin = created.pop(point, None)
                own_coins.append(coin)
                if coin:
                    transient.append(point)
                    continue
                sequence = tx.sequences[index]
                if sequence < SEQUENCE_DISABLE and sequence & SEQUENCE_IS_TIME:
                    time_locked.append(len(spends))
                spends.append(point)
        txid, outputs = tx.txid, tx.outputs
        for index, script in enumerate(tx.script_pubkeys):
            # Outputs that no script could ever spend stay out of the set.
            if not script or script[0] != OP_RETURN:
                if len(script) <= MAX_SCRIPT_SIZE:
                    created[txid + pack_u32(index)] = origin + outputs[index]
                else:
                    has_oversize_output = True
        origin = later_origin
    return Effects(spends, created, transient, time_locked, has_oversize_output), own_coins


def coins_of_inputs(own_coins: list[bytes | None], earlier: Iterable[_Earlier]) -> list[bytes | _Earlier]:
    """A coin for each input after the coinbase, given one from earlier blocks for each of the spends."""
    rest = iter(earlier)
    return [coin or next(rest) for coin in own_coins]
