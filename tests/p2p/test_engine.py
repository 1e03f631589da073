"""The engine and its seam, without any I/O."""

import pytest

from p2p import limits, messages
from p2p.address import Address
from p2p.book import AddressBook
from p2p.engine import Engine
from p2p.errors import Malformed, Misbehaviour
from p2p.messages import Message, Version
from p2p.options import PeerOptions
from p2p.part import Part, Routes
from p2p.peer import ConnectionType
from p2p.permissions import Permission
from validator.clock import Clock
from validator.consensus.networks import REGTEST
from validator.node.blockserver import BlockList

START = 1_700_000_000
STRANGER = Address("11.0.0.1", 1)
PING, PONG = Message("ping", b"barrier!"), Message("pong", b"barrier!")


class Rig:
    def __init__(self, *parts, **options):
        self.seconds = 0.0
        self.clock = Clock(lambda: START + self.seconds)
        chain = BlockList(REGTEST, [])
        self.engine = Engine(chain, AddressBook(), PeerOptions(**options), self.clock, lambda: self.seconds)
        for part in parts:
            self.engine.add(part)

    def tell(self, peer, *told):
        """Returns what the peer is sent."""
        for message in told:
            assert self.engine.receive(peer, message)
        return list(iter(lambda: self.engine.next_outgoing(peer), None))

    def join(self, connection_type=ConnectionType.INBOUND, permissions=Permission.NONE, **facts):
        peer = self.engine.connect(STRANGER, connection_type, permissions)
        self.greeting = self.tell(peer, version(**facts), Message("verack"))
        return peer

    def wait(self, seconds):
        for _ in range(seconds):
            self.seconds += 1
            self.engine.tick()


def version(**facts):
    return messages.version(Version(70016, 9, START, 7, "/test/", 0, True)._replace(**facts))


def commands(sent):
    return [message.command for message in sent]


def part_with(**routes):
    part = Part()
    part.routes = lambda: Routes(**routes)
    return part


def test_hooks_run_in_order_and_a_turn_comes_before_the_pong():
    class Chatty(Part):
        services, due = 64, False

        def routes(self):
            def on_news(peer, payload):
                self.due = True

            return Routes(
                {"news": on_news}, before_verack={"early": lambda peer, _: peer.send(Message("ok"))}
            )

        def on_version(self, peer):
            peer.send(Message("feature"))

        def on_turn(self, peer):
            if self.due:
                peer.send(Message("reaction"))

    rig = Rig(Chatty())
    peer = rig.engine.connect(STRANGER, ConnectionType.INBOUND)
    assert rig.tell(peer, Message("early"), PING) == []
    sent = rig.tell(peer, version(), Message("news"), PING, Message("early"), Message("verack"))
    assert commands(sent) == ["version", "wtxidrelay", "feature", "verack", "ok", "ping"]
    assert messages.parse_version(sent[0].payload).services == 8 | 64 | 2048
    assert commands(rig.tell(peer, Message("early"), Message("news"), PING)) == ["reaction", "pong"]


def test_inventory_is_routed_by_type_and_getdata_is_answered_lazily_in_order():
    heard, made = [], []

    def supply(peer, item):
        made.append(item)
        return [Message("tx", item[1])] if item[1][0] else None

    hear = dict.fromkeys((1, 5), lambda peer, items: heard.append(items))
    rig = Rig(part_with(inv=hear, getdata={1: supply}))
    peer = rig.join()
    items = [(1, b"a" * 32), (2, b"b" * 32), (1, bytes(32)), (5, b"c" * 32), (1, b"d" * 32)]
    for message in (messages.items_message("inv", items), messages.items_message("getdata", items), PING):
        rig.engine.receive(peer, message)
    assert (heard, made) == ([items[:1] + items[2:]], [])
    assert (rig.engine.next_outgoing(peer), made) == (("tx", b"a" * 32), items[:1])
    assert rig.tell(peer) == [("tx", b"d" * 32), messages.items_message("notfound", [items[2]]), PONG]


def test_a_hold_keeps_back_all_but_the_commands_that_it_lets_through():
    rig, done, woken = Rig(), [], []
    peer = rig.join()
    peer.hold("work", lambda: done, letting={"block"})
    peer.wake = lambda: woken.append(True)
    assert rig.engine.receive(peer, Message("block"))
    assert not rig.engine.receive(peer, PING)
    rig.engine.advance()
    assert (peer.waiting, woken) == (PING, [])
    done.append(True)
    rig.engine.advance()
    assert woken
    assert rig.tell(peer, peer.waiting) == [PONG]


@pytest.mark.parametrize(
    ("error", "connection_type", "permissions", "dropped", "discouraged"),
    [
        (Malformed, ConnectionType.INBOUND, Permission.NONE, False, False),
        (Misbehaviour, ConnectionType.INBOUND, Permission.NONE, True, True),
        (Misbehaviour, ConnectionType.INBOUND, Permission.NOBAN, False, False),
        (Misbehaviour, ConnectionType.NAMED, Permission.NONE, False, False),
    ],
)
def test_what_a_fault_costs(error, connection_type, permissions, dropped, discouraged):
    def fail(peer, payload):
        raise error("bad")

    rig = Rig(part_with(messages={"bad": fail}))
    peer, twin = rig.join(connection_type, permissions), rig.join()
    rig.tell(peer, Message("bad"))
    assert bool(peer.ended) == dropped
    rig.engine.disconnect(peer)
    assert rig.engine.bans.is_discouraged(STRANGER) == bool(twin.ended) == discouraged


