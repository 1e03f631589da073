"""Working out the standing from the chain and the peers, and making room for better peers when it is poor."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, cast

from p2p.asking import AUTOMATIC
from p2p.errors import Disconnect
from p2p.part import Part
from p2p.peer import ConnectionType, Peer
from script.hashes import to_hex
from storage.errors import REBUILD_ADVICE
from validator.chain.tree import Entry
from validator.node.standing import Standing, State

if TYPE_CHECKING:
    from validator.node.node import Node

# On testnet4 anyone can date a block 20 minutes after its parent and mine it for next to nothing, up to two
# hours ahead of the clock. So about this many headers can lead the tip with no real work and no blocks.
FEW_HEADERS = 12
QUORUM = 3  # strangers who must have our tip before `sync` takes their word without looking further
_MOST_REASONS = 100


def on_invalid_chain(peer: Peer) -> bool:
    return peer.on_invalid_chain or (peer.best is not None and peer.best.failed)


class PeerSurvey(Part):
    """`standing` is worked out afresh at each call, so it cannot go stale."""

    def __init__(self, node: Node) -> None:
        self.wants_more_witnesses = False  # set by a `sync` that is current, but not yet sure of it
        self._node, self._chain, self._view = node, node.chain, node.peer_view
        self._headers, self._downloader = node.headers, node.downloader
        self._listened = node.engine.listened
        self._ready_at: dict[Peer, float] = {}
        self._partings = Counter[str]()  # why the peers that we found have gone
        self._left_on_invalid = 0
        self._progress, self.progress_at = (0, 0, 0), self._listened()

    # The standing

    def standing(self) -> Standing:
        chain, peers = self._chain, self._node.peers
        if not chain.idle:
            return Standing(State.BLOCKS)
        limit, damaged = chain.height_limit, self._damaged()
        if limit is not None and chain.tip.height >= limit and not damaged:
            return Standing(State.AT_LIMIT)
        missing, downloader = self._missing(), self._downloader
        suppliers = [peer for peer in peers if downloader.has_more(peer)]
        only_withheld = missing is not None and not damaged and all(map(downloader.is_withholding, suppliers))
        if (suppliers and not only_withheld) or (damaged and downloader.repairs.is_begging):
            return Standing(State.BLOCKS)

        answered = list(filter(self._headers.caught_up, peers))
        standing = self._among(answered, missing, damaged) if answered else self._alone(peers)
        if damaged and not answered and standing.state is State.WAITING:
            standing = Standing(State.WAITING, f"{standing.cause}; and {_name_damage(damaged)}")
        if standing.is_problem and any(map(self._headers.is_undecided, peers)):
            return Standing(State.HEADERS)
        return standing

    def witnesses(self) -> list[Peer]:
        """The peers that have shown us a chain with at least our tip's work."""
        work = self._chain.tip.work
        answered = filter(self._headers.caught_up, self._node.peers)
        return [p for p in answered if p.best and p.best.work >= work and not on_invalid_chain(p)]

    @property
    def tip_is_fresh(self) -> bool:
        """A tip any older may be that of peers who have all been left behind."""
        return self._tip_age() < 3 * self._chain.network.block_spacing

    @property
    def is_far_behind(self) -> bool:
        return self._missing() is None

    def _tip_age(self) -> float:
        """Where blocks are mined on demand, as on regtest, their age says nothing."""
        return self._node.clock() - self._chain.tip.time if not self._chain.network.is_mockable else 0.0

    def _damaged(self) -> list[Entry]:
        """A damaged block on a branch that we have left stands in nobody's way."""
        chain = self._chain
        return [
            e
            for e in chain.damaged
            if chain.is_active(e) or chain.tree.on_best_chain(e) or e is chain.obstacle
        ]

    def _missing(self) -> tuple[Entry, ...] | None:
        """The blocks that we lack of the best headers, or None if they are more than a few."""
        tree, tip = self._chain.tree, self._chain.tip
        best = tree.best_header
        if best.work <= tip.work:
            return ()
        if best.height - tip.height > FEW_HEADERS:
            return None
        missing = tuple(entry for entry in tree.path(tree.fork(tip, best), best) if not entry.stored)
        return missing if len(missing) <= FEW_HEADERS else None

    def _among(self, peers: list[Peer], missing: tuple[Entry, ...] | None, damaged: list[Entry]) -> Standing:
        """Nothing is being fetched, and these peers have said where their chains end."""
        tip = self._chain.tip
        informed = [peer for peer in peers if peer.best and not on_invalid_chain(peer)]
        claim = max((peer.version.height for peer in peers if peer.version and peer.best is None), default=0)
        vouched = any(peer.type is ConnectionType.NAMED for peer in peers)
        outvoted = not self.tip_is_fresh and self._next_is_invalid() and self._most_left_on_invalid()
        if outvoted or (not informed and any(map(on_invalid_chain, peers))):
            return self._blocked()
        if damaged:
            return self._short(f"{_name_damage(damaged)}, and then sync again")
        if informed and all(map(self._downloader.sent_bad_copy, informed)) and missing != ():
            return self._short("the connected peers send bad copies of the next block")
        if informed and all(map(self._cannot_serve_its_chain, informed)):
            return self._short("the connected peers are pruned or do not serve witness blocks")
        if vouched and not informed and claim > tip.height:
            return self._short(
                f"a peer claims height {claim} but sends no headers. Bitcoin Core does this below its "
                "minimum chain work, unless it runs with -whitelist=download@ADDRESS or -minimumchainwork=0"
            )
        if missing is None:
            best = self._chain.tree.best_header.height
            return self._short(f"valid headers lead to height {best}, but {self._best_of(informed)}")
        if tip.work < self._view.minimum_work:
            return self._short(
                f"the tip has less than the network's minimum chain work, and {self._best_of(informed)}. "
                "To accept a chain that short, give --to-height, or --minimumchainwork 0"
            )
        if not vouched and self._tip_age() > self._node.engine.options.max_tip_age:
            hours = self._tip_age() / 3_600
            return self._short(f"the tip is {hours:,.0f} hours old by our clock, and no peer has a later one")
        if not vouched and tip.parent and not self.witnesses():
            if all(peer.inbound for peer in peers):
                why = "the only peers are callers that follow us, so nobody can confirm the tip"
                return Standing(State.WAITING, "; ".join([why, *self._errors()]))
            return self._short(f"no peer confirms the tip: {self._best_of(informed)}")
        return Standing(State.CURRENT, _name_bodiless(missing), missing)

    def _alone(self, peers: list[Peer]) -> Standing:
        """No peer has said where its chain ends."""
        node, named = self._node, self._node.named.all.values()
        if self._next_is_invalid() and (named or self._most_left_on_invalid()):
            return self._blocked()
        if any(peer.serves_blocks for peer in peers):
            return self._short("; ".join(["the connected peers send no headers", *self._errors()]))
        if peers:
            why = "the only peers are callers that serve no blocks, so nobody can confirm the tip"
            return Standing(State.WAITING, "; ".join([why, *self._errors()]))
        if self._partings or any(one.last_peer for one in named):
            return self._short("; ".join(self._errors()) or "every peer has gone")
        if errors := self._errors():
            return Standing(State.WAITING, f"no peer is reachable: {'; '.join(errors)}")
        if named or (node.discovery and not node.discovery.exhausted):
            return Standing(State.HEADERS, "connecting")
        where = " through DNS seeds or stored addresses" if self._chain.network.dns_seeds else ""
        why = f"none was found{where}" if node.discovery else "none is named"
        return Standing(State.WAITING, f"no peer is reachable: {why}; name one with --connect")

    def _next_is_invalid(self) -> bool:
        rejection = self._node.last_invalid
        return rejection is not None and rejection.height == self._chain.tip.height + 1

    def _most_left_on_invalid(self) -> bool:
        """One stranger with an invalid block is a liar. When most have it, the fault may be ours."""
        return 2 * self._left_on_invalid > self._partings.total()

    def _cannot_serve_its_chain(self, peer: Peer) -> bool:
        is_ahead = peer.best is not None and peer.best.work > self._chain.tip.work
        return is_ahead and not self._downloader.has_more(peer)

    def _best_of(self, informed: list[Peer]) -> str:
        ends = [cast(Entry, peer.best) for peer in informed]
        best = max(ends, key=lambda end: end.work, default=None)
        shown = f"the peers' best chain ends at height {best.height}" if best else "no peer shows a chain"
        return "; ".join([shown, *self._errors()])

    def _errors(self) -> list[str]:
        """Why the peers that we do not have are not here."""
        node, connected = self._node, {peer.address for peer in self._node.peers}
        absent = [one for one in node.named.all.values() if one.last_error and one.address not in connected]
        errors = [f"{one.address}: {one.last_error}" for one in absent]
        errors += [f"{_count(n, 'peer')} gone: {why}" for why, n in self._partings.most_common(3)]
        if node.discovery and node.discovery.last_error and not connected:
            errors.append(f"the last dial was to {node.discovery.last_error}")
        return errors

    def _short(self, why: str) -> Standing:
        return Standing(
            State.WAITING, f"no peer can supply the rest, at height {self._chain.tip.height}: {why}"
        )

    def _blocked(self) -> Standing:
        rejection = self._node.last_invalid or self._marked_earlier()
        return Standing(State.BLOCKED, f"the peers' chain goes on with an invalid block: {rejection}")

    def _marked_earlier(self) -> str:
        """No reason is stored for a block, and `invalidateblock` gives none."""
        tip, tree = self._chain.tip, self._chain.tree
        for peer in self._node.peers:
            if (end := peer.best) and end.failed and end.height > tip.height:
                first = tree.ancestor(cast(Entry, end), tip.height + 1)
                if first.failed and first.parent is tip:
                    return f"{first}, which was rejected earlier or given to invalidateblock"
        return "one that was rejected earlier or given to invalidateblock"

    # Looking for better peers

    def on_ready(self, peer: Peer) -> None:
        self._ready_at[peer] = self._listened()

    def on_gone(self, peer: Peer) -> None:
        if self._ready_at.pop(peer, None) is not None and peer.type in AUTOMATIC:
            reason = str(peer.ended)
            if reason in self._partings or len(self._partings) < _MOST_REASONS:
                self._partings[reason] += 1
                self._left_on_invalid += on_invalid_chain(peer)

    def tick(self) -> None:
        chain, now = self._chain, self._listened()
        reached = (chain.tip.work, chain.tree.best_header.work, self._headers.presynced_height)
        if any(new > old for new, old in zip(reached, self._progress, strict=True)):
            self._progress = cast(tuple[int, int, int], tuple(map(max, reached, self._progress)))
            self.progress_at = now
        if self._node.discovery and (self._view.initial_download or self._is_in_doubt()):
            # The longer a search finds nothing, the less hurry there is to call on yet more strangers.
            trial = 1 + (now - self.progress_at) / 20
            for peer, ready_at in self._ready_at.items():
                we_found_it = peer.type in AUTOMATIC and peer.address in self._node.engine.book
                if we_found_it and now - ready_at > trial and (reason := self._why_useless(peer)):
                    peer.drop(Disconnect(reason))

    def _is_in_doubt(self) -> bool:
        return self.wants_more_witnesses or self.is_far_behind or self.standing().is_problem

    def _why_useless(self, peer: Peer) -> str | None:
        if peer.ended or peer.blocks_in_flight:
            return None
        if self._headers.is_silent(peer):
            return "it sends no headers"
        if not self._headers.caught_up(peer) or self._downloader.has_more(peer):
            return None
        chain = self._chain
        if peer.best is None or peer.best.work < chain.tip.work or on_invalid_chain(peer):
            return "its chain has less work than ours"
        if (chain.height_limit is not None and chain.tip.height >= chain.height_limit) or not chain.idle:
            return None
        if self.is_far_behind or not self.tip_is_fresh:
            # Two that agree with us are kept, in case nobody does better.
            return None if peer in self.witnesses()[:2] else "it has nothing that we lack"
        return None


def _name_damage(damaged: list[Entry]) -> str:
    first = min(damaged, key=lambda entry: entry.height)
    return f"the stored {first} is damaged; if no peer has it, {REBUILD_ADVICE}"


def _name_bodiless(entries: tuple[Entry, ...]) -> str:
    names = ", ".join(f"{to_hex(entry.hash)} at height {entry.height}" for entry in entries)
    return names and f"no peer supplies the blocks of {_count(len(entries), 'better header')}: {names}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
