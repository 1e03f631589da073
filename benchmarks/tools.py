"""The calls about addresses, descriptors, transactions and proofs, and REST, timed beside bitcoind.

`python -m benchmarks.tools FOLDER` times each on a small and a large input. With a shape after the folder,
such as `tenth`, it times `scantxoutset` on that chain instead.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.measure import measure, t4node
from benchmarks.report import heading
from benchmarks.rpc import SHAPE, best_seconds, request, seconds_beside, show
from benchmarks.running import running_t4node
from benchmarks.shapes import block_file, blocks_of
from benchmarks.speed import core_import
from p2p.address import Address
from script.block import Block
from script.hashes import to_hex
from script.templates import pay_to_witness_program
from tests.support.bitcoind import HOST, running_bitcoind
from tests.support.tool_requests import ADDRESSES, KEYS, MINISCRIPT, MULTISIG, P2WPKH, TPUB, TXID, WIFS
from validator.consensus.networks import REGTEST
from validator.descriptors.addresses import address_of
from validator.descriptors.checksums import with_checksum
from validator.node.rpc.client import RpcClient

MANY = 1000
RANGED = with_checksum(f"wpkh({TPUB}/0/*)")
TREE = with_checksum(f"tr({TPUB}/0/*,{{pk({TPUB}/1/*),and_v(v:pk({TPUB}/2/*),older(9))}})")
SCANS = {
    "`scantxoutset`, an address": request("scantxoutset", "start", [f"addr({ADDRESSES[1]})"]),
    "`scantxoutset`, 1,001 keys": request("scantxoutset", "start", [RANGED]),
}


@contextmanager
def both_nodes(folder: Path, shape: str) -> Iterator[list[tuple[Address, Path]]]:
    """Where ours and Core's answer, once each has imported the chain."""
    blocks = block_file(folder, shape)
    with TemporaryDirectory(dir=folder) as scratch:
        ours, cores = Path(scratch, "ours"), Path(scratch, "core")
        measure(t4node("import", ours, blocks))
        core_import(blocks, cores)
        with (
            running_t4node(ours, "--rest") as node,
            running_bitcoind(cores, "-rest", "-rpcdoccheck=0") as core,
        ):
            yield [(node.address, node.folder), (Address(HOST, core.rpc_port), core.folder)]


def without_chain(client: RpcClient) -> Iterator[tuple[str, bytes]]:
    keys = [key.hex() for key in KEYS[:20]]
    yield "`validateaddress`", request("validateaddress", ADDRESSES[3])
    yield "`validateaddress`, two typos", request("validateaddress", str(ADDRESSES[3])[:-2] + "qq")
    yield "`decodescript`, multisig", request("decodescript", MULTISIG.hex())
    yield "`decodescript`, miniscript", request("decodescript", MINISCRIPT.hex())
    yield "`decodescript`, 10,000 opcodes", request("decodescript", "61" * 10_000)
    yield "`createmultisig`, 20 keys", request("createmultisig", 11, keys, "bech32")
    yield "`signmessagewithprivkey`", request("signmessagewithprivkey", WIFS[0], "text")
    signature = client.call("signmessagewithprivkey", WIFS[0], "text")
    yield "`verifymessage`", request("verifymessage", ADDRESSES[0], signature, "text")
    for name, descriptor in (("one key", RANGED), ("a script tree", TREE)):
        yield f"`getdescriptorinfo`, {name}", request("getdescriptorinfo", descriptor)
        for count in (1, MANY):
            yield f"`deriveaddresses`, {name}, {count:,}", request("deriveaddresses", descriptor, count - 1)
    for count in (1, MANY):
        inputs = [{"txid": TXID, "vout": n} for n in range(count)]
        outputs = [
            {address_of(pay_to_witness_program(0, n.to_bytes(20)), REGTEST): "0.1"} for n in range(count)
        ]
        size = f"{count:,} in and out"
        yield f"`createrawtransaction`, {size}", request("createrawtransaction", inputs, outputs)
        yield f"`createpsbt`, {size}", request("createpsbt", inputs, outputs)
        known = [each | {"scriptPubKey": P2WPKH.hex(), "amount": 1} for each in inputs]
        to_sign = client.call("createrawtransaction", inputs, outputs), WIFS[:1], known
        yield f"`signrawtransactionwithkey`, {size}", request("signrawtransactionwithkey", *to_sign)
        signed = client.call("signrawtransactionwithkey", *to_sign)["hex"]
        yield f"`decoderawtransaction`, {size}", request("decoderawtransaction", signed)
        yield f"`converttopsbt`, {size}", request("converttopsbt", signed, True)


