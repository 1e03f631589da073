"""Blocker records: where validation stopped and why, with all that it takes to judge that again."""

import logging
from itertools import accumulate
from pathlib import Path

from script import flags as script_flags
from script.block import Block
from script.coin import Coin
from script.hashes import to_hex
from script.transaction import TxOut
from storage.datadir import write_json
from storage.errors import StorageError
from validator.chain.chain import Chain
from validator.chain.events import Rejected
from validator.chain.status import timestamp
from validator.consensus.effects import block_effects, coins_of_inputs
from validator.consensus.spending import script_flags_for
from validator.evidence.documents import PORT, Document
from validator.evidence.machine import source_commit
from validator.evidence.templates import INPUT_FIELDS, describe_input
from validator.spends.spend import Spend

SCHEMA = "rosettabitcoin.blocker_provenance.v1"
FOLDER = "blockers"
MAX_RECORDS = 20  # one may hold a whole block, and invalid blocks are cheap to mine on a testnet
MAX_COIN_BYTES = 4 << 20  # real blocks spend under a megabyte of coins, but one could spend 240

log = logging.getLogger(__name__)


def record_paths(network_dir: Path) -> list[Path]:
    """Newest first."""
    return sorted((network_dir / FOLDER).glob("*.json"), key=lambda path: -path.stat().st_mtime_ns)


def write_record(chain: Chain, event: Rejected) -> None:
    """Called from the chain's own loop, which a record that cannot be written must not stop."""
    entry, network_dir = event.entry, chain.store.datadir.path
    path = network_dir / FOLDER / f"{entry.height}-{to_hex(entry.hash)}.json"
    try:
        path.parent.mkdir(exist_ok=True)
        write_json(path, _of_rejection(chain, event))
        for old in record_paths(network_dir)[MAX_RECORDS:]:
            old.unlink()
    except (OSError, StorageError) as error:
        log.warning("no blocker record was written for %s: %s", entry, error)


def of_input(network: str, height: int, block_hash: bytes, spend: Spend, index: int) -> Document:
    """The same fields, for an input that stopped nothing."""
    prevouts = [
        out and {"amount": out.amount, "script_pubkey": out.script_pubkey.hex()} for out in spend.prevouts
    ]
    flags = [name for name, bit in script_flags.BY_NAME.items() if spend.flags & bit]
    return _blank(network, height, block_hash) | {
        "txid": to_hex(spend.tx.txid),
        "input_index": index,
        **describe_input(spend, index),
        "replay": {"tx": spend.tx.serialize().hex(), "prevouts": prevouts, "flags": flags},
    }


def _of_rejection(chain: Chain, event: Rejected) -> Document:
    entry, rejection, network = event.entry, event.rejection, chain.network
    raw = event.raw or chain.read_block(entry)
    record = _blank(network.name, entry.height, entry.hash)
    facts = rejection.to_json()
    is_too_large = sum(map(len, filter(None, event.coins or ()))) > MAX_COIN_BYTES
    if is_too_large:
        record |= {"spent_script_pubkey": facts["spent_script_pubkey"], "replay": None}
    elif event.coins is not None and rejection.tx_index and rejection.input_index is not None:
        flags = script_flags_for(entry.hash, entry.height, network)
        spend = _spend_in(Block.parse(raw), entry.height, event.coins, rejection.tx_index, flags)
        record = of_input(network.name, entry.height, entry.hash, spend, rejection.input_index)
    if not rejection.script_error and not is_too_large:
        # BIP30 rests on the whole UTXO set, which no record can hold.
        record["replay"] = None if rejection.reason == "bad-txns-BIP30" else _whole_block(chain, event, raw)
    return (
        record
        | {name: facts[name] for name in ("txid", "input_index", "detail", "script_error")}
        | {
            "failure": rejection.reason,
            "reproducibility": "self_contained" if record["replay"] else "needs_the_chain",
        }
    )


def _spend_in(block: Block, height: int, coins: list[bytes | None], tx_index: int, flags: int) -> Spend:
    spent = coins_of_inputs(block_effects(block, height)[1], coins)
    starts = [0, *accumulate(len(tx.outpoints) for tx in block.transactions[1:])]
    own = [Coin.parse(coin) if coin else None for coin in spent[starts[tx_index - 1] : starts[tx_index]]]
    return Spend(block.transactions[tx_index], [c and TxOut(c.amount, c.script_pubkey) for c in own], flags)


def _whole_block(chain: Chain, event: Rejected, raw: bytes) -> Document:
    entry, coins = event.entry, event.coins
    heights = {entry.height, *(Coin.parse(coin).height for coin in coins or () if coin)}
    return {
        "block": raw.hex(),
        "activations": chain.network.activations,
        "median_time": entry.position.median_time,
        "coins": None if coins is None else [coin.hex() if coin else None for coin in coins],
        "times_before": {str(h): chain.tree.ancestor(entry, h - 1).median_time() for h in sorted(heights)},
    }


def _blank(network: str, height: int, block_hash: bytes) -> Document:
    return {
        "schema": SCHEMA,
        "raw_json_version": 1,
        "chain": network,
        "height": height,
        "block_hash": to_hex(block_hash),
        **dict.fromkeys(("txid", "input_index", "failure", "missing_rule", *INPUT_FIELDS)),
        "implementation": PORT,
        "source_port": PORT,
        "source_commit": source_commit(),
        "first_seen_at": timestamp(),
        "evidence_status": "observation",
        "reproducibility": "self_contained",
        "does_not_prove": ["That this node's verdict is Bitcoin Core's."],
    }
