"""The calls about peers, on a running node with one peer that it has dialled."""

from decimal import Decimal

import pytest

from tests.support.peers import GENESIS, grow
from tests.support.running import running, wait_until
from validator.consensus.networks import REGTEST
from validator.node.blockserver import serve_blocks
from validator.node.rpc.errors import RpcError


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with (
        serve_blocks(REGTEST, grow(GENESIS, 3)) as server,
        running(tmp_path_factory.mktemp("network") / "node", "--connect=0") as node,
    ):
        yield node.client().call, str(server.address)


@pytest.fixture
def call(served):
    yield (call := served[0])
    call("setnetworkactive", False)
    call("setnetworkactive", True)
    call("clearbanned")
    call("setmocktime", 0)


@pytest.fixture
def address(served):
    return served[1]


def code_of(call, *words):
    with pytest.raises(RpcError) as caught:
        call(*words)
    return caught.value.code


def only_peer(call):
    wait_until(lambda: any("minping" in peer for peer in call("getpeerinfo")))
    (peer,) = call("getpeerinfo")
    return peer


def test_a_connection_is_described_counted_and_closed(call, address):
    before = call("getnettotals")["totalbytesrecv"]
    call("addconnection", address, "block-relay-only", False)
    peer = only_peer(call)
    expected = {"addr": address, "connection_type": "block-relay-only", "transport_protocol_type": "v1"}
    expected |= {"relaytxes": False, "addr_relay_enabled": False, "permissions": [], "minfeefilter": 0}
    assert peer.items() >= expected.items()
    assert (peer["bytesrecv_per_msg"]["verack"], peer["bytessent_per_msg"]["ping"]) == (24, 32)
    assert call("getnettotals")["totalbytesrecv"] >= before + sum(peer["bytesrecv_per_msg"].values())
    call("ping")
    call("sendmsgtopeer", peer["id"], "ping", "00" * 8)
    wait_until(lambda: only_peer(call)["bytesrecv_per_msg"]["pong"] == 3 * 32)
    info = call("getnetworkinfo")
    assert (info["connections_out"], info["relayfee"], info["localrelay"]) == (1, Decimal("0.000001"), True)
    assert code_of(call, "disconnectnode", address, peer["id"]) == -32602
    call("disconnectnode", "", peer["id"])
    assert (call("getconnectioncount"), code_of(call, "disconnectnode", address)) == (0, -29)


def test_added_nodes_and_switching_the_network_off(call, address):
    call("addnode", address, "add")
    only_peer(call)
    connected = [{"address": address, "connected": "outbound"}]
    assert call("getaddednodeinfo") == [{"addednode": address, "connected": True, "addresses": connected}]
    assert call("setnetworkactive", False) is False
    assert call("getaddednodeinfo", address)[0]["connected"] is False
    call("addnode", address, "remove")
    assert code_of(call, "getaddednodeinfo", address) == -24


def test_bans(call, address):
    call("addnode", address, "onetry")
    only_peer(call)  # as in Core, a named peer is dialled again if a ban cuts its v2 handshake short
    call("setmocktime", 1_700_000_000)  # a ban's start and end are two readings of the clock
    call("setban", "127.0.0.0/24", "add", 100)
    (ban,) = call("listbanned")
    assert (ban["address"], ban["ban_duration"], call("getpeerinfo")) == ("127.0.0.0/24", 100, [])
    refused = [
        ("127.0.0.1", "add"),
        ("127.0.0.1/42", "add"),
        ("127.0.0.1", "remove"),
        ("::1", "add", 5, True),
    ]
    assert [code_of(call, "setban", *words) for words in refused] == [-23, -30, -30, -8]


def test_the_address_book(call):
    added = [
        call("addpeeraddress", host, 1, True)["success"] for host in ("11.0.0.1", "11.0.0.1", "10.0.0.1")
    ]
    assert added == [True, False, False]
    (entry,) = call("getnodeaddresses", 0, "ipv4")
    assert (entry["address"], entry["services"], call("getnodeaddresses", 0, "ipv6")) == ("11.0.0.1", 9, [])
    assert call("getaddrmaninfo")["all_networks"] == {"new": 0, "tried": 1, "total": 1}
    assert [code_of(call, "getnodeaddresses", -1), code_of(call, "addpeeraddress", "name", 1)] == [-8, -30]