def test_mock_time_moves_timeouts_and_stops_them_while_it_stands():
    rig = Rig()
    rig.clock.mock_time = START
    mute = rig.engine.connect(STRANGER, ConnectionType.INBOUND)
    rig.wait(100)
    assert not mute.ended
    rig.clock.mock_time += 61
    rig.engine.tick()
    assert str(mute.ended) == "no handshake within 60 s"


def test_pings_are_timed_and_one_without_an_answer_ends_the_connection():
    rig = Rig()
    peer = rig.join()
    rig.wait(3)
    assert rig.engine.describe(peer) == {"pingwait": 3}
    rig.tell(peer, Message("pong", b"mismatch"), Message("pong", rig.greeting[-1].payload))
    assert (peer.ping_seconds, peer.least_ping_seconds, rig.engine.describe(peer)) == (3, 3, {})
    rig.clock.mock_time = START + 121
    rig.engine.tick()
    assert commands(rig.tell(peer)) == ["ping"]
    peer.received_at = peer.sent_at = rig.clock.mock_time = START + 121 + 1201
    rig.engine.tick()
    assert "no pong" in str(peer.ended)


@pytest.mark.parametrize(
    ("protocol", "greeting", "answer"),
    [
        (70015, ["version", "verack", "ping"], [PONG]),
        (70001, ["version", "verack", "alert", "ping"], [PONG]),
        (31800, ["version", "verack", "alert", "ping"], []),
    ],
)
def test_old_clients_are_served_as_their_version_allows(protocol, greeting, answer):
    rig = Rig()
    peer = rig.join(protocol=protocol)
    assert (commands(rig.greeting), rig.tell(peer, PING), peer.ended) == (greeting, answer, None)


@pytest.mark.parametrize(
    ("connection_type", "relay", "permissions", "asks"),
    [
        (ConnectionType.FULL_RELAY, True, Permission.NONE, True),
        (ConnectionType.BLOCK_RELAY, True, Permission.NONE, False),
        (ConnectionType.FEELER, True, Permission.NONE, False),
        (ConnectionType.INBOUND, False, Permission.NONE, False),
        (ConnectionType.INBOUND, False, Permission.RELAY, True),
    ],
)
def test_whom_we_ask_for_transactions(connection_type, relay, permissions, asks):
    rig = Rig(relay_transactions=relay)
    peer = rig.join(connection_type, permissions)
    assert messages.parse_version(rig.greeting[0].payload).relay == peer.may_send_transactions == asks
    assert bool(peer.ended) == (connection_type is ConnectionType.FEELER)


def test_wtxidrelay_counts_only_before_the_verack():
    rig = Rig()
    peer = rig.engine.connect(STRANGER, ConnectionType.INBOUND)
    rig.tell(peer, version(), Message("wtxidrelay"), Message("verack"))
    assert (peer.wtxid_relay, peer.ended) == (True, None)
    rig.tell(peer, Message("wtxidrelay"))
    assert "after its verack" in str(peer.ended)


@pytest.mark.parametrize(("hours", "kept"), [(23, True), (25, False)])
def test_a_pruned_outbound_peer_will_do_only_near_the_tip(hours, kept):
    rig = Rig()
    rig.clock.mock_time = BlockList(REGTEST, []).tip.time + hours * 3600
    assert (rig.join(ConnectionType.FULL_RELAY, services=1032).ended is None) == kept


def test_a_wrong_clock_is_noticed_from_outbound_peers_only():
    rig = Rig()
    for connection_type in [ConnectionType.INBOUND] * 5 + [ConnectionType.FULL_RELAY] * 5:
        assert (rig.engine.handshake.time_offset, rig.engine.handshake.warnings) == (0, [])
        rig.join(connection_type, time=START + 601)
    assert (rig.engine.handshake.time_offset, len(rig.engine.handshake.warnings)) == (601, 1)


def test_flooders_share_one_rate_and_a_quiet_peer_is_not_slowed(monkeypatch):
    monkeypatch.setattr(limits, "CHATTER", (1000, 100.0))
    rig = Rig()
    flooders, quiet = [rig.join() for _ in range(10)], rig.join()
    for _ in range(5):
        rig.wait(1)
        taken = 0
        for peer in flooders:
            while rig.engine.receive(peer, Message("noise")):
                taken += 1
        assert rig.tell(quiet, PING) == [PONG]
    assert 90 <= taken <= 110


def test_endings_are_logged_with_their_reason_but_callers_cannot_fill_the_log(monkeypatch, caplog):
    monkeypatch.setattr(limits, "INBOUND_LOG_LINES", (2, 1.0))
    rig = Rig()
    with caplog.at_level("INFO"):
        for _ in range(5):
            rig.engine.disconnect(rig.join(protocol=209))
    reason = "disconnected: its protocol version 209 is too old"
    assert caplog.messages == [f"peer {number} (11.0.0.1:1) {reason}" for number in range(2)]
