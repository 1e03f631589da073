"""Block templates: all of the next block but its coinbase's outputs, its time and its nonce."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from script.block import Header
from script.piece import Piece
from script.program import push_number
from script.transaction import NULL_OUTPOINT, SEQUENCE_FINAL, Transaction, TxIn, TxOut
from validator.chain.tree import Entry
from validator.chain.view import TipView
from validator.consensus.spending import subsidy
from validator.mining.blocks import WITNESS_NONCE, commitment_output, root_of, time_and_bits
from validator.mining.options import MiningOptions
from validator.mining.selection import Chunk, Minable, select
from validator.mining.versionbits import BASE_VERSION, Signalling, Stage


class Template(NamedTuple):
    parent: Entry
    version: int
    transactions: Sequence[Minable]
    reward: int  # the subsidy and the fees
    commitment: TxOut


class Draft(NamedTuple):
    """A whole block that lacks only its proof of work."""

    header: Header
    coinbase: Transaction
    transactions: Sequence[Piece]


class Miner:
    """Makes templates and drafts on the tip. With the same pool and time, its blocks equal Core's."""

    def __init__(
        self,
        view: TipView,
        chunks: Callable[[], Iterable[Chunk]],
        options: MiningOptions,
        clock: Callable[[], float],
    ) -> None:
        self._view, self._chunks, self._clock = view, chunks, clock
        self.options = options
        self.deployments = [Signalling(deployment, view.ancestor) for deployment in view.network.deployments]
        self.last_size: tuple[int, int] | None = None  # the last template's weight and transaction count

    def template(self, use_pool: bool = True) -> Template:
        parent = self._view.tip
        height = parent.height + 1
        chosen = select(self._chunks() if use_pool else (), self.options, height, parent.median_time())
        self.last_size = self.options.reserved_weight + sum([tx.weight for tx in chosen]), len(chosen)
        reward = subsidy(height, self._view.network) + sum([tx.fee for tx in chosen])
        commitment = commitment_output([tx.wtxid for tx in chosen])
        return Template(parent, self._version(parent), chosen, reward, commitment)

    def draft(self, template: Template, pay_to: bytes, instead: Sequence[Piece] | None = None) -> Draft:
        """The template's block as of now. Transactions given `instead` of its own add no fees."""
        network, parent = self._view.network, template.parent
        height = parent.height + 1
        transactions = template.transactions if instead is None else instead
        commitment = commitment_output([tx.wtxid for tx in instead]) if instead else template.commitment
        # The zero pads a low height to a coinbase script's two bytes. The lock time is that of BIP54.
        script_sig = push_number(height) + push_number(0)
        witness = [WITNESS_NONCE] if height >= network.segwit else []
        txin = TxIn(NULL_OUTPOINT, script_sig, SEQUENCE_FINAL - 1, witness)
        coinbase = Transaction.build(
            [txin], [TxOut(template.reward, pay_to), commitment], locktime=height - 1
        )
        root = root_of(coinbase, [tx.txid for tx in transactions])
        time, bits = time_and_bits(parent, self._clock(), network)
        return Draft(Header(template.version, parent.hash, root, time, bits, 0), coinbase, transactions)

    def _version(self, parent: Entry) -> int:
        if self.options.version is not None and self._view.network.is_mockable:
            return self.options.version
        version = BASE_VERSION
        for signalling in self.deployments:
            if signalling.stage_after(parent) in (Stage.STARTED, Stage.LOCKED_IN):
                version |= 1 << signalling.deployment.bit
        return version
