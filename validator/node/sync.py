"""Following peers until there is nothing more to fetch, and deciding when that is."""

import enum
from collections.abc import Callable
from dataclasses import dataclass

import trio

from p2p.dialing import NamedPeer
from p2p.errors import Misbehaviour, Stall
from p2p.peer import Peer
from p2p.stats import Incident, Stats
from p2p.swarm import TICK
from validator.chain.chain import Chain
from validator.consensus.rejection import Rejection
from validator.node.node import Node, PeerSettings, open_node

ATTEMPTS = 3  # fruitless connections in a row before a named peer is given up
GRACE = 10.0  # seconds that an undecided peer may hold up the end
SEARCH_TIME = 60.0  # seconds without any peer before discovery is given up


class Outcome(enum.Enum):
    DONE = "done"  # at the height limit, or at the tip of the peers' best valid chain
    STOPPED = "stopped"  # by `Node.stop`
    INVALID = "invalid"  # the peers' chain goes on with an invalid block
    NO_PEER = "no_peer"  # none is reachable, or none can supply the rest


@dataclass(frozen=True)
class SyncResult:
    outcome: Outcome
    stats: Stats
    problem: str = ""  # for INVALID and NO_PEER
    rejection: Rejection | None = None


def sync_chain(
    chain: Chain,
    settings: PeerSettings,
    *,
    hold: float = 0.0,
    watch: Callable[[Node], None] = lambda node: None,
    on_event: Callable[[Incident], None] = lambda event: None,
) -> SyncResult:
    """Sync to the tip, or to `chain.height_limit`; once there, follow the tip for `hold` more seconds.

    `watch` is called four times a second, and may call `node.stop()`. Nothing is committed at the end.
    """

    async def keep_watch(node: Node) -> None:
        while True:
            watch(node)
            await trio.sleep(TICK)

    async def main() -> SyncResult:
        async with open_node(chain, settings) as node:
            node.engine.stats.listeners.append(on_event)
            node.nursery.start_soon(keep_watch, node)
            result = await synced(node)
            if hold and result.outcome is Outcome.DONE:
                with trio.move_on_after(hold):
                    await node.until(lambda: node.stop_requested)
                result = await synced(node)
        return result

    return trio.run(main)


async def synced(node: Node) -> SyncResult:
    judge = _Judge(node)
    await node.until(judge.decide)
    assert judge.result
    return judge.result


class _Judge:
    def __init__(self, node: Node) -> None:
        self.result: SyncResult | None = None
        self._node = node
        self._chain = node.chain
        self._engine = node.engine
        self._started = self._had_peer_at = node.engine.now()

    def decide(self) -> bool:
        node, chain, peers = self._node, self._chain, self._node.peers
        if peers:
            self._had_peer_at = self._engine.now()
        if node.stop_requested:
            self._end(Outcome.STOPPED)
        elif chain.height_limit is not None and chain.tip.height >= chain.height_limit and not chain.damaged:
            self._end(Outcome.DONE)
        elif not chain.idle or any(map(node.downloader.has_more, peers)):
            pass
        elif caught_up := list(filter(node.headers.caught_up, peers)):
            if not self._may_hear_more(caught_up):
                self._end_among(caught_up)
        elif not peers and self._nobody_left():
            self._end_alone()
        return self.result is not None

    def _may_hear_more(self, caught_up: list[Peer]) -> bool:
        now, node = self._engine.now(), self._node
        if any(now - peer.useful_at < GRACE for peer in node.peers if peer not in caught_up):
            return True
        connected = {peer.address for peer in node.peers}
        absent = [named for named in node.named.all.values() if named.address not in connected]
        if any(self._left_us_short(named) and not _given_up(named) for named in absent):
            return True
        untried = node.discovery is not None or any(named.last_error is None for named in absent)
        return untried and now - self._started < GRACE

    def _nobody_left(self) -> bool:
        if discovery := self._node.discovery:
            return discovery.exhausted or self._engine.now() - self._had_peer_at > SEARCH_TIME
        return all(map(_given_up, self._node.named.all.values()))

    def _is_ahead(self, peer: Peer) -> bool:
        return peer.best is not None and not peer.best.failed and peer.best.work > self._chain.tip.work

    def _left_us_short(self, named: NamedPeer) -> bool:
        """It went away with blocks that we lack. The word of a peer that lied or stalled does not count."""
        peer = named.last_peer
        if peer is None or isinstance(peer.ended, Misbehaviour | Stall):
            return False
        return self._is_ahead(peer)

    def _end_among(self, peers: list[Peer]) -> None:
        claims = [peer.version.height for peer in peers if peer.version and peer.best is None]
        informed = [peer for peer in peers if peer.best and not peer.on_invalid_chain]
        if not informed and any(peer.on_invalid_chain for peer in peers):
            self._end_invalid()
        elif any(map(self._left_us_short, self._node.named.all.values())):
            self._end_alone()
        elif self._chain.damaged:
            self._end_short("none has the blocks that are damaged here")
        elif informed and all(map(self._is_ahead, informed)):
            self._end_short("the connected peers are pruned or do not serve witness blocks")
        elif not informed and max(claims, default=0) > self._chain.tip.height:
            self._end_short(
                f"a peer claims height {max(claims)} but sends no headers. Bitcoin Core does this below its "
                "minimum chain work, unless it runs with -whitelist=download@ADDRESS or -minimumchainwork=0"
            )
        else:
            self._end(Outcome.DONE)

    def _end_alone(self) -> None:
        rejection, everyone = self._node.last_invalid, self._node.named.all.values()
        if rejection and rejection.height == self._chain.tip.height + 1:
            self._end_invalid()
            return
        why = "; ".join(f"{named.address}: {named.last_error}" for named in everyone if named.last_error)
        if any(named.last_peer for named in everyone) or self._had_peer_at > self._started:
            self._end_short(why or "every peer has gone")
        else:
            why = why or "none was found through DNS seeds or stored addresses; name one with --connect"
            self._end(Outcome.NO_PEER, f"no peer is reachable: {why}")

    def _end_short(self, why: str) -> None:
        self._end(Outcome.NO_PEER, f"no peer can supply the rest, at height {self._chain.tip.height}: {why}")

    def _end_invalid(self) -> None:
        rejection = self._node.last_invalid
        problem = f"the peers' chain goes on with an invalid block: {rejection or 'rejected earlier'}"
        self.result = SyncResult(Outcome.INVALID, self._engine.stats, problem, rejection)

    def _end(self, outcome: Outcome, problem: str = "") -> None:
        self.result = SyncResult(outcome, self._engine.stats, problem)


def _given_up(named: NamedPeer) -> bool:
    """A stall has already cost a long wait, so one is enough."""
    return named.failures >= (1 if isinstance(named.last_error, Stall) else ATTEMPTS)
