"""bitcoind's recorded answers. `record.py` makes them."""

import json
import lzma

import pytest

from p2p import cipher
from p2p.transport_v2 import V2Transport
from script.block import Header
from script.hashes import sha256, to_hex
from script.templates import solve
from tests.known.record import KNOWN, OUTPUT_SCRIPTS, PINGS, packets_to_send
from tests.support.data import split_blocks
from validator.chain.chain import Chain
from validator.chain.stats import utxo_stats
from validator.chain.submit import submit_block
from validator.consensus.networks import NETWORKS, REGTEST
from validator.consensus.work import target_from_bits, work_from_bits
from validator.descriptors.addresses import address_of, script_of

ANSWERS = json.loads((KNOWN / "answers.json").read_text())
HANDSHAKE = {name: bytes.fromhex(text) for name, text in ANSWERS["handshake"].items()}
CORE_FORK_NAMES = {"bip34": "bip34", "dersig": "bip66", "cltv": "bip65", "csv": "csv", "segwit": "segwit"}


def test_we_read_what_bitcoind_sent_over_v2(monkeypatch):
    monkeypatch.setattr(cipher, "new_key", lambda: (HANDSHAKE["secret"], HANDSHAKE["public"]))
    transport = V2Transport(REGTEST.magic, initiating=True)
    transport.feed(HANDSHAKE["heard"])
    heard = list(iter(transport.next_message, None))
    assert transport.session_id == HANDSHAKE["session_id"]
    assert ANSWERS["bitcoind"].encode() in dict(heard)["version"]
    assert [payload for command, payload in heard if command == "pong"] == [
        n.to_bytes(8) for n in range(PINGS)
    ]


def test_we_write_what_bitcoind_read_over_v2():
    keys = HANDSHAKE["secret"], HANDSHAKE["public"], HANDSHAKE["heard"][: cipher.KEY_SIZE]
    session = cipher.Session(cipher.shared_secret(*keys, initiating=True), REGTEST.magic, initiating=True)
    assert sha256(packets_to_send(session, HANDSHAKE["version"])) == HANDSHAKE["sent"]


def test_every_kind_of_signature_verifies_and_the_utxo_set_hashes_alike(tmp_path):
    blocks = split_blocks(lzma.decompress((KNOWN / "signed.blk.xz").read_bytes()))
    with Chain(tmp_path, REGTEST) as chain:
        assert {submit_block(chain, raw) for raw in blocks[1:]} == {None}
        chain.commit()
        stats = utxo_stats(chain.store.coins.snapshot(), muhash=True)
    assert {name: getattr(stats, name) for name in ANSWERS["utxo_set"]} == ANSWERS["utxo_set"]


@pytest.mark.parametrize("name", NETWORKS)
def test_a_networks_table(name):
    network, known = NETWORKS[name], ANSWERS["networks"][name]
    bits = Header.parse(network.genesis).bits
    assert (network.chain_name, network.magic.hex()) == (known["chain"], known["magic"])
    assert to_hex(network.genesis_hash) == known["genesis"]
    assert (target_from_bits(bits), work_from_bits(bits)) == (
        int(known["target"], 16),
        int(known["chainwork"], 16),
    )
    assert {CORE_FORK_NAMES[fork]: start for fork, start in network.activations.items()} == known[
        "activations"
    ]


@pytest.mark.parametrize("name", NETWORKS)
def test_types_and_addresses(name):
    network = NETWORKS[name]
    for script, (output_type, address) in zip(
        OUTPUT_SCRIPTS, ANSWERS["networks"][name]["outputs"], strict=True
    ):
        assert (solve(script).type.value, address_of(script, network)) == (output_type, address)
        assert address is None or script_of(address, network) == script
