"""bitcoinlib looks up a transaction, and sends one that it has signed."""

import json
import os

from common import STRANGER, check, node_and_folder


def service_of(node, folder):
    """It knows no provider but the node, so it can ask no other."""
    os.environ["BCL_DATA_DIR"] = str(folder)  # read at import, when it writes its own list of providers there
    from bitcoinlib.services.services import Service

    provider = {
        "provider": "bitcoind",
        "client_class": "BitcoindClient",
        "network": "regtest",
        "url": node.rpc_url,
    }
    provider |= {
        "priority": 10,
        "denominator": 100_000_000,
        "provider_coin_id": "",
        "api_key": "",
        "network_overrides": None,
    }
    (folder / "providers.json").write_text(json.dumps({"t4node": provider}))
    return Service(network="regtest")


def main():
    with node_and_folder() as (node, folder):
        service = service_of(node, folder)
        from bitcoinlib.keys import HDKey
        from bitcoinlib.transactions import Transaction

        key = HDKey(network="regtest", witness_type="segwit")
        txid = node.pay(key.address(), "1.5")
        node.mine()
        found = service.gettransaction(txid)
        paid = found.outputs[0]
        facts = found.block_height, paid.address, paid.value
        check("bitcoinlib looks up a transaction", facts == (node.height, key.address(), 150_000_000))
        check("it reads the chain's figures", service.getinfo()["blockcount"] == node.height)
        payment = Transaction(network="regtest", witness_type="segwit")
        payment.add_input(txid, 0, keys=key, value=paid.value, witness_type="segwit")
        payment.add_output(paid.value - 1000, STRANGER)
        payment.sign(key)
        sent = service.sendrawtransaction(payment.raw_hex())["txid"]
        check("it sends one", node.rpc("getrawmempool") == [sent])


if __name__ == "__main__":
    main()
