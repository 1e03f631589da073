import io
import os
import random
from contextlib import closing

import pytest

from script.encoding import DecodeError
from tests.mempool.traffic import MINER, START_TIME
from tests.support.bitcoind import needs_bitcoind, running_bitcoind
from tests.support.policy import tx_of
from tests.support.rpc import client_of
from validator.mempool import poolfile


def read(data):
    reader = poolfile.Reader(io.BytesIO(data))
    return poolfile.Snapshot([saved for _, saved in reader.transactions()], *reader.rest())


@pytest.mark.parametrize("plain", [False, True])
def test_no_damage_to_the_file_gives_other_content(tmp_path, plain):
    saved = [poolfile.Saved(tx_of(n, witness=[b"w"]).serialize(), 5 + n, -n) for n in range(2)]
    snapshot = poolfile.Snapshot(saved, {bytes(32): -(2**63)}, {b"u" * 32})
    poolfile.write(path := tmp_path / "mempool.dat", snapshot, plain)
    data = path.read_bytes()
    assert read(data) == read(data[:-46]) == snapshot  # without the seal it is Core's file
    flipped = [data[:n] + bytes([data[n] ^ 4]) + data[n + 1 :] for n in range(len(data))]
    for damaged in flipped + [data[:n] for n in range(len(data)) if n != len(data) - 46]:
        with pytest.raises(DecodeError):
            read(damaged)


def test_a_file_of_many_pieces(tmp_path):
    rng = random.Random(0)
    saved = [poolfile.Saved(tx_of(n, witness=[rng.randbytes(700_001)]).serialize(), n, 0) for n in range(9)]
    poolfile.write(path := tmp_path / "mempool.dat", poolfile.Snapshot(saved, {}, set()), plain=False)
    assert read(path.read_bytes()).transactions == saved


async def test_a_restart_keeps_transactions_times_deltas_and_the_unbroadcast(desk):
    async with desk() as d:
        parent = d.add(0)
        await d.ask("sendrawtransaction", d.spend(parent).serialize().hex())
        d.pool.prioritise(parent.txid, 500), d.pool.prioritise(bytes(32), -7)
        d.node.clock.mock_time += 60
        d.add(1)
        before = [await d.ask("getrawmempool", True), await d.ask("getprioritisedtransactions")]
    async with desk(persist=False) as d:
        assert d.holds()
    async with desk() as d:
        assert [await d.ask("getrawmempool", True), await d.ask("getprioritisedtransactions")] == before


async def test_a_damaged_file_is_reported_and_set_aside(desk, tmp_path, caplog):
    async with desk() as d:
        d.add(0)
    path = tmp_path / "regtest/mempool.dat"
    path.write_bytes(damaged := path.read_bytes()[:60])
    async with desk() as d:
        assert d.holds() and "mempool.dat is damaged (data ends early)" in caplog.text
        assert (await d.ask("importmempool", f"{path}.damaged"))["code"] == -1
    assert path.with_name("mempool.dat.damaged").read_bytes() == damaged


@needs_bitcoind
async def test_each_node_imports_the_others_file(desk, tmp_path):
    with (
        running_bitcoind(tmp_path / "core", f"-mocktime={START_TIME}") as core,
        closing(client_of(core)) as client,
    ):
        client.call("generatetodescriptor", 120, MINER)
        async with desk() as d:
            ours, cores = d.add(0, fee=2000), d.spend(1)
            client.call("sendrawtransaction", cores.serialize().hex())
            our_file, their_file = (
                (await d.ask("savemempool"))["filename"],
                client.call("savemempool")["filename"],
            )
            assert client.call("importmempool", our_file) == await d.ask("importmempool", their_file) == {}
            assert d.holds(ours, cores) and client.call("getrawmempool") == await d.ask("getrawmempool")


async def test_fee_estimates_outlive_a_restart_unless_stale_or_damaged(desk, tmp_path, caplog):
    unknown = {"errors": ["Insufficient data or no feerate found"], "blocks": 0}
    async with desk() as d:
        assert await d.ask("estimatesmartfee", 2) == unknown
        await d.mine(source := d.spend(0, outputs=30))
        for first in range(0, 30, 5):
            await d.mine(*[d.add((source, n), fee=960) for n in range(first, first + 5)])
        known = await d.ask("estimatesmartfee", 6)
        assert known == {"feerate": "0.00010000", "blocks": 2}
    path = tmp_path / "regtest/fee_estimates.dat"
    saved = path.read_bytes()
    for data, date, options, expected in [
        (saved, None, {}, known),
        (saved, (0, 0), {"accept_stale_estimates": True}, known),
        (saved, (0, 0), {}, unknown),
        (saved[:-1], None, {}, unknown),
        (saved, None, {"estimate_fees": False}, {"code": -32603, "message": "Fee estimation disabled"}),
    ]:
        path.write_bytes(data)
        os.utime(path, date)
        async with desk(**options) as d:
            assert await d.ask("estimatesmartfee", 6) == expected
    assert "fee_estimates.dat is damaged" in caplog.text
