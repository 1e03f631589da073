"""Which peer gives way when there are too many. The rules are Core's, and the functions are pure."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from p2p.messages import Service
from p2p.peer import Peer
from p2p.permissions import Permission


def inbound_to_evict(
    peers: Iterable[Peer], group_rank: Callable[[str], Any], discouraged: Callable[[Peer], bool]
) -> Peer | None:
    """Spares the best few by each of several merits, so that an attacker must beat honest peers at them all.

    `group_rank` orders network groups in a way that nobody outside can predict.
    """
    left = [peer for peer in peers if peer.inbound and Permission.NOBAN not in peer.permissions]
    _spare(left, 4, lambda peer: group_rank(peer.address.group))
    _spare(left, 8, lambda peer: -(math.inf if peer.least_ping_seconds is None else peer.least_ping_seconds))
    _spare(left, 4, lambda peer: (peer.last_transaction_time, peer.wants_transactions))
    _spare(
        left,
        8,
        lambda peer: (not peer.wants_transactions, _block_merit(peer)),
        only=lambda peer: not peer.wants_transactions and _is_full_node(peer),
    )
    _spare(left, 4, _block_merit)
    _spare_the_oldest_half(left)
    groups: dict[str, list[Peer]] = {}
    for peer in list(filter(discouraged, left)) or left:
        groups.setdefault(peer.address.group, []).append(peer)
    if not groups:
        return None
    crowd = max(groups.values(), key=lambda group: (len(group), max(peer.id for peer in group)))
    return max(crowd, key=lambda peer: peer.id)


def block_relay_to_evict(peers: Sequence[Peer]) -> Peer:
    """The newest of these connections, unless it has brought a block more lately than the one before it."""
    *_, older, newest = sorted(peers, key=lambda peer: peer.id)
    return older if newest.last_block_time > older.last_block_time else newest


def full_relay_to_evict(peers: Sequence[Peer]) -> Peer | None:
    """The one that has gone longest without announcing a new block, bar our only peer on its network."""
    networks = [peer.network for peer in peers]
    candidates = [peer for peer in peers if not peer.protected and networks.count(peer.network) > 1]
    return min(candidates, key=lambda peer: (peer.announced_at, -peer.id), default=None)


def _spare(
    left: list[Peer],
    count: int,
    merit: Callable[[Peer], Any],
    only: Callable[[Peer], bool] = lambda peer: True,
) -> int:
    """Take the best out of `left`, the older first among equals. Returns how many that were."""
    best = sorted(left, key=lambda peer: (merit(peer), -peer.id), reverse=True)[:count]
    spared = list(filter(only, best))
    for peer in spared:
        left.remove(peer)
    return len(spared)


def _spare_the_oldest_half(left: list[Peer]) -> None:
    """Up to half of these places go to local and Tor peers, which the other merits pass over."""
    places = len(left) // 2
    reserved = places // 2
    kinds: list[Callable[[Peer], bool]] = [lambda peer: peer.address.is_local, lambda peer: peer.via_onion]
    kinds.sort(key=lambda kind: sum(map(kind, left)))
    while reserved > 0 and (present := [kind for kind in kinds if any(map(kind, left))]):
        share = max(reserved // len(present), 1)
        for kind in present:
            spared = _spare(left, min(share, reserved), kind, only=kind)
            reserved, places = reserved - spared, places - spared
    _spare(left, places, lambda peer: 0)


def _block_merit(peer: Peer) -> tuple[float, bool]:
    return peer.last_block_time, _is_full_node(peer)


def _is_full_node(peer: Peer) -> bool:
    return peer.serves_blocks and bool(peer.services & Service.WITNESS)
