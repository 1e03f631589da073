"""The rows that read the chain: calls, REST paths and pages."""

from collections.abc import Mapping, Sequence

from benchmarks.rpc import request
from benchmarks.rpc.offline import RANGED
from benchmarks.rpc.timing import Bench
from script.block import Block
from script.hashes import to_hex
from tests.support.tool_requests import ADDRESSES, P2WPKH, TXID
from validator.consensus.networks import REGTEST

GENESIS = to_hex(REGTEST.genesis_hash)
WITHOUT_PARAMETERS = (
    "getblockcount getbestblockhash getchaintips getblockchaininfo getchainstates getchaintxstats "
    "getdifficulty getdeploymentinfo getindexinfo getmininginfo getnetworkhashps getrpcinfo help uptime "
    "syncwithvalidationinterfacequeue"
)
PLACES = {"small": 100, "mixed": 102, "large": 104}  # heights in the shape `calls`


def submit(bench: Bench, raws: Sequence[bytes]) -> dict[str, Block]:
    """Gives both nodes the chain, and returns its blocks of each size."""
    texts = [(raw.hex(),) for raw in raws]
    bench.once_each("submitheader", [(text[:160],) for (text,) in texts[1:51]])
    bench.once_each("submitblock", texts[1:101], "small")
    changes(bench, "small")
    for size in ("mixed", "large"):
        bench.both("submitblock", *texts[PLACES[size] - 1])  # it funds the next
        bench.once_each("submitblock", [texts[PLACES[size]]], size)
    changes(bench, "large")
    assert bench.ours.client.call("getblockcount") == len(raws) - 1, "a block was not accepted"
    return {size: Block.parse(raws[height]) for size, height in PLACES.items()}


def whole_chain(bench: Bench) -> None:
    tip, height = bench.core("getbestblockhash"), bench.core("getblockcount")
    for method in WITHOUT_PARAMETERS.split():
        bench.call(method)
    bench.call("getsyncinfo", alone=True)
    bench.call("help", "getblock", size="one call")
    bench.call("echo", "text")
    bench.call("echojson", list(range(10_000)), size="10,000 numbers")
    bench.call("getblockhash", 5)
    bench.time("1,000 `getblockhash` in a batch", b"[%b]" % b",".join([request("getblockhash", 5)] * 1000))
    bench.call("getblockheader", tip)
    bench.call("getnetworkhashps", height, size=f"{height:,} blocks")
    bench.call("waitforblock", tip)
    bench.call("waitforblockheight", height)
    bench.call("waitfornewblock", 0, GENESIS)
    bench.call("gettxoutproof", [TXID], size="an unknown txid", refused=True)
    for hash_type in ("none", "hash_serialized_3", "muhash"):
        bench.call("gettxoutsetinfo", hash_type, size=hash_type)
    scans(bench)
    for count in (1, 1000):
        scripts = [f"raw(0014{number:040x})" for number in range(count)]
        bench.call("scanblocks", "start", scripts, size=f"{count:,} to find")
    for count in (5, 2000):
        for route in ("headers", "blockfilterheaders/basic"):
            for form in ("bin", "json"):
                bench.time(
                    f"REST `{route}.{form}`, {count:,}", f"/rest/{route}/{GENESIS}.{form}?count={count}"
                )
    for path in ("chaininfo", "deploymentinfo", f"deploymentinfo/{tip}", "blockhashbyheight/5"):
        bench.time(f"REST `{path.replace(tip, 'HASH')}.json`", f"/rest/{path}.json")
    bench.time("The status page", "/", alone=True)
    bench.time("The metrics", "/metrics", alone=True)


def scans(bench: Bench) -> None:
    bench.call("scantxoutset", "start", [f"addr({ADDRESSES[1]})"], size="an address")
    bench.call("scantxoutset", "start", [RANGED], size="1,001 keys")
    bench.during("scantxoutset", "start", [RANGED])


