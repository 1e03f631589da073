"""One block at a time with Core's answer, as its `submitblock` call gives it."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

from script.block import Block, block_hash, parent_hash_of
from validator.chain.chain import Chain
from validator.chain.events import Connected, Event, Rejected
from validator.chain.examined import examine_ahead
from validator.chain.jobs import is_small, without_frames
from validator.chain.tasks import Task
from validator.chain.tree import Entry
from validator.consensus.blocks import Position, check_block, witness_commitment
from validator.consensus.networks import Network
from validator.consensus.rejection import Rejection, RejectionKind


class _Screened(NamedTuple):
    completed: bytes | None = None  # the block, if something had to be added to it
    rejection: Rejection | None = None


class Submission:
    """Offers a block to the chain. Once `offered` is done and the chain is idle, `finish` gives the answer.

    The result of `offered` is the block's entry, if it got that far. It raises DecodeError if the bytes are
    no block. The rules that need no context run first, unless the block is `our_own`.
    """

    def __init__(self, chain: Chain, raw: bytes, our_own: bool = False) -> None:
        self._chain, self._hash = chain, block_hash(raw)
        self._answer: str | None = "inconclusive"  # stored, but not judged in full
        self.rejection: Rejection | None = None
        self._subscription = chain.subscribe(self._hear)
        if our_own:
            screened = Task.of(_Screened())
        else:
            parent = chain.tree.get(parent_hash_of(raw))
            position = Position(parent.height + 1, parent.median_time()) if parent else None
            screened = chain.delegate(_screen, raw, position, chain.network, unless=is_small(len(raw)))
        self.offered: Task[Entry | None] = screened.then(partial(self._offer, raw))

    def _offer(self, raw: bytes, screened: _Screened) -> Entry | None:
        chain, raw = self._chain, screened.completed or raw
        try:
            if screened.rejection:  # before the header is looked at, so such a block leaves no trace
                raise screened.rejection
            entry = chain.accept_header(raw)
        except Rejection as rejection:
            parent = chain.tree.get(parent_hash_of(raw))
            rejection.block_hash, rejection.height = self._hash, parent.height + 1 if parent else None
            self._answer, self.rejection = rejection.reason, without_frames(rejection)
            self._subscription.cancel()
            return None
        if entry.stored and entry not in chain.damaged:
            self._answer = "duplicate"
            self._subscription.cancel()
        else:
            chain.offer(entry, raw, is_awaited=True)
            chain.stop_waiting()
        return entry

    def _hear(self, event: Event) -> None:
        if event.entry.hash == self._hash:
            if isinstance(event, Connected):
                self._answer, self.rejection = None, None
            elif isinstance(event, Rejected):
                self._answer, self.rejection = event.rejection.reason, event.rejection

    def finish(self) -> str | None:
        """None if the block was connected, or else why not."""
        self._subscription.cancel()
        return self._answer


def submit_block(chain: Chain, raw: bytes) -> str | None:
    submission = Submission(chain, raw)
    try:
        chain.wait_for(submission.offered)
        chain.settle()
    finally:
        answer = submission.finish()
    return answer


def find_bad_copy(raw: bytes, position: Position, network: Network) -> Rejection | None:
    """For a worker: the rejection for which Core would drop a peer's block before it stores the header."""
    try:
        examine_ahead(raw, position, network)
    except Rejection as rejection:
        return without_frames(rejection) if rejection.kind is RejectionKind.BAD_COPY else None
    return None


def _screen(raw: bytes, position: Position | None, network: Network) -> _Screened:
    """There is no `position` if the block's parent is unknown."""
    if position:
        with suppress(Rejection):  # a block that passes these has passed `check_block`, and lacks nothing
            examine_ahead(raw, position, network)
            return _Screened()
    block = Block.parse(raw)
    try:
        check_block(block, network)
    except Rejection as rejection:
        return _Screened(rejection=without_frames(rejection))
    # Core lets a miner leave out the coinbase's witness, and takes it to be 32 zero bytes.
    has_segwit = position is not None and position.height >= network.segwit
    if has_segwit and witness_commitment(block) is not None and not block.transactions[0].has_witness:
        block.transactions[0].witnesses[0] = [bytes(32)]
        return _Screened(block.serialize())
    return _Screened()