def on_blocks(client: RpcClient, blocks: dict[str, Block]) -> Iterator[tuple[str, bytes]]:
    for size, block in blocks.items():
        name, txids = to_hex(block.hash), [to_hex(tx.txid) for tx in block.transactions]
        yield f"`getblockstats`, {size}", request("getblockstats", name)
        yield f"`gettxoutproof`, {size}", request("gettxoutproof", txids[-1:], name)
        yield (
            f"`verifytxoutproof`, {size}",
            request("verifytxoutproof", client.call("gettxoutproof", txids, name)),
        )
        for what, script in (("nothing", P2WPKH), ("a payment", block.transactions[-1].script_pubkeys[0])):
            scan = [f"raw({script.hex()})"]
            yield (
                f"`getdescriptoractivity`, {size}, {what} found",
                request("getdescriptoractivity", [name], scan),
            )
    yield "`gettxoutproof`, an unknown txid", request("gettxoutproof", [TXID])
    copy = client.call("createrawtransaction", [{"txid": txids[-1], "vout": 0}], {ADDRESSES[0]: 1})
    yield "`combinerawtransaction`", request("combinerawtransaction", [copy, copy])


def rest_seconds(address: Address, path: str) -> float:
    times: list[float] = []
    with closing(HTTPConnection(address.host, address.port)) as connection:
        while len(times) < 3 or sum(times) < 0.2:
            started = perf_counter()
            connection.request("GET", f"/rest/{path}")
            response = connection.getresponse()
            body = response.read()
            times.append(perf_counter() - started)
            if response.status != 200:
                sys.exit(f"{path} failed: {body!r}")
    return min(times)


def rest_paths(blocks: dict[str, Block]) -> Iterator[tuple[str, str]]:
    first, txid = to_hex(REGTEST.genesis_hash), to_hex(blocks["large"].transactions[-1].txid)
    yield "`headers.json`, 100", f"headers/{first}.json?count=100"
    yield "`getutxos.json`", f"getutxos/checkmempool/{txid}-0.json"
    for size, block in blocks.items():
        for route, form in (
            ("block", "bin"),
            ("block", "json"),
            ("spenttxouts", "bin"),
            ("spenttxouts", "json"),
        ):
            yield f"`{route}.{form}`, {size}", f"{route}/{to_hex(block.hash)}.{form}"


def main(folder: Path, shape: str = SHAPE) -> None:
    with both_nodes(folder, shape) as places, ExitStack() as stack:
        clients, others = ([stack.enter_context(closing(RpcClient(*p))) for p in places] for _ in range(2))
        forget = request("getblock", to_hex(REGTEST.genesis_hash), 0)  # we keep the last block parsed
        print(
            heading(
                f"Call, with {clients[1].call('gettxoutsetinfo', 'none')['txouts']:,} coins",
                "t4node, ms",
                "bitcoind, ms",
                "Ratio",
            )
        )
        for name, body in SCANS.items():
            show(name, *best_seconds(clients, body, forget))
        scan = SCANS["`scantxoutset`, 1,001 keys"]
        show("`getblockcount` during `scantxoutset`", *map(seconds_beside, clients, others, [scan] * 2))
        if shape != SHAPE:
            return
        raws = list(blocks_of(block_file(folder, shape)))
        blocks = {"small": Block.parse(raws[100]), "large": Block.parse(raws[-1])}
        for name, body in [*without_chain(clients[1]), *on_blocks(clients[1], blocks)]:
            # As a batch of one, since a refusal is timed too
            show(name, *best_seconds(clients, b"[%b]" % body if "unknown" in name else body, forget, 0.2))
        for name, path in rest_paths(blocks):
            show(f"REST {name}", *(rest_seconds(address, path) for address, _ in places))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
