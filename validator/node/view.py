"""The chain, as the p2p package expects to see it."""

import logging
from collections.abc import Callable

from p2p import limits
from p2p.options import PeerOptions
from p2p.peer import Allowance
from p2p.view import BodyRefusal, HeaderRefusal, HeaderRefused
from script.block import Block, block_hash, parent_hash_of
from storage.errors import Damaged
from validator.chain.chain import Chain
from validator.chain.submit import find_bad_copy
from validator.chain.tasks import Task
from validator.chain.tree import Entry
from validator.consensus.blocks import Position
from validator.consensus.headers import check_proof_of_work
from validator.consensus.rejection import Rejection, RejectionKind
from validator.consensus.work import work_from_bits

log = logging.getLogger(__name__)


def body_refusal(rejection: Rejection) -> BodyRefusal:
    if rejection.kind is RejectionKind.INVALID:
        return BodyRefusal.INVALID
    return BodyRefusal.UNDECODABLE if rejection.reason == "block-decode-failed" else BodyRefusal.BAD_COPY


class PeerView:
    """Implements `p2p.view.ChainView`, and remembers the latest header that was refused."""

    def __init__(self, chain: Chain, options: PeerOptions) -> None:
        self._chain = chain
        self._max_tip_age = options.max_tip_age
        self._has_caught_up = False
        chosen, network = options.minimum_chain_work, chain.network
        self.minimum_work = network.minimum_chain_work if chosen is None else chosen
        self._minimum_for_named = chosen or 0
        self.spacing = network.block_spacing
        self.stop_waiting = chain.stop_waiting
        self.lookup, self.fork, self.path = chain.tree.get, chain.tree.fork, chain.tree.path
        self.wants, self.offer = chain.wants, chain.offer
        self.refused_header: Rejection | None = None  # the latest
        self.on_refusal: list[Callable[[Rejection], None]] = []
        self._log_lines = Allowance(*limits.REFUSAL_LOG_LINES)

    @property
    def tip(self) -> Entry:
        return self._chain.tip

    @property
    def best_header(self) -> Entry:
        return self._chain.tree.best_header

    @property
    def initial_download(self) -> bool:
        if not self._has_caught_up:
            tip, oldest = self._chain.tip, self._chain.clock() - self._max_tip_age
            self._has_caught_up = tip.work >= self.minimum_work and tip.time >= oldest
        return not self._has_caught_up

    @property
    def idle(self) -> bool:
        return self._chain.idle

    @property
    def height_limit(self) -> int | None:
        return self._chain.height_limit

    @property
    def queued_bytes(self) -> int:
        return self._chain.queued_bytes

    @property
    def damaged(self) -> set[Entry]:
        return self._chain.damaged

    def ancestor(self, entry: Entry, height: int) -> Entry:
        if height <= entry.height and self._chain.is_active(entry):
            return self._chain.active[height]
        return self._chain.tree.ancestor(entry, height)

    def validated(self, entry: Entry) -> bool:
        # Only a block that passed every rule has undo data.
        return self._chain.is_active(entry) or (entry.undo is not None and not entry.failed)

    def has_settled(self, entry: Entry) -> bool:
        chain = self._chain
        # While other bodies queue, the chain may not be idle for hours.
        return entry.failed or chain.wants(entry) or chain.idle or (entry.stored and chain.queued_bytes > 0)

    def read_block(self, entry: Entry, witness: bool) -> bytes | None:
        if not (entry.stored and self.validated(entry)):
            return None
        try:
            raw = self._chain.read_block(entry)
        except Damaged:  # the chain has noted it, and it will be fetched again
            return None
        return raw if witness else Block.parse(raw).serialize(with_witness=False)

    def screen(self, block: bytes, done: Callable[[BodyRefusal | None, str], None]) -> None:
        parent = self._chain.tree.entries[parent_hash_of(block)]
        position = Position(parent.height + 1, parent.median_time())

        def report(task: Task[Rejection | None]) -> None:
            if (rejection := task.result()) is None:
                done(None, "")
                return
            rejection.block_hash, rejection.height = block_hash(block), position.height
            self._log("rejected", rejection)
            for listener in self.on_refusal:
                listener(rejection)
            done(body_refusal(rejection), str(rejection))

        self._chain.delegate(find_bad_copy, block, position, self._chain.network).when_done(report)

    def _log(self, what: str, rejection: Rejection) -> None:
        """Some refusals cost a peer nothing, and it must not be able to drown the log in them."""
        now = self._chain.clock.steady()
        if has_room := self._log_lines.balance(now) >= 1:
            self._log_lines.spend(1, now)
        log.log(logging.WARNING if has_room else logging.DEBUG, "%s: %s", what, rejection)

    def work_required_of(self, named: bool) -> int:
        return self._minimum_for_named if named else self.minimum_work

    def header_work(self, header: bytes, header_hash: bytes) -> int:
        bits = int.from_bytes(header[72:76], "little")
        try:
            check_proof_of_work(header_hash, bits, self._chain.network)
        except Rejection:
            return 0
        return work_from_bits(bits)

    def accept_header(self, header: bytes) -> Entry:
        try:
            return self._chain.accept_header(header)
        except Rejection as rejection:
            if self.refused_header is None or self.refused_header.block_hash != rejection.block_hash:
                self._log("refused a header", rejection)
                for listener in self.on_refusal:
                    listener(rejection)
            self.refused_header = rejection.with_traceback(None)
            refusal = (
                HeaderRefusal.TOO_EARLY
                if rejection.kind is RejectionKind.TOO_EARLY
                else HeaderRefusal.INVALID
            )
            if rejection.reason == "duplicate-invalid":
                refusal = HeaderRefusal.KNOWN_INVALID
            raise HeaderRefused(refusal, rejection.reason) from None
