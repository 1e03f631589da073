"""Fetching again the blocks whose stored copy is damaged."""

from p2p import limits, messages
from p2p.clock import Now
from p2p.flights import Flights, Source
from p2p.view import ChainView, Entry, descends


class Repairs:
    """A block on a peer's own chain is asked for like any other. For any other, we can only beg."""

    def __init__(self, chain: ChainView, flights: Flights, listened: Now) -> None:
        self._chain = chain
        self._flights = flights
        self._listened = listened
        self._damaged_count = 0  # at the last look
        self._begged_at = -limits.ANSWER_TIME

    @property
    def is_begging(self) -> bool:
        """A peer was just asked for a block that it need not have."""
        return self._listened() - self._begged_at < limits.ANSWER_TIME

    def from_chain_of(self, source: Source) -> list[Entry]:
        best, chain = source.peer.best, self._chain
        if not chain.damaged or best is None or source.resting or not source.has_witnesses:
            return []
        return [e for e in chain.damaged if chain.wants(e) and descends(chain, best, e) and source.keeps(e)]

    def look_again(self) -> None:
        """Call when a peer may have become able to help."""
        self._damaged_count = 0

    def advance(self) -> None:
        if len(self._chain.damaged) == self._damaged_count:
            return
        self._damaged_count = len(self._chain.damaged)
        for source in self._flights.sources.values():
            if not source.owed:
                entries = [
                    entry for entry in self.from_chain_of(source) if entry not in self._flights.claimed
                ]
                self._flights.ask(source, entries[: limits.FIRST_DEPTH])
            self._beg(source)

    def _beg(self, source: Source) -> None:
        """To follow a peer onto a better branch we must read the blocks of ours, which it may have kept."""
        best, chain = source.peer.best, self._chain
        if best is None or best.work <= chain.tip.work or not source.has_witnesses:
            return
        ours = {e for e in chain.damaged if descends(chain, chain.tip, e) and not descends(chain, best, e)}
        if hashes := [entry.hash for entry in ours - source.begged if source.keeps(entry)]:
            source.begged |= ours
            self._begged_at = self._listened()
            source.peer.send(messages.inventory("getdata", messages.INV_WITNESS_BLOCK, hashes))
