"""One block at a time with Core's answer, as its `submitblock` call gives it."""

from script.block import Block
from validator.chain.chain import Chain
from validator.chain.events import Connected, Event, Rejected
from validator.consensus.blocks import check_block, witness_commitment
from validator.consensus.rejection import Rejection


class Submission:
    """Offers a block to the chain. Once the chain is idle, `finish` gives the answer.

    Raises DecodeError if the bytes are no block.
    """

    def __init__(self, chain: Chain, raw: bytes) -> None:
        block = Block.parse(raw)
        self._chain, self._hash = chain, block.hash
        self._answer: str | None = "inconclusive"  # stored, but not judged in full
        self.rejection: Rejection | None = None
        if _lacks_witness_nonce(chain, block):
            block.transactions[0].witnesses[0] = [bytes(32)]
            raw = block.serialize()
        try:
            # Before the header is looked at, so a block that fails here leaves no trace.
            check_block(block, chain.network)
            entry = chain.accept_header(raw)
        except Rejection as rejection:
            rejection.block_hash = block.hash
            self._answer, self.rejection = rejection.reason, rejection
            return
        if entry.stored and entry not in chain.damaged:
            self._answer = "duplicate"
            return
        chain.listeners.append(self._hear)
        chain.offer(entry, raw)
        chain.stop_waiting()

    def _hear(self, event: Event) -> None:
        if event.entry.hash == self._hash:
            if isinstance(event, Connected):
                self._answer = None
            elif isinstance(event, Rejected):
                self._answer, self.rejection = event.rejection.reason, event.rejection

    def finish(self) -> str | None:
        """None if the block was connected, or else why not."""
        if self._hear in self._chain.listeners:
            self._chain.listeners.remove(self._hear)
        return self._answer


def submit_block(chain: Chain, raw: bytes) -> str | None:
    submission = Submission(chain, raw)
    chain.settle()
    return submission.finish()


def _lacks_witness_nonce(chain: Chain, block: Block) -> bool:
    """Core lets a miner leave out the coinbase's witness, and takes it to be 32 zero bytes."""
    parent = chain.tree.get(block.header.parent_hash)
    return (
        parent is not None
        and parent.height + 1 >= chain.network.segwit
        and bool(block.transactions and block.transactions[0].outpoints)
        and witness_commitment(block) is not None
        and not block.transactions[0].has_witness
    )
