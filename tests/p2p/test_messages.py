import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from p2p import messages
from p2p.address import Address
from p2p.errors import Disconnect, Malformed, Misbehaviour
from p2p.messages import Gossip, Version
from script.encoding import compact_size

VERSION = Version(70016, 9, 1_700_000_000, 2**63, "/Satoshi:31.0.0/", 150_000)
GOSSIP = [Gossip(Address("8.8.4.4", 48333), 9, 5), Gossip(Address("2001:db8::1", 1), 1033, 6)]
# Time, services, network, address, port: one IPv4 entry and one for Tor.
ADDRV2 = bytes.fromhex(
    "02" + "05000000 fd0904 01 04 08080404 bccd" + "05000000 09 04 20" + "ab" * 32 + "bccd"
)

SAMPLES = {
    messages.parse_version: messages.version(VERSION).payload,
    messages.parse_getheaders: messages.getheaders([bytes(32)] * 3).payload,
    messages.parse_headers: messages.headers([bytes(80)] * 3).payload,
    messages.parse_inventory: messages.inventory("inv", 2, [bytes(32)] * 3).payload,
    messages.parse_addr: messages.addr(GOSSIP).payload,
    messages.parse_addrv2: ADDRV2,
}


def test_version_round_trips_and_asks_for_transactions_if_it_is_silent_on_them():
    payload = messages.version(VERSION).payload
    assert (messages.parse_version(payload), payload[-1]) == (VERSION, 0)
    assert messages.parse_version(payload[:-1]) == VERSION._replace(relay=True)


def test_a_user_agent_cannot_carry_control_characters():
    payload = messages.version(VERSION._replace(user_agent="/a\x1b[2J\nb\u202e/")).payload
    assert messages.parse_version(payload).user_agent == "/a[2Jb/"


def test_lists_round_trip():
    hashes, headers = [bytes([n]) * 32 for n in range(101)], [bytes([n % 256]) * 80 for n in range(2000)]
    assert messages.parse_getheaders(messages.getheaders(hashes, hashes[1]).payload) == (hashes, hashes[1])
    assert messages.parse_headers(messages.headers(headers).payload) == headers
    assert messages.parse_addr(messages.addr(GOSSIP).payload) == GOSSIP


def test_inventory_keeps_items_of_every_type():
    items = [(item_type, bytes(32)) for item_type in (1, 2, 4, 0x40000002, 77)]
    assert list(messages.parse_inventory(messages.items_message("inv", items).payload)) == items


def test_addrv2_keeps_other_networks_for_passing_on_and_skips_unknown_ones():
    entries = messages.parse_addrv2(ADDRV2)
    assert entries == [Gossip(Address("8.8.4.4", 48333), 1033, 5), Gossip(Address("ab" * 32, 48333), 9, 5, 4)]
    assert messages.addrv2(entries).payload == ADDRV2
    assert messages.parse_addrv2(ADDRV2.replace(b"\x04\x20", b"\x63\x20")) == entries[:1]


def test_a_version_message_may_end_after_any_of_its_later_fields():
    payload = messages.version(VERSION._replace(receiver=Address("8.8.4.4", 1))).payload
    assert messages.parse_version(payload[:46]) == (*VERSION[:3], 1, "", -1, True, ("8.8.4.4", 1))
    assert messages.parse_version(payload[:80]).nonce == VERSION.nonce
    with pytest.raises(Malformed):
        messages.parse_version(payload[:79])


@pytest.mark.parametrize(
    ("parse", "payload", "complaint"),
    [
        (messages.parse_headers, compact_size(2001) + bytes(81 * 2001), "limit of 2000"),
        (messages.parse_headers, b"\xfd\x01\x00" + bytes(81), "shortest form"),
        (messages.parse_headers, b"\x02" + bytes(81), "81 bytes for 2 items"),
        (messages.parse_inventory, compact_size(50_001) + bytes(36 * 50_001), "limit of 50000"),
        (messages.parse_getheaders, bytes(4) + b"\x66" + bytes(32 * 103), "limit of 101"),
        (messages.parse_addr, compact_size(1001) + bytes(30 * 1001), "limit of 1000"),
        (messages.parse_addrv2, bytes.fromhex("01 00000000 09 01 03 010203 0001"), "wrong size"),
        (messages.parse_version, messages.version(VERSION._replace(user_agent="a" * 257)).payload, "256"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_messages_say_what_is_wrong(parse, payload, complaint):
    too_long = Disconnect if "101" in complaint else Misbehaviour
    with pytest.raises(too_long if complaint.startswith("limit of") else Malformed, match=complaint):
        parse(payload)


@pytest.mark.parametrize("parse", SAMPLES)
@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(start=st.integers(0, 130), cut=st.integers(0, 130), patch=st.binary(max_size=20))
def test_fuzzed_payloads_parse_or_blame_the_peer(parse, start, cut, patch):
    sample = SAMPLES[parse]
    with contextlib.suppress(Disconnect, Malformed):
        assert parse(sample[:start] + patch + sample[start + cut :]) is not None
