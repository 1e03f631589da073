"""The chain, as the p2p package expects to see it."""

import logging
from collections.abc import Callable

from p2p.view import HeaderRefused, Refusal
from script.block import Block
from storage.errors import Damaged
from validator.chain.chain import Chain
from validator.chain.tree import Entry
from validator.consensus.headers import check_proof_of_work
from validator.consensus.rejection import Kind, Rejection
from validator.consensus.work import work_from_bits

log = logging.getLogger(__name__)


class PeerView:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self.lookup, self.fork, self.path = chain.tree.get, chain.tree.fork, chain.tree.path
        self.wants, self.offer = chain.wants, chain.offer
        self.refused_header: Rejection | None = None  # the latest
        self.on_refusal: list[Callable[[Rejection], None]] = []

    @property
    def tip(self) -> Entry:
        return self._chain.tip

    @property
    def best_header(self) -> Entry:
        return self._chain.tree.best_header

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

    def read_block(self, entry: Entry, witness: bool) -> bytes | None:
        if entry.undo is None or entry.failed:  # only a block that passed every rule has undo data
            return None
        try:
            raw = self._chain.read_block(entry)
        except Damaged:  # the chain has noted it, and it will be fetched again
            return None
        return raw if witness else Block.parse(raw).serialize(with_witness=False)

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
                log.warning("refused a header: %s", rejection)
                for listener in self.on_refusal:
                    listener(rejection)
            self.refused_header = rejection.with_traceback(None)
            refusal = Refusal.TOO_EARLY if rejection.kind is Kind.TOO_EARLY else Refusal.INVALID
            raise HeaderRefused(refusal, rejection.reason) from None
