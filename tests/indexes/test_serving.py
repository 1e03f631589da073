"""Filters for light clients, and the calls that read the indexes."""

import struct
from contextlib import closing

import pytest

from p2p.filters import FilterServer
from p2p.messages import Message, Service
from script.hashes import hash256, to_hex
from script.transaction import TxOut
from tests.support.forge import GENESIS, coinbase, extend, feed, raws, seal
from tests.support.peers import Net
from validator.chain.chain import Chain
from validator.consensus.networks import REGTEST
from validator.indexes.filters import PeerFilters
from validator.indexes.indexes import Indexes
from validator.indexes.options import IndexOptions

FILTERS = IndexOptions(blockfilterindex=True)
# With repeats, an empty script and an OP_RETURN
SCRIPTS = [bytes([n % 251]) * (n % 40) for n in range(400)] + [b"\x51"] * 2
RECORDED = seal(GENESIS, [coinbase(1, [TxOut(0, script) for script in SCRIPTS], script_sig=b"\x51\x00")])


def test_a_filter_header_recorded_from_bitcoind(tmp_path):
    with Chain(tmp_path, REGTEST) as chain, closing(Indexes(chain, FILTERS)) as indexes:
        feed(chain, [RECORDED])
        assert (
            to_hex(indexes.filters.link(chain.tip).header)
            == "55351bc63a4fe7fd81970ea57c0614794f3ae42cea394eb07a884d729466a853"
        )


def test_damage_costs_a_peer_its_answer_and_is_logged_once(tmp_path, caplog):
    with Chain(tmp_path, REGTEST) as chain, closing(Indexes(chain, FILTERS)) as indexes:
        with Chain(tmp_path / "other", REGTEST) as other:
            feed(other, [RECORDED])
        offered = PeerFilters(indexes.filters)
        assert offered.link(chain.tip) == indexes.filters.link(chain.tip)
        (folder,) = tmp_path.rglob("blockfilter")
        folder.rename(tmp_path / "away")
        assert (offered.filter(other.tip), offered.link(other.tip)) == (None, None)
        (tmp_path / "away").rename(folder)
    (message,) = [record.message for record in caplog.records if record.levelname == "ERROR"]
    assert "blockfilter/CURRENT is missing" in message


@pytest.fixture(scope="module")
def tip():
    return extend(GENESIS, 1001)


def ranged(command, start, stop_hash, kind=0):
    return Message(command, struct.pack("<BI", kind, start) + stop_hash)


async def test_a_light_client_can_check_each_answer_against_the_others(nursery, tmp_path, tip):
    net, line = Net(nursery, tmp_path), tip.line()
    async with net.node(blocks=raws(tip), serving=True) as node:
        with closing(Indexes(node.chain, FILTERS)) as indexes:
            node.engine.add(FilterServer(node.peer_view, node.networking.server.may_serve, indexes.filters))
            assert node.engine.services & Service.COMPACT_FILTERS
            client = await net.caller(node)

            async def ask(request):
                await client.send(request)
                return [reply.payload for reply in await client.drain() if reply.command.startswith("cf")]

            assert await ask(ranged("getcfheaders", 0, tip.hash)) == []  # not indexed yet
            indexes.catch_up()
            (reply,) = await ask(ranged("getcfheaders", 0, tip.hash))
            assert reply[:68] == b"\x00" + tip.hash + bytes(32) + b"\xfd" + struct.pack("<H", 1002)
            hashes, headers = [reply[start : start + 32] for start in range(68, len(reply), 32)], [bytes(32)]
            for filter_hash in hashes:
                headers.append(hash256(filter_hash + headers[-1]))

            prefix = b"\x00" + tip.hash
            assert await ask(Message("getcfcheckpt", prefix)) == [prefix + b"\x01" + headers[1001]]
            last = await ask(ranged("getcfheaders", 1001, tip.hash))
            assert last == [prefix + headers[1001] + b"\x01" + hashes[1001]]
            filters = await ask(ranged("getcfilters", 5, line[7].hash))
            assert [(f[1:33], hash256(f[34:])) for f in filters] == [
                (line[n].hash, hashes[n]) for n in (5, 6, 7)
            ]
            assert await ask(Message("getcfilters", b"short")) == []

            for request in (
                ranged("getcfilters", 1, tip.hash),  # one too many
                ranged("getcfilters", 8, line[7].hash),
                ranged("getcfheaders", 0, bytes(32)),
                ranged("getcfheaders", 0, tip.hash, kind=1),
            ):
                client = await net.caller(node)
                await client.send(request)
                await client.hung_up()
