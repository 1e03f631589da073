"""Other people's clients, and our own commands, against a running node."""

import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import bitcoin
import bitcoin.rpc
import pytest
from bitcoin.core import COutPoint

from script.block import Block
from script.hashes import to_hex
from script.transaction import Transaction, TxIn, TxOut
from tests.support.bitcoind import find_bitcoind
from tests.support.cli import t4node
from tests.support.running import running
from validator.synthetic.mining import write_blocks

BITCOIN_CLI = shutil.which(Path(find_bitcoind() or "bitcoind").with_name("bitcoin-cli"))


@pytest.mark.skipif(not BITCOIN_CLI, reason="no bitcoin-cli on PATH or beside BITCOIND")
def test_bitcoin_cli(node, synthetic):
    def cli(*words, status=0):
        where = ["-regtest", f"-datadir={node.folder.parent}", f"-rpcport={node.address.port}"]
        done = subprocess.run([BITCOIN_CLI, *where, *words], capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return (done.stdout or done.stderr).strip()

    tip = to_hex(synthetic.tip.hash)
    assert cli("getblockhash", "110") == tip
    assert cli("-named", "getblock", tip, "verbosity=0") == synthetic.tip.raw.hex()
    assert '"total_amount": 5500.00000000' in cli("gettxoutsetinfo")
    assert cli("submitblock", synthetic.tip.raw.hex()) == "duplicate"
    assert "Block height out of range" in cli("getblockhash", "111", status=8)
    assert "Blocks: 110" in cli("-getinfo")
    assert "/t4node:" in cli("-netinfo")


def test_python_bitcoinlib(node, synthetic):
    bitcoin.SelectParams("regtest")
    settings = node.folder.parent / "bitcoin.conf"  # it need not exist: the cookie is found from its folder
    with closing(bitcoin.rpc.Proxy(service_port=node.address.port, btc_conf_file=settings)) as proxy:
        block = proxy.getblock(proxy.getbestblockhash())
        assert block.serialize() == synthetic.tip.raw
        assert proxy.getblockheader(block.GetHash()).hashPrevBlock == proxy.getblockhash(109)
        coinbase = block.vtx[0]
        assert proxy.gettxout(COutPoint(coinbase.GetTxid(), 0))["txout"] == coinbase.vout[0]
        assert proxy.getrawtransaction(block.vtx[1].GetTxid(), block_hash=block.GetHash()) == block.vtx[1]
        assert proxy.submitblock(block) == "duplicate"
        with pytest.raises(IndexError):
            proxy.getblockhash(111)


def test_commands_give_the_same_with_and_without_a_running_node(tmp_path, synthetic):
    where = "--network", "regtest", "--datadir", tmp_path / "node", "--json"
    spent = Block.parse(synthetic.blocks[105]).transactions[1]
    unsigned = Transaction.build([TxIn(synthetic.reward(50).outpoint), TxIn(bytes(36))], [TxOut(0, b"")])
    lines = "".join(json.dumps({"tx": tx.serialize().hex()}) + "\n" for tx in (spent, unsigned))

    def outputs():
        return [
            t4node("utxo-stats", "--muhash", *where).stdout,
            t4node("verify-tx", "-", "--height", 105, *where, input=lines, status=2).stdout,
            t4node("trace", "--txid", to_hex(spent.txid), "--height", 105, *where).stdout,
            t4node("trace", "--txid", to_hex(spent.txid), "--height", 111, *where, status=2).stdout,
            t4node("export", "--from", 3, tmp_path / "out.blk", *where).stdout,
            (tmp_path / "out.blk").read_bytes(),
        ]

    with running(tmp_path / "node", "--workers", 0) as node, closing(node.client()) as client:
        client.call_each("submitblock", [(raw.hex(),) for raw in synthetic.blocks])
        status = json.loads(t4node("status", *where).stdout)
        assert (status["runtime_status"], status["rpc_address"]) == ("running", str(node.address))
        while_running = outputs()
    assert while_running == outputs()
    assert [json.loads(line)["valid"] for line in while_running[1].splitlines()] == [True, False]
    assert while_running[-1] == write_blocks(tmp_path / "expected", synthetic.blocks[3:]).read_bytes()


def test_a_killed_nodes_leavings_mislead_no_command(tmp_path):
    with pytest.raises(AssertionError), running(tmp_path / "node", "--workers", 0) as node:
        assert node.address
        node.process.kill()
    assert (node.folder / ".cookie").exists()
    assert "txouts" in t4node("utxo-stats", "--network", "regtest", "--datadir", tmp_path / "node").stdout
