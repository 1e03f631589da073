"""Who is asked for an announced transaction, and when."""

from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from p2p.relay.recent import RecentHashes
from p2p.relay.requests import PATIENCE, Requests
from script.hashes import sha256

TX = b"t" * 32


def asked(requests, now):
    return [offer.peer for offer in requests.take_due(now)]


def announced(*peers, preferred=(), seed=0):
    requests = Requests(Random(seed))
    for peer in peers:
        requests.add(peer, TX, True, peer in preferred, not_before=2)
    return requests


def test_one_peer_is_asked_after_its_delay_and_the_next_only_when_it_has_had_its_time():
    requests = announced(1, 2, preferred=[2])
    assert [asked(requests, now) for now in (1.9, 2, 1 + PATIENCE, 2 + PATIENCE)] == [[], [2], [], [1]]


def test_notfound_or_a_hang_up_passes_the_request_on_at_once():
    requests = announced(1, 2, 3)
    (first,) = asked(requests, 2)
    requests.answered(first, TX)
    (second,) = asked(requests, 2)
    requests.remove_peer(second)
    assert {first, second, *asked(requests, 2)} == {1, 2, 3}


def test_a_peer_that_failed_gets_no_second_chance_while_others_remain():
    requests = announced(1, 2, preferred=[1])
    assert asked(requests, 2) == [1]
    requests.answered(1, TX)
    requests.add(1, TX, True, True, not_before=0)
    assert asked(requests, 2) == [2]
    requests.answered(2, TX)
    assert (asked(requests, 2), requests.offered_by(1)) == ([], 0)


def test_being_first_to_announce_does_not_decide():
    assert {asked(announced(1, 2, 3, seed=seed), 2)[0] for seed in range(20)} == {1, 2, 3}


def test_requests_keep_the_order_of_the_announcements():
    requests, hashes = Requests(Random(0)), [sha256(bytes([n])) for n in range(50)]
    for tx_hash in hashes:
        requests.add(1, tx_hash, True, True, not_before=0)
    assert [offer.hash for offer in requests.take_due(0)] == hashes
    assert requests.in_flight_from(1) == 50


STEPS = st.tuples(
    st.sampled_from(["add", "answer", "forget", "leave", "wait"]), st.integers(0, 3), st.integers(0, 2)
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(STEPS, max_size=60))
def test_at_most_one_request_is_open_for_a_hash_and_nothing_is_left_behind(steps):
    requests, now = Requests(Random(0)), 0
    for action, peer, number in steps:
        tx_hash = bytes([number])
        match action:
            case "add":
                requests.add(peer, tx_hash, True, peer == 0, now + peer)
            case "answer":
                requests.answered(peer, tx_hash)
            case "forget":
                requests.forget(tx_hash)
            case "leave":
                requests.remove_peer(peer)
        now += 25 * (action == "wait")
        requests.take_due(now)
        assert sum(map(requests.in_flight_from, range(4))) <= sum(
            bool(requests.sources(bytes([n]))) for n in range(3)
        )
    for turn in range(1, 6):
        requests.take_due(now + turn * PATIENCE)
    assert not any(requests.offered_by(peer) or requests.in_flight_from(peer) for peer in range(4))


def test_recent_hashes_keep_the_latest_and_forget_the_oldest():
    recent, hashes = RecentHashes(2_000), [sha256(n.to_bytes(4)) for n in range(10_000)]
    for tx_hash in hashes:
        recent.add(tx_hash)
    assert all(tx_hash in recent for tx_hash in hashes[-500:])
    assert not any(tx_hash in recent for tx_hash in hashes[:4_000])
