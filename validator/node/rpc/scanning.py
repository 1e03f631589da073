"""`scantxoutset`: the unspent outputs of some descriptors, by reading every coin."""

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from types import EllipsisType
from typing import Any

import orjson
import trio

from script.coin import Coin, amount_of, height_of, script_of
from script.hashes import to_hex
from storage.coins import CoinSnapshot
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts, amount, describe_outpoint
from validator.node.rpc.descriptors import Origin, scripts_to_find
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.lookup import snapshot_of_tip
from validator.node.rpc.values import expect
from validator.node.rpc.work import work_on

_CHUNK = 8192  # coins between looks at whether to go on


@dataclass
class Scan:
    """The one scan of its kind that may run. Its thread writes `progress` and reads `aborted`."""

    running: bool = False
    progress: int = 0  # in percent
    aborted: bool = False

    def answer(self, action: str, **more: object) -> object:
        """For any action but "start". `more` is what else the status shows."""
        if action == "status":
            return {"progress": self.progress, **more} if self.running else None
        if action != "abort":
            raise RpcError(ErrorCode.INVALID_PARAMETER, f"Invalid action '{action}'")
        self.aborted = self.running
        return self.running

    @contextmanager
    def reserved(self) -> Iterator[None]:
        if self.running:
            message = 'Scan already in progress, use action "abort" or "status"'
            raise RpcError(ErrorCode.INVALID_PARAMETER, message)
        self.running, self.progress, self.aborted = True, 0, False
        try:
            yield
        finally:
            self.running = False


async def scantxoutset(context: Context, action: str, scanobjects: list[Any] | EllipsisType = ...) -> object:
    """With the action "start", every unspent output of the scan objects. Each is a descriptor, or an object
    such as {"desc": "...", "range": [0, 99]}; the default range is 0 to 1000. One scan runs at a time, while
    the node goes on. "status" gives its progress in percent, or null, and "abort" ends it early."""
    scan = context.state(Scan)
    if action != "start":
        return scan.answer(action)
    with scan.reserved():
        if scanobjects is ...:
            raise RpcError(ErrorCode.MISC, "scanobjects argument is required for the start action")
        origins = await scripts_to_find(context, expect(scanobjects, list), lambda: scan.aborted)
        return await _run(context, scan, origins)


async def _run(context: Context, scan: Scan, origins: dict[bytes, Origin]) -> Facts:
    view, snapshot = context.view, await snapshot_of_tip(context)
    is_whole, count, found = await trio.to_thread.run_sync(_search, snapshot, origins, scan)
    tip = view.lookup(snapshot.tip.hash)
    assert tip is not None
    # The chain may have moved on, or even reorganised, during the search.
    blocks = {height: view.ancestor(tip, height).hash for height in found.heights}

    @cache
    def descriptor_of(script: bytes) -> str:
        return origins[script].descriptor.inferred(script, origins[script].position)

    def describe() -> orjson.Fragment:
        each = (
            _describe(point, Coin.parse(coin), descriptor_of, blocks, tip.height)
            for point, coin in found.coins
        )
        return orjson.Fragment(b"[%b]" % b",".join(map(orjson.dumps, each)))

    return {
        "success": is_whole,
        "txouts": count,
        "height": tip.height,
        "bestblock": to_hex(tip.hash),
        "unspents": await work_on(context, 200 * len(found.coins), describe),
        "total_amount": amount(found.total),
    }


class _Found:
    def __init__(self, coins: list[tuple[bytes, bytes]]) -> None:
        # By txid and then by output index, which is little-endian in an outpoint
        self.coins = sorted(coins, key=lambda item: item[0][:32] + item[0][:31:-1])
        self.heights = {height_of(coin) for _, coin in coins}
        self.total = sum(amount_of(coin) for _, coin in coins)


def _search(snapshot: CoinSnapshot, scripts: Container[bytes], scan: Scan) -> tuple[bool, int, _Found]:
    """Whether it read every coin, how many it read, and those that pay to the scripts."""
    source, count, found = iter(snapshot), 0, list[tuple[bytes, bytes]]()
    while (chunk := list(islice(source, _CHUNK))) and not scan.aborted:
        trio.from_thread.check_cancelled()
        count += len(chunk)
        found += [item for item in chunk if script_of(item[1]) in scripts]
        scan.progress = round(100 * int.from_bytes(chunk[-1][0][:2]) / 65536)  # txids are spread evenly
    return not chunk, count, _Found(found)


def _describe(
    point: bytes, coin: Coin, descriptor_of: Callable[[bytes], str], blocks: dict[int, bytes], tip_height: int
) -> Facts:
    return describe_outpoint(point) | {
        "scriptPubKey": coin.script_pubkey.hex(),
        "desc": descriptor_of(coin.script_pubkey),
        "amount": amount(coin.amount),
        "coinbase": coin.is_coinbase,
        "height": coin.height,
        "blockhash": to_hex(blocks[coin.height]),
        "confirmations": tip_height - coin.height + 1,
    }


CALLS = [Call(scantxoutset, lasting=True)]
