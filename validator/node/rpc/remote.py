"""The chain of a running node, for commands that would otherwise open it themselves."""

from collections.abc import Iterator, Sequence
from typing import Any

from script.hashes import from_hex, to_hex
from script.transaction import Transaction, TxOut
from validator.chain.stats import UtxoStats
from validator.consensus.networks import COIN, Network
from validator.consensus.spending import script_flags_for
from validator.node.rpc.client import RpcClient
from validator.spends.lookup import check_validated
from validator.spends.spend import Spend

HASHES_A_BATCH = 10_000
BLOCKS_A_BATCH = 16
FIGURES_A_CALL = 100


class RemoteChain:
    """A SpendSource, and a source of blocks."""

    def __init__(self, client: RpcClient, network: Network) -> None:
        self._client, self._network = client, network

    @property
    def height(self) -> int:
        return int(self._client.call("getblockcount"))

    def unspent(self, outpoint: bytes) -> TxOut | None:
        index = int.from_bytes(outpoint[32:], "little")
        facts = self._client.call("gettxout", to_hex(outpoint[:32]), index)
        return _output(facts) if facts else None

    def block_spends(self, height: int) -> list[Spend]:
        check_validated(height, self.height)
        block = self._client.call("getblock", self._client.call("getblockhash", height), 3)
        flags = script_flags_for(from_hex(block["hash"]), height, self._network)
        return [
            Spend(
                Transaction.parse(bytes.fromhex(tx["hex"])),
                [_output(txin["prevout"]) for txin in tx["vin"]],
                flags,
            )
            for tx in block["tx"][1:]
        ]

    def block_hash(self, height: int) -> bytes:
        return from_hex(self._client.call("getblockhash", height))

    def utxo_stats(self, muhash: bool) -> UtxoStats:
        facts = self._client.call("gettxoutsetinfo", "both" if muhash else "hash_serialized_3")
        sats = int(facts.pop("total_amount") * COIN)
        del facts["disk_size"]
        return UtxoStats(**facts, total_sats=sats)

    def replay(self, first: int, last: int) -> dict[str, Any]:
        return dict(self._client.call("replayblocks", first, last))

    def blocks(self, heights: range) -> Iterator[bytes]:
        each_params = [(text, 0) for text in self._hashes(heights)]
        return map(bytes.fromhex, self._in_batches("getblock", each_params, BLOCKS_A_BATCH))

    def figures(self, heights: range) -> Iterator[dict[str, int | str]]:
        hashes = self._hashes(heights)
        for start in range(0, len(hashes), FIGURES_A_CALL):
            yield from self._client.call("getblockfigures", hashes[start : start + FIGURES_A_CALL])

    def _hashes(self, heights: range) -> list[str]:
        """Of one chain, even if the node moves to another meanwhile: it keeps the blocks of both."""
        while True:
            last = self._client.call("getblockhash", heights[-1])
            hashes = list(self._in_batches("getblockhash", [(height,) for height in heights], HASHES_A_BATCH))
            if hashes[-1] == last:
                return hashes

    def _in_batches(self, method: str, each_params: Sequence[Sequence[object]], size: int) -> Iterator[Any]:
        for start in range(0, len(each_params), size):
            yield from self._client.call_each(method, each_params[start : start + size])


def _output(facts: dict[str, Any]) -> TxOut:
    return TxOut(int(facts["value"] * COIN), bytes.fromhex(facts["scriptPubKey"]["hex"]))
