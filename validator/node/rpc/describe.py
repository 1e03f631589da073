"""Headers, blocks and transactions in Core's JSON shapes."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from orjson import Fragment

from script.block import Header
from script.coin import Coin
from script.hashes import to_hex
from script.transaction import Transaction
from validator.chain.chain import Chain
from validator.chain.tree import Entry
from validator.consensus.networks import COIN, Network
from validator.consensus.work import target_from_bits
from validator.node.rpc.columns import Columns
from validator.node.rpc.scripts import assembly, describe_output_script

Facts = dict[str, Any]


def amount(sats: int) -> Fragment:
    """Eight decimals, written from the integer: no float is involved."""
    return Fragment(b"%d.%08d" % divmod(sats, COIN) if sats >= 0 else b"-%d.%08d" % divmod(-sats, COIN))


def real(value: float) -> Fragment:
    """With the sixteen digits that Core prints."""
    return Fragment(f"{value:.16g}")


def describe_outpoint(point: bytes) -> Facts:
    return {"txid": point[31::-1].hex(), "vout": int.from_bytes(point[32:], "little")}


def describe_difficulty(bits: int) -> Facts:
    difficulty = 0xFFFF / (bits & 0xFF_FFFF) * 256.0 ** (29 - (bits >> 24))
    return {"bits": f"{bits:08x}", "target": f"{target_from_bits(bits):064x}", "difficulty": real(difficulty)}


def describe_header(chain: Chain, entry: Entry) -> Facts:
    header, active = Header.parse(entry.header), chain.is_active(entry)
    facts = {
        "hash": to_hex(entry.hash),
        "confirmations": chain.tip.height - entry.height + 1 if active else -1,
        "height": entry.height,
        "version": header.version,
        "versionHex": f"{header.version & 0xFFFF_FFFF:08x}",
        "merkleroot": to_hex(header.merkle_root),
        "time": header.time,
        "mediantime": entry.median_time(),
        "nonce": header.nonce,
        **describe_difficulty(header.bits),
        "chainwork": f"{entry.work:064x}",
        "nTx": entry.tx_count,
    }
    if entry.parent:
        facts["previousblockhash"] = to_hex(header.parent_hash)
    if active and entry is not chain.tip:
        facts["nextblockhash"] = to_hex(chain.active[entry.height + 1].hash)
    return facts


def describe_body(columns: Columns, coinbase: Transaction) -> Facts:
    size, base_size = columns.starts[-1], columns.starts[0] + sum(columns.base_sizes)
    summary = {
        "version": coinbase.version,
        "locktime": coinbase.locktime,
        "sequence": coinbase.sequences[0],
        "coinbase": coinbase.script_sigs[0].hex(),
    }
    if coinbase.witnesses[0]:
        summary["witness"] = coinbase.witnesses[0][0].hex()
    return {
        "strippedsize": base_size,
        "size": size,
        "weight": 3 * base_size + size,
        "coinbase_tx": summary,
    }


class Describer:
    """For the transactions of one call. Blocks reuse scripts a great deal, so it remembers recent ones."""

    def __init__(self, network: Network) -> None:
        describe = partial(describe_output_script, network=network)
        self.script = lru_cache(maxsize=4096)(describe)

    def transaction(self, tx: Transaction, raw: bytes, spent: Sequence[Coin], with_prevouts: bool) -> Facts:
        """`spent` is empty for a coinbase, and where there is no undo data."""
        script, weight = self.script, tx.weight
        facts = {
            "txid": to_hex(tx.txid),
            "hash": to_hex(tx.wtxid),
            "version": tx.version,
            "size": tx.size,
            "vsize": (weight + 3) // 4,
            "weight": weight,
            "locktime": tx.locktime,
            "vin": self._inputs(tx, spent if with_prevouts else ()),
            "vout": [
                {"value": amount(sats), "n": index, "scriptPubKey": script(tx.script_pubkeys[index])}
                for index, sats in enumerate(tx.amounts)
            ],
        }
        if spent:
            facts["fee"] = amount(sum([coin.amount for coin in spent]) - sum(tx.amounts))
        facts["hex"] = raw.hex()
        return facts

    def _inputs(self, tx: Transaction, spent: Sequence[Coin]) -> list[Facts]:
        inputs, is_coinbase = [], tx.is_coinbase
        for index, point in enumerate(tx.outpoints):
            script = tx.script_sigs[index]
            facts: Facts
            if is_coinbase:
                facts = {"coinbase": script.hex()}
            else:
                facts = describe_outpoint(point)
                facts["scriptSig"] = {"asm": assembly(script, True) if script else "", "hex": script.hex()}
            if witness := tx.witnesses[index]:
                facts["txinwitness"] = list(map(bytes.hex, witness))
            if spent:
                coin = spent[index]
                facts["prevout"] = {
                    "generated": coin.is_coinbase,
                    "height": coin.height,
                    "value": amount(coin.amount),
                    "scriptPubKey": self.script(coin.script_pubkey),
                }
            facts["sequence"] = tx.sequences[index]
            inputs.append(facts)
        return inputs
