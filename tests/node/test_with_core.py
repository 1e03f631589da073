"""Against Bitcoin Core on loopback."""

import pytest

from script.hashes import to_hex
from tests.support.bitcoind import free_port, needs_bitcoind, running_bitcoind
from tests.support.cli import t4node, t4node_json
from tests.support.data import REAL_CHAINS, data_blocks
from tests.support.forge import BASE, churn, framed, raws
from tests.support.running import running
from validator.synthetic.chains import build_chain

pytestmark = needs_bitcoind

# Or Core would think itself far behind, and announce nothing.
AT_THE_TIP = "-maxtipage=2000000000"
TRANSPORTS = pytest.mark.parametrize(
    ("transport", "option"), [("v1", "-v2transport=0"), ("v2", "-v2transport=1")]
)


@pytest.fixture(scope="module")
def every_script_type():
    return build_chain(160)


def assert_same_coins(core, datadir, network="regtest"):
    ours = t4node_json("utxo-stats", "--muhash", "--network", network, "--datadir", datadir)
    theirs = core.rpc("gettxoutsetinfo") | {"muhash": core.rpc("gettxoutsetinfo", "muhash")["muhash"]}
    assert len(ours) == 6 and ours.items() <= theirs.items()


@TRANSPORTS
def test_we_sync_from_core(tmp_path, every_script_type, transport, option):
    with running_bitcoind(tmp_path / "core", option) as core:
        core.submit(every_script_type.blocks[1:])
        done = t4node("sync", "--network=regtest", "--datadir", tmp_path / "node", "--connect", core.address)
        assert f"connected over {transport}: /Satoshi" in done.stderr
        assert core.rpc("getblockcount") == 160
        assert_same_coins(core, tmp_path / "node")


@TRANSPORTS
def test_core_syncs_from_us_and_hears_of_new_blocks(tmp_path, every_script_type, transport, option):
    datadir, address = tmp_path / "node", f"127.0.0.1:{free_port()}"
    fork = every_script_type.fork(157).grow(4)
    with (
        running_bitcoind(tmp_path / "source", AT_THE_TIP) as source,
        running(datadir, "--workers=1", "--connect", source.address, "--listen", address) as node,
    ):
        source.submit(every_script_type.blocks[1:])
        node.wait_for_tip(to_hex(every_script_type.tip.hash))
        with running_bitcoind(tmp_path / "core", option, f"-connect={address}", AT_THE_TIP) as core:
            core.wait_for_height(160)
            source.submit(fork.blocks[158:])
            core.wait_for_height(161)
            assert core.rpc("getbestblockhash") == to_hex(fork.tip.hash)
            (peer,) = core.rpc("getpeerinfo")
            assert (peer["transport_protocol_type"], peer["id"]) == (transport, 0)  # never reconnected


@pytest.mark.parametrize("depth", [1, 1000])
def test_we_follow_a_reorganisation(tmp_path, depth):
    fork = churn(BASE, 2, width=6)
    old, new = churn(fork, depth, width=6), churn(fork, depth + 1, width=8)
    with running_bitcoind(tmp_path / "core", AT_THE_TIP) as core:
        core.submit(raws(old)[1:])
        with running(tmp_path / "node", "--connect", core.address, "--dbcache=1") as node:
            node.wait_for_tip(to_hex(old.hash))
            core.submit(raws(new)[fork.height + 1 :])
            node.wait_for_tip(to_hex(new.hash))
        assert_same_coins(core, tmp_path / "node")


def test_we_sync_real_testnet4_blocks_from_core(tmp_path):
    with running_bitcoind(tmp_path / "core", "-minimumchainwork=0", network="testnet4") as core:
        core.submit(data_blocks(REAL_CHAINS["testnet4"]["file"])[1:])
        options = "--datadir", tmp_path / "node", "--connect", core.address, "--minimumchainwork", 0
        assert t4node_json("sync", *options)["height"] == 629
        assert_same_coins(core, tmp_path / "node", "testnet4")


def test_we_import_the_folder_that_core_leaves_and_core_loads_our_export(tmp_path, every_script_type):
    """Masked, padded, in many files, out of order, with a stale branch and blocks whose parent never came."""
    main, stale = every_script_type.blocks, every_script_type.fork(120).grow(5).blocks
    ahead = every_script_type.fork(160).grow(3).blocks
    where = "--network=regtest", "--datadir", tmp_path / "node"
    with running_bitcoind(tmp_path / "core", "-fastprune") as core:
        for block in main[1:] + ahead[161:]:
            core.rpc("submitheader", block[:80].hex())
        core.submit(main[:100:-1] + main[1:101] + stale[121:] + ahead[162:])
        assert core.rpc("getblockcount") == 160  # and its files are flushed by the next call
        core.rpc("gettxoutsetinfo")
        folder = core.folder / "blocks"
        assert any((folder / "xor.dat").read_bytes()) and len(list(folder.glob("blk*.dat"))) > 3
        result = t4node_json("import", folder, *where)
        assert (result["blocks_read"], result["rejected"]) == (161 + 5 + 2, 0)
        assert_same_coins(core, tmp_path / "node")

    t4node("export", tmp_path / "out.blk", *where)
    assert (tmp_path / "out.blk").read_bytes() == framed(main)
    with running_bitcoind(tmp_path / "second", f"-loadblock={tmp_path / 'out.blk'}") as core:
        core.wait_for_height(160)
