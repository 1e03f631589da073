"""Following peers until there is nothing more to fetch, and deciding when that is."""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import trio

from p2p.dialing import NamedPeer
from p2p.errors import Misbehaviour, Stall
from p2p.peer import ConnectionType, Peer
from p2p.stats import Incident, Stats
from p2p.swarm import TICK
from validator.chain.chain import Chain
from validator.consensus.rejection import Rejection
from validator.node.node import Node, PeerSettings, open_node
from validator.node.standing import Standing, State
from validator.node.survey import QUORUM

ATTEMPTS = 3  # fruitless connections in a row before a named peer is given up
GRACE = 10.0  # seconds that an undecided peer may hold up the end
FIRST_CONTACT_TIME = 60.0  # without a word from any peer
SEARCH_TIME = 180.0  # of hearing only from peers that cannot take us further
CONFIRM_TIME = 60.0  # of looking for more peers that have our tip
OUTAGE_TIME = 720.0  # of silence, once peers have been heard
_JUST_NOW = 1.0


class Ending(enum.Enum):
    DONE = "done"  # at the height limit, or at the tip of the peers' best valid chain
    STOPPED = "stopped"  # by `Node.stop`
    INVALID = "invalid"  # the peers' chain goes on with an invalid block
    NO_PEER = "no_peer"  # none is reachable, or none can supply the rest


@dataclass(frozen=True)
class SyncResult:
    outcome: Ending
    stats: Stats
    problem: str = ""  # for INVALID and NO_PEER
    rejection: Rejection | None = None
    standing: Standing = field(default_factory=lambda: Standing(State.BLOCKS))  # at the end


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
            if hold and result.outcome is Ending.DONE:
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
    """Decides how long to bear with a standing before it is final."""

    def __init__(self, node: Node) -> None:
        self.result: SyncResult | None = None
        self._node, self._survey, self._headers = node, node.survey, node.headers
        self._listened = node.engine.listened
        self._started = self._checked_at = self._busy_at = self._listened()
        self._heard, self._heard_at = 0, -math.inf
        self._searched = 0.0  # seconds of looking in vain, while peers could be heard
        self._doubted = 0.0  # the same, of looking for more peers that have our tip

    def decide(self) -> bool:
        node, now = self._node, self._listened()
        standing = node.standing
        self._count_time(now, standing)
        if node.stop_requested:
            outcome = Ending.STOPPED
        elif standing.state is State.AT_LIMIT:
            outcome = Ending.DONE
        elif standing.is_busy:
            return False
        elif standing.state is State.CURRENT:
            if self._may_hear_more(now) or not self._is_confirmed(now):
                return False
            outcome = Ending.DONE
        elif not self._has_waited_enough(now):
            return False
        else:
            outcome = Ending.INVALID if standing.state is State.BLOCKED else Ending.NO_PEER
        self._survey.wants_more_witnesses = False
        rejection = node.last_invalid if outcome is Ending.INVALID else None
        problem = standing.cause if outcome in (Ending.INVALID, Ending.NO_PEER) else ""
        self.result = SyncResult(outcome, node.engine.stats, problem, rejection, standing)
        return True

    def _count_time(self, now: float, standing: Standing) -> None:
        node, survey, step = self._node, self._survey, now - self._checked_at
        if (heard := node.engine.stats.bytes_received) > self._heard:
            self._heard, self._heard_at = heard, now
        if standing.state is State.BLOCKS:
            self._busy_at = now
        if step:
            receiving = any(p.blocks_in_flight and not node.downloader.is_withholding(p) for p in node.peers)
            step *= now - self._heard_at < GRACE and not receiving
            self._searched = min(self._searched + step, now - survey.progress_at)
            survey.wants_more_witnesses &= not survey.is_far_behind
            self._doubted = self._doubted + step if survey.wants_more_witnesses else 0.0
        self._checked_at = now

    def _may_hear_more(self, now: float) -> bool:
        node = self._node
        undecided = filter(self._headers.is_undecided, node.peers)
        if any(node.engine.now() - peer.useful_at < GRACE for peer in undecided):
            return True
        connected = {peer.address for peer in node.peers}
        absent = [named for named in node.named.all.values() if named.address not in connected]
        if any(self._left_us_short(named) and not self._is_given_up(named, now) for named in absent):
            return True
        return any(named.last_error is None for named in absent) and now - self._started < GRACE

    def _answered_since(self, moment: float) -> list[Peer]:
        """The peers that have lately said where their chains end. The others are asked again."""
        fresh = []
        for peer in filter(self._headers.caught_up, self._node.peers):
            if (self._headers.answered_at(peer) or 0) > moment:
                fresh.append(peer)
            else:
                self._headers.ask_again(peer)
        return fresh

    def _is_confirmed(self, now: float) -> bool:
        """Peers have vouched for the tip since the last block came, so the link cannot have been down."""
        node, survey = self._node, self._survey
        fresh = self._answered_since(max(self._busy_at - _JUST_NOW, now - GRACE / 2))
        if node.discovery is None or any(peer.type is ConnectionType.NAMED for peer in fresh):
            return bool(fresh)
        if survey.tip_is_fresh and len(set(fresh).intersection(survey.witnesses())) >= QUORUM:
            return True
        survey.wants_more_witnesses = True
        knows_all = node.discovery.tried_all and not any(map(self._headers.is_undecided, node.peers))
        return bool(fresh) and (knows_all or self._doubted > CONFIRM_TIME)

    def _has_waited_enough(self, now: float) -> bool:
        node = self._node
        # A connection that has just ended may not have been reported to its dialler yet.
        if self._may_hear_more(now) or now - self._busy_at < TICK:
            return False
        if node.discovery is None:
            connected = {peer.address for peer in node.peers}
            absent = [named for named in node.named.all.values() if named.address not in connected]
            return bool(connected) or all(self._is_given_up(named, now) for named in absent)
        if not self._heard:  # nothing is lost by stopping, and the machine may simply be offline
            nowhere_to_look = node.discovery.exhausted and not node.chain.network.dns_seeds
            return nowhere_to_look or now - self._started > FIRST_CONTACT_TIME
        self._answered_since(now - GRACE / 2)  # their answers tell a vain search from an outage
        return self._searched > SEARCH_TIME or now - self._heard_at > OUTAGE_TIME

    def _left_us_short(self, named: NamedPeer) -> bool:
        """It went away with blocks that we lack. The word of a peer that lied does not count."""
        peer = named.last_peer
        if peer is None or peer.best is None or isinstance(peer.ended, Misbehaviour):
            return False
        return not peer.best.failed and peer.best.work > self._node.chain.tip.work

    def _is_given_up(self, named: NamedPeer, now: float) -> bool:
        """A peer that was supplying blocks and no longer answers at all may be behind a link that is down."""
        peer = named.last_peer
        if peer and peer.blocks_received and not isinstance(peer.ended, Misbehaviour) and named.unanswered:
            return now - self._survey.progress_at > OUTAGE_TIME
        return named.failures >= (1 if isinstance(named.last_error, Stall) else ATTEMPTS)
