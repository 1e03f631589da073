"""The chain of a running node, for commands that would otherwise open it themselves."""

from collections.abc import Iterator, Sequence
from typing import Any

from script.block import Block
from script.hashes import from_hex, to_hex
from script.transaction import Transaction, TxOut
from validator.chain.stats import UtxoStats
from validator.consensus.networks import COIN, Network
from validator.consensus.spending import script_flags_for
from validator.node.rpc.client import RpcClient
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.spends.answers import Outlook
from validator.spends.lookup import Located, check_validated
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

    def outlook(self, tx: Transaction, ancestors: Sequence[Transaction]) -> Outlook:
        texts = [each.serialize().hex() for each in ancestors]
        return Outlook.from_json(self._client.call("getoutlook", tx.serialize().hex(), texts))

    def locate(self, txid: bytes) -> Located | None:
        facts = self._if_found("getrawtransaction", to_hex(txid), 1)
        if facts is None:
            return None
        return Located(
            bytes.fromhex(facts["hex"]), from_hex(facts["blockhash"]) if "blockhash" in facts else None
        )

    def height_of(self, block_hash: bytes) -> int | None:
        facts = self._if_found("getblockheader", to_hex(block_hash))
        return facts["height"] if facts and facts["confirmations"] > 0 else None

    def coinbase(self, height: int) -> Transaction:
        (raw,) = self.blocks(range(height, height + 1))
        return Block.parse(raw).transactions[0]

    def _if_found(self, method: str, *params: object) -> Any:
        try:
            return self._client.call(method, *params)
        except RpcError as error:
            if error.code != ErrorCode.NOT_FOUND:
                raise
            return None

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
