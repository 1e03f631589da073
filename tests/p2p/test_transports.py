import csv
import random

import pytest

from p2p import cipher, limits
from p2p.errors import Misbehaviour
from p2p.messages import Message
from p2p.transport import V1Transport
from p2p.transport_v2 import MAX_GARBAGE, V2Transport
from tests.support.data import data_path

MAGIC = bytes.fromhex("fabfb5da")
MAINNET = bytes.fromhex("f9beb4d9")  # the BIP's vectors use it
TALK = [
    Message("version", b"v" * 90),
    Message("verack"),
    Message("block", b"b" * 700),
    Message("ping", bytes(8)),
]


def deliver(transport, data, step=None):
    received = []
    for start in range(0, len(data), step or len(data) or 1):
        transport.feed(data[start : start + (step or len(data))])
        while message := transport.next_message():
            received.append(message)
    return [message for message in received if message.command]  # a decoy has none


def v1_pair():
    return V1Transport(MAGIC), V1Transport(MAGIC)


def detecting_pair():
    return V1Transport(MAGIC), V2Transport(MAGIC, initiating=False)


def v2_pair():
    """The sender is ready, and the end of its handshake is still to be sent."""
    sender, receiver = V2Transport(MAGIC, initiating=True), V2Transport(MAGIC, initiating=False)
    deliver(receiver, sender.take_handshake())
    deliver(sender, receiver.take_handshake())
    return sender, receiver


def wire(sender, messages):
    return sender.take_handshake() + b"".join(map(sender.frame, messages))


def test_v1_frame_is_the_well_known_one():
    assert V1Transport(MAINNET).frame(Message("verack")).hex() == (
        "f9beb4d976657261636b000000000000000000005df6e0e2"
    )


@pytest.mark.parametrize("step", [1, 7, None])
@pytest.mark.parametrize(("pair", "name"), [(v1_pair, "v1"), (detecting_pair, "v1"), (v2_pair, "v2")])
def test_messages_arrive_however_the_bytes_are_cut(pair, name, step):
    sender, receiver = pair()
    assert deliver(receiver, wire(sender, TALK), step) == TALK
    assert deliver(sender, wire(receiver, TALK), step) == TALK
    assert sender.name == receiver.name == name
    assert sender.session_id == receiver.session_id
    assert bool(sender.session_id) == (name == "v2")


@pytest.mark.parametrize("pair", [v1_pair, v2_pair])
def test_the_size_limit_is_enforced_before_the_payload_arrives(pair):
    sender, receiver = pair()
    largest = Message("unheard-of", bytes(limits.MAX_PAYLOAD))
    assert deliver(receiver, wire(sender, [largest])) == [largest]
    with pytest.raises(Misbehaviour, match="oversize"):
        deliver(receiver, sender.frame(largest._replace(payload=largest.payload + b"x"))[:24])


def test_another_network_is_named_as_the_cause():
    with pytest.raises(Misbehaviour, match="not a peer of this network"):
        deliver(V2Transport(MAGIC, initiating=False), wire(V1Transport(MAINNET), TALK))


@pytest.mark.parametrize("garbage", [0, MAX_GARBAGE, MAX_GARBAGE + 1])
def test_v2_garbage_decoys_and_future_versions(garbage):
    receiver = V2Transport(MAGIC, initiating=False)
    secret, public = cipher.new_key()
    deliver(receiver, public)
    shared = cipher.shared_secret(secret, public, receiver.take_handshake()[:64], initiating=True)
    session = cipher.Session(shared, MAGIC, initiating=True)
    data = bytes(garbage) + session.our_terminator + session.encrypt(b"decoy", bytes(garbage), decoy=True)
    data += session.encrypt(b"a future version") + session.encrypt(b"\x12", decoy=True)
    data += session.encrypt(b"\xf0unassigned") + session.encrypt(b"\x12nonce")
    if garbage > MAX_GARBAGE:
        with pytest.raises(Misbehaviour, match="terminator"):
            deliver(receiver, data)
    else:
        assert deliver(receiver, data) == [("ping", b"nonce")]
        assert deliver(receiver, session.encrypt(b"\0short") + session.encrypt(b"\x13")) == [("pong", b"")]


@pytest.mark.parametrize("pair", [v1_pair, detecting_pair, v2_pair])
def test_fuzzed_streams_end_in_a_disconnect_and_never_alter_a_payload(pair):
    rng, refused = random.Random(1), 0
    for _ in range(400):
        sender, receiver = pair()
        data = bytearray(wire(sender, TALK))
        at = rng.randrange(rng.choice([30, len(data)]))
        data[at : at + rng.choice([0, 1, 1, 40])] = rng.randbytes(rng.choice([0, 1, 1, 40]))
        try:
            received = deliver(receiver, bytes(data) + rng.randbytes(5000), rng.choice([13, 1000, None]))
        except Misbehaviour:
            refused += 1
        else:
            assert {message.payload for message in received} <= {message.payload for message in TALK}
    assert refused > 300


def test_bip324_vectors():
    with data_path("vectors/bip324_packet_encoding.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 7
    for row in rows:
        raw = {key: bytes.fromhex(value) for key, value in row.items() if len(value) % 2 == 0}
        initiating, decoy = row["in_initiating"] == "1", row["in_ignore"] == "1"
        keys = raw["in_priv_ours"], raw["in_ellswift_ours"], raw["in_ellswift_theirs"]
        shared = cipher.shared_secret(*keys, initiating)
        ours, theirs = (cipher.Session(shared, MAINNET, side) for side in (initiating, not initiating))
        assert (shared, ours.id) == (raw["mid_shared_secret"], raw["out_session_id"])
        assert ours.our_terminator == raw["mid_send_garbage_terminator"]
        assert ours.their_terminator == raw["mid_recv_garbage_terminator"]

        for _ in range(int(row["in_idx"])):
            packet = ours.encrypt(b"")
            assert (theirs.decrypt_length(packet[:3]), theirs.decrypt(packet[3:])) == (0, b"")
        contents = raw["in_contents"] * int(row["in_multiply"])
        packet = ours.encrypt(contents, raw["in_aad"], decoy)
        assert packet == (
            raw["out_ciphertext"] or packet[: -len(end := raw["out_ciphertext_endswith"])] + end
        )
        assert theirs.decrypt_length(packet[:3]) == len(contents)
        assert theirs.decrypt(packet[3:], raw["in_aad"]) == (None if decoy else contents)
