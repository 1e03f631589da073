"""The mining calls on a running node, and beside bitcoind."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from script.block import Block
from script.hashes import to_hex
from script.transaction import TxOut
from tests.support.bitcoind import needs_bitcoind
from tests.support.forge import spend
from tests.support.rpc import ask, beside_core
from tests.support.running import running, wait_until
from validator.node.rpc.errors import RpcError

OPEN = bytes.fromhex(
    "0020" + "4ae81572f06e1b88fd5ced7a1a000945432e83e1551e6f721ee9c00b8cc33260"
)  # P2WSH of OP_TRUE
DESCRIPTOR, SEGWIT, NOW = f"raw({OPEN.hex()})", {"rules": ["segwit"]}, 1_700_000_000
# bitcoind's 150th block, with its clock at NOW
BLOCK_150 = "76aeea4016bc7a2b505aa81efb8631f9d2e185ef88a436d7cd5834e64afa5f01"


def pay(source, fee):
    return spend(source, TxOut(source.amounts[0] - fee, OPEN), witness=[b"\x51"])


def coinbase_at(call, height):
    return Block.parse(bytes.fromhex(call("getblock", call("getblockhash", height), 0))).transactions[0]


def test_blocks_templates_and_long_polls(tmp_path):
    with running(tmp_path / "node", "--workers", 0) as node, closing(node.client()) as client:
        call = client.call
        call("setmocktime", NOW)
        assert call("generatetodescriptor", 150, DESCRIPTOR)[-1] == BLOCK_150
        parent, alone = pay(coinbase_at(call, 1), 200), pay(coinbase_at(call, 2), 1000)
        child = pay(parent, 5000)
        for tx in (parent, alone, child):
            call("sendrawtransaction", tx.serialize().hex())
        template = call("getblocktemplate", SEGWIT)
        found = [(tx["txid"], tx["depends"]) for tx in template["transactions"]]
        assert found == [(to_hex(parent.txid), []), (to_hex(child.txid), [1]), (to_hex(alone.txid), [])]
        assert template["coinbasevalue"] == 25 * 10**8 + 6200

        with pytest.raises(RpcError, match=f"missingorspent, .* in transaction {to_hex(child.txid)}"):
            call("generateblock", DESCRIPTOR, [to_hex(child.txid)])
        proposal = {
            "mode": "proposal",
            "data": call("generateblock", DESCRIPTOR, [to_hex(alone.txid)], False)["hex"],
        }
        assert call("getblocktemplate", proposal) is None
        with ThreadPoolExecutor() as threads, closing(node.client()) as other:
            poll = threads.submit(
                other.call, "getblocktemplate", SEGWIT | {"longpollid": template["longpollid"]}
            )
            wait_until(lambda: len(call("getrpcinfo")["active_commands"]) == 2, step=0)
            assert call("submitblock", proposal["data"]) is None
            assert (poll.result()["height"], len(poll.result()["transactions"])) == (152, 2)
        assert call("getblocktemplate", proposal) == "duplicate"
        assert call("getblock", *call("generatetodescriptor", 1, DESCRIPTOR))["nTx"] == 3


@needs_bitcoind
@pytest.mark.parametrize("activations", [(), ("segwit@120",)])
def test_the_same_answers_as_bitcoind(tmp_path, activations):
    with beside_core(tmp_path, activations) as pair:
        same = pair.same

        def same_template():
            ours, cores = (
                ask(client, "getblocktemplate", SEGWIT)[1]["result"] for client in (pair.ours, pair.cores)
            )
            assert ours.pop("longpollid")[:64] == cores.pop("longpollid")[:64]
            assert list(ours.items()) == list(cores.items())

        for number, count in enumerate((1, 100, 49, 140, 150)):
            same("setmocktime", NOW + 5000 * number)
            same("getmininginfo")
            same("generatetodescriptor", count, DESCRIPTOR)
            same_template()
        same("setmocktime", NOW + 10**5)
        parent = pay(coinbase_at(same, 1), 200)
        for tx in (parent, pay(coinbase_at(same, 2), 1000), pay(parent, 5000)):
            same("sendrawtransaction", tx.serialize().hex())
        same_template()
        same(
            "generateblock", DESCRIPTOR, [to_hex(parent.txid), pay(coinbase_at(same, 3), 1).serialize().hex()]
        )
        for params in ((), (-1,), (0,), (5, 300), (10**6, 0), (1, -2), (1, 10**4)):
            same("getnetworkhashps", *params)
        for request in (
            {},
            {"mode": 1},
            {"mode": "x"},
            {"rules": [1]},
            {"mode": "proposal"},
            {"longpollid": "0"},
        ):
            same("getblocktemplate", request)
        same("getblocktemplate", {"mode": "proposal", "data": "00"})
        for output, transactions in (
            ("x", []),
            (DESCRIPTOR, ["00"]),
            (DESCRIPTOR, ["00" * 32]),
            (DESCRIPTOR, [1]),
        ):
            same("generateblock", output, transactions)
        for tries in (0, 1, 2, 9):
            same("generatetodescriptor", 20, DESCRIPTOR, tries)
        same("generatetoaddress", 1, "x")
        same("generatetoaddress", 2, "mneYUmWYsuk7kySiURxCi3AGxrAqZxLgPZ")
        same("getmininginfo")
