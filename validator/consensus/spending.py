"""The rules that need the coins a block spends: Core's ConnectBlock."""

from collections.abc import Container, Mapping, Sequence
from typing import Final, cast

from script import flags as script_flags
from script.block import Block
from script.coin import script_of
from script.curve import Verifier
from script.machine import Machine
from script.sighash import SignatureHasher
from script.transaction import Transaction, format_outpoint
from validator.consensus import sigops
from validator.consensus.activation import Row, RuleTable
from validator.consensus.blocks import Position
from validator.consensus.inputs import (
    check_inputs,
    has_passed_its_relative_locks,
    relative_locks,
)
from validator.consensus.networks import COIN, Network
from validator.consensus.rejection import Rejection
from validator.consensus.transactions import MAX_MONEY
from validator.consensus.waiting import INPUTS_AT_ONCE, WaitingInputs, run_scripts

BIP30_RESUMES: Final = 1_983_702  # some coinbases from before BIP34 happen to state heights from here on


# P2SH, witness and taproot scripts apply from genesis, except in the blocks that a network names.
_FLAGS_FROM_GENESIS: Final = script_flags.P2SH | script_flags.WITNESS | script_flags.TAPROOT
SCRIPT_FLAG_RULES: Final = RuleTable(
    [
        Row(script_flags.DERSIG, since="dersig"),
        Row(script_flags.CHECKLOCKTIMEVERIFY, since="cltv"),
        Row(script_flags.CHECKSEQUENCEVERIFY, since="csv"),
        Row(script_flags.NULLDUMMY, since="segwit"),
    ]
)


def script_flags_for(block_hash: bytes, height: int, network: Network) -> int:
    """Core's GetBlockScriptFlags."""
    flags = network.script_flag_exceptions.get(block_hash, _FLAGS_FROM_GENESIS)
    for flag in SCRIPT_FLAG_RULES.in_force(network.forks_at(height)):
        flags |= flag
    return flags


def subsidy(height: int, network: Network) -> int:
    return 50 * COIN >> height // network.halving_interval


def overwrites_no_coin(
    clashes: list[bytes], height: int, bip34_block: bytes | None, network: Network
) -> None:
    """BIP30: no output has the outpoint of an unspent one.

    `clashes` are those that do. `bip34_block` is the hash of the ancestor at BIP34's activation, if any.
    """
    exempt = bip34_block is not None and bip34_block == network.bip34_hash and height < BIP30_RESUMES
    if clashes and not exempt:
        raise Rejection("bad-txns-BIP30", f"{format_outpoint(clashes[0])} is unspent", txid=clashes[0][:32])


def has_fees_in_range(fees_so_far: int) -> None:
    """The block's fees stay within 21 million coins."""
    if fees_so_far > MAX_MONEY:
        raise Rejection("bad-txns-accumulated-fee-outofrange")


def has_few_sigops(cost_so_far: int) -> None:
    """BIP141: signature operations, redeem and witness scripts included, cost at most 80,000."""
    if cost_so_far > sigops.MAX_BLOCK_SIGOPS_COST:
        raise Rejection("bad-blk-sigops", f"cost {cost_so_far} by this transaction")


def claims_no_more_than_its_reward(coinbase: Transaction, fees: int, height: int, network: Network) -> None:
    """The coinbase pays at most the subsidy and the fees."""
    claimed, reward = sum(coinbase.amounts), subsidy(height, network) + fees
    if claimed > reward:
        raise Rejection("bad-cb-amount", f"claims {claimed} sat of {reward}", tx_index=0, txid=coinbase.txid)


def check_spending(
    block: Block,
    legacy_costs: list[int],
    coins: Sequence[bytes | None],
    times_before: Mapping[int, int],
    position: Position,
    network: Network,
    verifier: Verifier,
    share: tuple[int, int] = (0, 1),
    verified: Container[bytes] = (),
) -> None:
    """Everything in Core's ConnectBlock after BIP30, in its order with one script thread.

    `coins` has one item for each input after the coinbase. `times_before` maps the height of each coin under
    a BIP68 time lock to the median time of the block before it. With `share` (k, n), only every n-th script
    from the k-th runs here, and the caller must have the others run too.

    `verified` holds the wtxids of transactions whose scripts have passed under this block's flags. A wtxid
    fixes the outpoints, and an outpoint its output, so running those scripts again could only agree.
    """
    height, forks = position.height, network.forks_at(position.height)
    machine = Machine(script_flags_for(block.hash, height, network), verifier)
    fees, cost, start, time_before = 0, legacy_costs[0], 0, times_before.__getitem__
    waiting = WaitingInputs(share)
    for tx_index in range(1, len(block.transactions)):
        tx = block.transactions[tx_index]
        end = start + len(tx.outpoints)
        spent = coins[start:end]
        try:
            fee, amounts, scripts = check_inputs(tx, spent, height)
            fees += fee
            has_fees_in_range(fees)
            if "csv" in forks:
                locks = relative_locks(tx, cast("list[bytes]", spent), time_before)
                has_passed_its_relative_locks(locks, height, position.median_time)
            cost += legacy_costs[tx_index] + sigops.spending_cost(tx, scripts, machine.flags)
            has_few_sigops(cost)
        except Rejection as rejection:
            run_scripts(waiting, machine)  # those of earlier transactions, whose failure would come first
            rejection.tx_index, rejection.txid = tx_index, tx.txid
            if rejection.input_index is not None and (coin := spent[rejection.input_index]):
                rejection.spent_script = script_of(coin)
            raise
        if tx.wtxid not in verified:
            waiting.add(start, tx_index, SignatureHasher(tx, amounts, scripts))
            if waiting.count >= INPUTS_AT_ONCE:
                run_scripts(waiting, machine)
        start = end
    run_scripts(waiting, machine)
    claims_no_more_than_its_reward(block.transactions[0], fees, height, network)
