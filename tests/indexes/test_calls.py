"""The calls that read the indexes, in a node that has them turned on for an existing directory."""

from contextlib import closing

from script.hashes import to_hex
from tests.indexes.test_indexes import ALL, FORK, NEW, OLD, SHARED
from tests.support.bitcoind import needs_bitcoind, running_bitcoind
from tests.support.forge import feed
from tests.support.pool import Local
from tests.support.rpc import Pair, client_of
from tests.support.running import running, wait_until
from validator.chain.chain import Chain
from validator.consensus.networks import REGTEST
from validator.node import assembly
from validator.node.settings import NodeSettings

NAMES = ["txindex", "txospenderindex", "basic block filter index"]
SOURCE = to_hex(FORK.transactions[1].txid)


async def test_before_and_after_they_have_caught_up(tmp_path, monkeypatch):
    monkeypatch.setattr(assembly, "INDEX_NEARLY_THERE", 0)
    txid, output = to_hex(SHARED.txid), {"txid": SOURCE, "vout": 1}
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, OLD.line())
        with monkeypatch.context() as held:
            held.setattr("validator.indexes.indexes.Indexes.advance", lambda self: None)
            async with assembly.open_full_node(chain, NodeSettings(REGTEST, tmp_path, indexes=ALL)) as node:
                ask = Local(node).ask
                assert await ask("getindexinfo") == {
                    n: {"synced": False, "best_block_height": 0} for n in NAMES
                }
                for request in (
                    ("getrawtransaction", txid),
                    ("getblockfilter", to_hex(OLD.hash)),
                    ("scanblocks", "start", ["raw(52)"]),
                ):
                    assert "in the process of being indexed" in (await ask(*request))["message"]
                assert "unavailable" in (await ask("gettxspendingprevout", [output]))["message"]

        async with assembly.open_full_node(chain, NodeSettings(REGTEST, tmp_path, indexes=ALL)) as node:
            await node.until(lambda: node.indexes.synced)
            ask, block = Local(node).ask, to_hex(OLD.hash)
            assert await ask("getrawtransaction", txid) == SHARED.serialize().hex()
            with monkeypatch.context() as held:
                held.setattr(node.chain.view, "read_block", None)  # the index spares the search
                assert await ask("getrawtransaction", txid, 0, block) == SHARED.serialize().hex()
            assert (await ask("getrawtransaction", txid, 0, to_hex(FORK.hash)))["code"] == -5
            spent = output | {"spendingtxid": txid, "blockhash": block}
            assert await ask("gettxspendingprevout", [output]) == [spent]
            assert await ask("scanblocks", "start", ["raw(52)"], 3) == {
                "from_height": 3,
                "to_height": OLD.height,
                "relevant_blocks": [block],
                "completed": True,
            }


@needs_bitcoind
def test_after_a_reorganisation_every_answer_is_cores(tmp_path):
    flags = "-txindex", "-txospenderindex", "-blockfilterindex"
    blocks = OLD.line() + NEW.line()[FORK.height + 1 :]
    with (
        running(tmp_path / "ours", "--workers=1", "--connect=127.0.0.1:0", *(f"-{f}" for f in flags)) as node,
        running_bitcoind(tmp_path / "core", *flags) as core,
        closing(node.client()) as ours,
        closing(client_of(core)) as cores,
    ):
        node.wait_for_indexes()
        wait_until(lambda: all(index["synced"] for index in core.rpc("getindexinfo").values()))
        for client in (ours, cores):
            client.call_each("submitblock", [(block.raw.hex(),) for block in blocks[1:]])
            client.call("syncwithvalidationinterfacequeue")
        same = Pair(ours, cores).same
        assert list(same("getindexinfo")) == NAMES and same("getindexinfo", "other") == {}
        for block in blocks[:2] + blocks[FORK.height :]:
            same("getblockfilter", to_hex(block.hash))
            for tx in block.transactions:
                same("getrawtransaction", to_hex(tx.txid), 1)
                same("getrawtransaction", to_hex(tx.txid), 1, to_hex(block.hash))
        outputs = [{"txid": SOURCE, "vout": index} for index in range(8)]
        same("gettxspendingprevout", outputs, {"return_spending_tx": True})
        for script in ("51", "52", "53", "55"):
            same(
                "scanblocks",
                "start",
                [f"raw({script})"],
                100,
                None,
                "basic",
                {"filter_false_positives": True},
            )
        for request in (
            ("scanblocks", "start"),
            ("scanblocks", "start", [], -1),
            ("scanblocks", "start", [], 5, 4),
            ("scanblocks", "start", [], 0, 1, "other"),
            ("getblockfilter", "00" * 32),
            ("getblockfilter", "zz", "other"),
            ("gettxspendingprevout", [1]),
            ("gettxspendingprevout", outputs, {"mempool_only": None}),
            ("gettxspendingprevout", [{"txid": SOURCE, "vout": 2**31}]),
        ):
            assert same(*request) < 0
