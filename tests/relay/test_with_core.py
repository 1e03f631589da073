"""Transactions and compact blocks from one Bitcoin Core to another, through our node."""

from contextlib import ExitStack, closing
from functools import partial

import pytest

from script.block import Block
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.mempool.traffic import MINER
from tests.mempool.wallet import PLAIN
from tests.support.bitcoind import needs_bitcoind, running_bitcoind
from tests.support.running import running, wait_until

NO_DELAYS = "-whitelist=noban,in,out@127.0.0.1"


def payment(core, height):
    block = Block.parse(bytes.fromhex(core.rpc("getblock", core.rpc("getblockhash", height), 0)))
    coinbase = block.transactions[0]
    spent = TxIn(outpoint(coinbase.txid, 0), witness=PLAIN[2])
    return Transaction.build([spent], [TxOut(coinbase.amounts[0] - 1_000, PLAIN[0])]).serialize().hex()


@needs_bitcoind
@pytest.mark.parametrize(("transport", "option"), [("v1", "-v2transport=0"), ("v2", "-v2transport=1")])
def test_a_transaction_and_then_its_block_cross_us_in_both_directions(tmp_path, transport, option):
    with ExitStack() as stack:
        west, east = (stack.enter_context(running_bitcoind(tmp_path / n, option, NO_DELAYS)) for n in "we")
        west.rpc("generatetodescriptor", 105, MINER)
        peers = ("--connect", west.address, "--connect", east.address)
        node = stack.enter_context(running(tmp_path / "node", "--workers=1", f"-{NO_DELAYS}", *peers))
        east.wait_for_height(105)
        client = stack.enter_context(closing(node.client()))
        views = [partial(ask, "getpeerinfo") for ask in (west.rpc, east.rpc, client.call)]
        wait_until(lambda: all(float(peer["minfeefilter"]) < 0.001 for view in views for peer in view()))
        for height, (near, far) in enumerate([(west, east), (east, west)], 1):
            txid = near.rpc("sendrawtransaction", payment(near, height))
            wait_until(lambda far=far, txid=txid: far.rpc("getrawmempool") == [txid])
            near.rpc("generatetodescriptor", 1, MINER)
            far.wait_for_height(105 + height)
            assert far.rpc("getrawmempool") == []
        for core in (west, east):
            (us,) = core.rpc("getpeerinfo")
            assert us["transport_protocol_type"] == transport
            assert {"tx", "cmpctblock"} <= us["bytesrecv_per_msg"].keys() & us["bytessent_per_msg"].keys()
        client.call("waitforblockheight", 107)  # a compact block may be passed on before it is connected
        assert client.call("getmempoolinfo")["size"] == 0
