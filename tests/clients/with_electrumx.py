"""ElectrumX indexes our chain, and its client sees a balance, broadcasts and follows a reorganisation."""

import hashlib
import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from common import check, key_and_address, node_and_folder, signed_payment, wait_until


class Electrum:
    def __init__(self, connection):
        self._stream = connection.makefile("rw")
        self.call("server.version", "check", "1.4")

    def call(self, method, *params):
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=self._stream)
        self._stream.flush()
        reply = next(message for message in map(json.loads, self._stream) if "id" in message)
        assert "result" in reply, reply
        return reply["result"]


@contextmanager
def electrumx(node, folder):
    with socket.create_server((node.host, 0)) as reserved:
        address = reserved.getsockname()
    settings = {
        "COIN": "Bitcoin",
        "NET": "regtest",
        "DAEMON_URL": node.rpc_url,
        "DB_DIRECTORY": str(folder),
        "DB_ENGINE": "leveldb",
        "SERVICES": f"tcp://{node.host}:{address[1]}",
        "PEER_DISCOVERY": "off",
        "DAEMON_POLL_INTERVAL_BLOCKS": "100",
        "DAEMON_POLL_INTERVAL_MEMPOOL": "100",
        "ALLOW_ROOT": "1",  # as in most containers
    }
    program, log = Path(sys.executable).with_name("electrumx_server"), folder / "electrumx.log"
    with log.open("w") as out, subprocess.Popen([program], env=settings, stdout=out, stderr=out) as server:
        try:
            wait_until(
                "ElectrumX starts", lambda: "listening on" in log.read_text() or server.poll() is not None
            )
            with socket.create_connection(address, timeout=60) as connection:
                yield Electrum(connection)
        except BaseException:
            print(log.read_text())
            raise
        finally:
            server.terminate()


def main():
    with node_and_folder("-txospenderindex") as (node, folder):
        wif, address = key_and_address(node)
        script = bytes.fromhex(node.rpc("validateaddress", address)["scriptPubKey"])
        wallet = hashlib.sha256(script).digest()[::-1].hex()
        funding = node.pay(address, "1.5")
        node.mine()
        with electrumx(node, folder) as client:

            def height_of(txid):
                history = client.call("blockchain.scripthash.get_history", wallet)
                return next((each["height"] for each in history if each["tx_hash"] == txid), None)

            balance = client.call("blockchain.scripthash.get_balance", wallet)
            check("its client sees a balance", balance == {"confirmed": 150_000_000, "unconfirmed": 0})
            txid = client.call(
                "blockchain.transaction.broadcast", signed_payment(node, wif, funding, "1.4999")
            )
            check("a broadcast reaches the mempool", node.rpc("getrawmempool") == [txid])
            wait_until("the client sees it waiting", lambda: height_of(txid) == 0)
            node.mine()
            wait_until("the client sees it confirmed", lambda: height_of(txid) == node.height)
            header = node.rpc("getblockheader", node.reorganise()[-1], False)
            wait_until(
                "it follows a reorganisation",
                lambda: client.call("blockchain.headers.subscribe")["hex"] == header,
            )
            wait_until("the payment waits again", lambda: height_of(txid) == 0)
            node.mine()
            wait_until("the payment is confirmed again", lambda: height_of(txid) == node.height)


if __name__ == "__main__":
    main()
