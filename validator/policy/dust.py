"""Dust: an output worth less than it costs to spend. One is allowed if a child spends it at once."""

from collections.abc import Iterable

from script.program import is_witness_program
from script.templates import is_unspendable
from script.transaction import Transaction, outpoint
from validator.policy.fees import fee_at
from validator.policy.refusal import Category, Refusal
from validator.policy.truc import name_of

# The virtual size of a typical input that spends the output
LEGACY_INPUT_VSIZE = 148
WITNESS_INPUT_VSIZE = 67


def dust_threshold(output: bytes, script: bytes, dust_relay_fee: int) -> int:
    """The least that an output may be worth. `output` is its serialised form."""
    if is_unspendable(script):
        return 0
    spending = WITNESS_INPUT_VSIZE if is_witness_program(script) else LEGACY_INPUT_VSIZE
    return fee_at(dust_relay_fee, len(output) + spending)


def dust_of(tx: Transaction, dust_relay_fee: int) -> tuple[bytes, ...]:
    """The outpoints of its dust."""
    return tuple(
        [
            outpoint(tx.txid, index)
            for index, amount in enumerate(tx.amounts)
            if amount < dust_threshold(tx.outputs[index], tx.script_pubkeys[index], dust_relay_fee)
        ]
    )


def has_one_dust_output_at_most(dust: tuple[bytes, ...]) -> None:
    """At most one output is worth less than `-dustrelayfee` charges for making and spending it."""
    if len(dust) > 1:
        raise Refusal(Category.NOT_STANDARD, "dust")


def pays_nothing_if_it_has_dust(dust: tuple[bytes, ...], fee: int, modified_fee: int) -> None:
    """A transaction with dust pays no fee, so that nobody gains by mining it without its child."""
    if dust and (fee or modified_fee):
        raise Refusal(Category.NOT_STANDARD, "dust", "tx with dust output must be 0-fee")


def spends_its_parents_dust(tx: Transaction, parents_dust: Iterable[bytes]) -> None:
    """A child spends all the dust of its unconfirmed parents."""
    if not set(tx.outpoints).issuperset(parents_dust):
        detail = f"{name_of(tx)} did not spend parent's ephemeral dust"
        raise Refusal(Category.MEMPOOL_POLICY, "missing-ephemeral-spends", detail)
