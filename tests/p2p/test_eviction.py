import random

import trio

from p2p import limits
from p2p.address import Address
from p2p.budget import BufferBudget, TimeBudget, connections_within_descriptors
from p2p.eviction import block_relay_to_evict, full_relay_to_evict, inbound_to_evict
from p2p.messages import Version
from p2p.peer import ConnectionType, Peer
from p2p.permissions import Permission


def peer(number, host=None, connection_type=ConnectionType.INBOUND, **fields):
    facts = {"version": Version(70016, 9, 0, 0, "", 0), "wants_transactions": True} | fields
    return Peer(number, Address(host or f"11.{number}.0.1", 1), connection_type, **facts)


def evict(peers, discouraged=()):
    return inbound_to_evict(peers, lambda group: -int(group, 16), lambda one: one in discouraged)


def test_a_crowd_cannot_push_out_peers_that_have_a_merit():
    crowd = [peer(number, f"99.0.0.{number}", least_ping_seconds=0.5) for number in range(60)]
    merits = [
        *[{"host": f"1.{n}.0.1"} for n in range(4)],  # the groups that rank first
        *[{"least_ping_seconds": 0.01}] * 8,
        *[{"last_transaction_time": 5}] * 4,
        *[{"wants_transactions": False}] * 8,
        *[{"last_block_time": 5}] * 4,
        {"permissions": Permission.NOBAN},
        {"connection_type": ConnectionType.FULL_RELAY},
    ]
    worthy = [peer(100 + n, **{"host": f"99.0.1.{n}"} | merit) for n, merit in enumerate(merits)]
    left = random.Random(1).sample(crowd + worthy, 90)
    for expected in reversed(crowd):
        assert evict(left) is expected
        left.remove(expected)
    assert evict(left) is None


def test_the_newest_of_the_largest_group_goes_unless_one_is_discouraged():
    peers = [peer(n, f"99.0.0.{n}" if n in (50, 51) else None) for n in range(60)]
    assert evict(peers).id == 51
    assert evict(peers, discouraged=[peers[0], peers[55]]).id == 55


def test_local_and_tor_peers_have_places_of_their_own():
    peers = [peer(n) for n in range(50)] + [peer(50, "127.0.0.1"), peer(51, "127.0.0.1", via_onion=True)]
    assert evict(peers).id == 49


def test_which_extra_outbound_peer_goes():
    first, second, extra = peer(1, last_block_time=9), peer(2, last_block_time=5), peer(3)
    assert block_relay_to_evict([extra, first, second]) is extra
    extra.last_block_time = 6
    assert block_relay_to_evict([extra, first, second]) is second
    peers = [
        peer(1, protected=True),
        peer(2, announced_at=3),
        peer(3, announced_at=3),
        peer(4, announced_at=8),
    ]
    assert full_relay_to_evict([*peers, peer(5, "2600::1")]).id == 3


def test_past_the_memory_bound_the_longest_holder_goes():
    budget, size = BufferBudget(), limits.INBOUND_BUFFER_BYTES // 2
    done, slow, new, newer = peers = [peer(n) for n in range(4)]
    chosen = peer(4, connection_type=ConnectionType.FULL_RELAY)
    for one, held in ((chosen, size), (done, size), (slow, size), (done, 0), (new, size), (slow, size)):
        budget.report(one, held)
    assert not any(one.ended for one in peers)
    budget.report(newer, size)
    assert [one for one in [*peers, chosen] if one.ended] == [slow]


def test_peers_leave_descriptors_for_storage(monkeypatch):
    for allowed, expected in ((1024, 125), (600, 88), (256, 32), (-1, 125)):
        monkeypatch.setattr("resource.getrlimit", lambda _, allowed=allowed: (allowed, allowed))
        assert connections_within_descriptors(125) == expected


async def test_busy_callers_take_turns_and_the_cheapest_goes_first(autojump_clock):
    budget, order = TimeBudget(), []

    async def work(one):
        for _ in range(3):
            await budget.wait_for_turn(one)
            order.append(one.id)
            one.work.spend(10 if one.id else 0.1, trio.current_time())

    async with trio.open_nursery() as nursery:
        for number in range(10):
            (one := peer(number)).work.spend(1 + number, trio.current_time())
            nursery.start_soon(work, one)
    assert order[:7].count(0) == 3
    assert len(order) == 30
