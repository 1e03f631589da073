"""The rows that need no chain: addresses, descriptors, and building and signing a transaction."""

from benchmarks.rpc.timing import Bench
from script.templates import pay_to_witness_program
from tests.support.tool_requests import ADDRESSES, KEYS, MINISCRIPT, MULTISIG, P2WPKH, TPUB, TXID, WIFS
from validator.consensus.networks import REGTEST
from validator.descriptors.addresses import address_of
from validator.descriptors.checksums import with_checksum

MANY = 1000
RANGED = with_checksum(f"wpkh({TPUB}/0/*)")
TREE = with_checksum(f"tr({TPUB}/0/*,{{pk({TPUB}/1/*),and_v(v:pk({TPUB}/2/*),older(9))}})")


def addresses(bench: Bench) -> None:
    bench.call("validateaddress", ADDRESSES[3])
    bench.call("validateaddress", str(ADDRESSES[3])[:-2] + "qq", size="two typos")
    bench.call("decodescript", MULTISIG.hex(), size="multisig")
    bench.call("decodescript", MINISCRIPT.hex(), size="miniscript")
    bench.call("decodescript", "61" * 10_000, size="10,000 opcodes")
    for count in (2, 20):
        bench.call("createmultisig", 2, [key.hex() for key in KEYS[:count]], "bech32", size=f"{count} keys")
    bench.call("signmessagewithprivkey", WIFS[0], "text")
    bench.call("verifymessage", ADDRESSES[0], bench.core("signmessagewithprivkey", WIFS[0], "text"), "text")
    for name, descriptor in (("one key", RANGED), ("a script tree", TREE)):
        bench.call("getdescriptorinfo", descriptor, size=name)
        for count in (1, MANY):
            bench.call("deriveaddresses", descriptor, count - 1, size=f"{name}, {count:,}")


def transactions(bench: Bench) -> None:
    for count in (1, MANY):
        inputs, size = [{"txid": TXID, "vout": n} for n in range(count)], f"{count:,} in and out"
        outputs = [
            {address_of(pay_to_witness_program(0, n.to_bytes(20)), REGTEST): "0.1"} for n in range(count)
        ]
        bench.call("createrawtransaction", inputs, outputs, size=size)
        bench.call("createpsbt", inputs, outputs, size=size)
        known = [each | {"scriptPubKey": P2WPKH.hex(), "amount": 1} for each in inputs]
        to_sign = bench.core("createrawtransaction", inputs, outputs), WIFS[:1], known
        bench.call("signrawtransactionwithkey", *to_sign, size=size)
        signed = bench.core("signrawtransactionwithkey", *to_sign)["hex"]
        bench.call("decoderawtransaction", signed, size=size)
        bench.call("converttopsbt", signed, True, size=size)