def blocks(bench: Bench, by_size: Mapping[str, Block]) -> None:
    for size, block in by_size.items():
        _calls_on_block(bench, size, block)
        _calls_on_transaction(bench, size, block)
        _paths_of_block(bench, size, block)
    bench.during("getblock", to_hex(by_size["large"].hash), 3)
    txid = to_hex(by_size["large"].transactions[-1].txid)
    bench.call("gettxout", txid, 0)
    copy = bench.core("createrawtransaction", [{"txid": txid, "vout": 0}], {ADDRESSES[0]: 1})
    bench.call("combinerawtransaction", [copy, copy])
    for form in ("bin", "json"):
        bench.time(f"REST `tx.{form}`", f"/rest/tx/{txid}.{form}")
        bench.time(f"REST `getutxos.{form}`, 15", f"/rest/getutxos/checkmempool{f'/{txid}-0' * 15}.{form}")


def _calls_on_block(bench: Bench, size: str, block: Block) -> None:
    name, txids = to_hex(block.hash), [to_hex(tx.txid) for tx in block.transactions]
    for level in range(4):
        bench.call("getblock", name, level, size=f"verbosity {level}, {size}")
    bench.call("getblockstats", name, size=size)
    bench.call("getblockfilter", name, size=size)
    bench.call("getblockfigures", [name], size=size, alone=True)
    bench.call("replayblocks", PLACES[size], PLACES[size], size=size, alone=True)
    bench.call("gettxoutproof", txids[-1:], name, size=size)
    bench.call("verifytxoutproof", bench.core("gettxoutproof", txids, name), size=size)
    for what, script in (("nothing", P2WPKH), ("a payment", block.transactions[-1].script_pubkeys[0])):
        bench.call("getdescriptoractivity", [name], [f"raw({script.hex()})"], size=f"{what} found, {size}")


def _calls_on_transaction(bench: Bench, size: str, block: Block) -> None:
    name, txid = to_hex(block.hash), to_hex(block.transactions[-1].txid)
    bench.call("getrawtransaction", txid, 1, size=f"verbosity 1 by the index, {size}")
    bench.call("getrawtransaction", txid, 0, name, size=f"verbosity 0 by its block, {size}")
    bench.call("getrawtransaction", txid, 2, name, size=f"verbosity 2 by its block, {size}")
    if len(block.transactions) > 1:
        spent = bench.core("getrawtransaction", txid, 1)["vin"][0]
        bench.call("gettxspendingprevout", [{"txid": spent["txid"], "vout": spent["vout"]}], size=size)


def _paths_of_block(bench: Bench, size: str, block: Block) -> None:
    name, last = to_hex(block.hash), len(block.transactions) - 1
    for route, forms in (
        ("block", "bin hex json"),
        ("block/notxdetails", "json"),
        ("spenttxouts", "bin json"),
        ("blockfilter/basic", "bin"),
    ):
        for form in forms.split():
            bench.time(f"REST `{route}.{form}`, {size}", f"/rest/{route}/{name}.{form}")
    bench.time(f"REST `blockpart.bin`, {size}", f"/rest/blockpart/{name}.bin?offset=81&size=50")
    bench.time(f"A block's page, {size}", f"/block/{name}", alone=True)
    bench.time(f"A transaction's page, {size}", f"/block/{name}/{last}", alone=True)
    if last:
        bench.time(f"An input's page, {size}", f"/block/{name}/{last}/0", alone=True)


def changes(bench: Bench, size: str) -> None:
    """On the tip, which is a block of this size, and stays."""
    tip = bench.core("getbestblockhash")
    bench.call("preciousblock", tip, size=size)
    forget = request("replayblocks", 1, 1)  # a worker keeps the last block that it examined
    for level in (3, 4):
        bench.call("verifychain", level, 1, size=f"level {level}, {size}", before=forget)
    bench.call("invalidateblock", tip, size=size, before=request("reconsiderblock", tip))
    bench.call("reconsiderblock", tip, size=size, before=request("invalidateblock", tip))
    bench.both("reconsiderblock", tip)
