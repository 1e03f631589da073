"""python-bitcoinlib looks up a transaction, and sends one."""

import bitcoin
from bitcoin.core import COutPoint, CTransaction, b2lx, lx, x
from bitcoin.rpc import Proxy
from common import check, key_and_address, node_and_folder, signed_payment


def main():
    with node_and_folder() as (node, _):
        bitcoin.SelectParams("regtest")
        proxy = Proxy(service_url=node.rpc_url)
        wif, address = key_and_address(node)
        txid = node.pay(address, "1.5")
        (block_hash,) = node.mine()
        found = proxy.getrawtransaction(lx(txid), verbose=True)
        facts = b2lx(found["blockhash"]), found["tx"].vout[0].nValue
        check("python-bitcoinlib looks up a transaction", facts == (block_hash, 150_000_000))
        check("it reads its block", proxy.getblock(lx(block_hash)).vtx[1] == found["tx"])
        check("it reads its coin", proxy.gettxout(COutPoint(lx(txid), 0))["txout"] == found["tx"].vout[0])
        sent = proxy.sendrawtransaction(
            CTransaction.deserialize(x(signed_payment(node, wif, txid, "1.4999")))
        )
        check("it sends one", node.rpc("getrawmempool") == [b2lx(sent)])


if __name__ == "__main__":
    main()
