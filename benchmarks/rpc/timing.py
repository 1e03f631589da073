"""Asking both nodes the same thing, by turns and over open connections, and keeping the times."""

import json
import re
import threading
from collections.abc import Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from time import perf_counter, sleep
from typing import Any, NamedTuple

import click

from benchmarks.report import heading, row
from benchmarks.rpc import request
from p2p.address import Address
from script.hashes import to_hex
from validator.consensus.networks import REGTEST
from validator.node.rpc.client import RpcClient

SECONDS_A_ROW = 0.1
LEAST_TURNS = 3
# Our node keeps the last block that it took apart. This replaces it, so that every turn starts afresh.
FORGET = request("getblock", to_hex(REGTEST.genesis_hash), 0)

Ask = bytes | str  # a JSON-RPC body, or a path to get


class Side:
    """One node, and the connections to it."""

    def __init__(self, address: Address, folder: Path, port: int = 0) -> None:
        self.address, self.folder, self.port = address, folder, port  # the last is for peers
        self.client, self._web = RpcClient(address, folder), HTTPConnection(address.host, address.port)

    def seconds(self, ask: Ask, refused: bool = False) -> float:
        started = perf_counter()
        if isinstance(ask, bytes):
            status, reply = self.client.post(ask)
        else:
            self._web.request("GET", ask)
            response = self._web.getresponse()
            status, reply = response.status, response.read()
        seconds = perf_counter() - started
        if (status != 200) != refused:
            raise click.ClickException(f"{self.folder} answered {ask[:200]!r} with {reply[:200]!r}")
        return seconds

    def seconds_beside(self, slow_call: bytes) -> float:
        """The median time of `getblockcount` while another connection makes a slow call."""
        with closing(RpcClient(self.address, self.folder)) as other:
            thread, times = threading.Thread(target=other.post, args=(slow_call,)), list[float]()
            thread.start()
            while not times or thread.is_alive():
                times.append(self.seconds(request("getblockcount")))
                sleep(0.001)
            thread.join()
        return median(times)

    def close(self) -> None:
        self.client.close()
        self._web.close()


class Bench:
    """Times what it is given, unless the row's name does not match `only`."""

    def __init__(self, ours: Side, cores: Side, only: str = "") -> None:
        self.ours, self.sides, self.core = ours, [ours, cores], cores.client.call
        self.methods: set[str] = set()  # with `paths`, what has a row
        self.paths: set[str] = set()
        self._rows: list[_Row] = []
        self._only = re.compile(only)

    def both(self, method: str, *params: object) -> Any:
        """Untimed. The result is Core's."""
        return [side.client.call(method, *params) for side in self.sides][-1]

    def call(self, method: str, *params: object, size: str = "", **how: Any) -> None:
        self.time(_name(method, size), request(method, *params), **how)

    def time(
        self, name: str, ask: Ask, before: bytes = FORGET, refused: bool = False, alone: bool = False
    ) -> None:
        """The best of several turns, each after an untimed `before`. `alone` is for what Core lacks."""
        self._note(ask)
        if self._only.search(name):
            turns, sides = list[list[float]](), self.sides[: 1 if alone else 2]
            while len(turns) < LEAST_TURNS or sum(map(sum, turns[1:])) < SECONDS_A_ROW:
                turns.append([(side.client.post(before), side.seconds(ask, refused))[1] for side in sides])
            self._rows.append(_Row(name, *map(min, zip(*turns, strict=True))))

    def once_each(self, method: str, each_params: Sequence[Sequence[object]], size: str = "") -> None:
        """The median of calls that cannot be repeated. They are made in any case, as later rows need them."""
        self.methods.add(method)
        bodies = [request(method, *params) for params in each_params]
        turns = [[side.seconds(body) for side in self.sides] for body in bodies]
        if self._only.search(name := _name(method, size)):
            self._rows.append(_Row(name, *map(median, zip(*turns, strict=True))))

    def during(self, method: str, *params: object) -> None:
        if self._only.search(name := f"`getblockcount` during `{method}`"):
            slow_call = request(method, *params)
            self._rows.append(_Row(name, *(side.seconds_beside(slow_call) for side in self.sides)))

    def _note(self, ask: Ask) -> None:
        if isinstance(ask, str):
            self.paths.add(ask)
        elif ask.startswith(b"{"):
            self.methods.add(json.loads(ask)["method"])

    def show(self) -> None:
        """The worst ratio comes first, and what Core lacks last."""
        click.echo(heading("Call", "t4node, ms", "bitcoind, ms", "Ratio"))
        for name, ours, cores in sorted(self._rows, key=lambda row: (not row.cores, -row.ratio)):
            beside = (f"{1000 * cores:,.2f}", f"{ours / cores:.2f}") if cores else ("", "")
            click.echo(row(name, f"{1000 * ours:,.2f}", *beside))


class _Row(NamedTuple):
    name: str
    ours: float
    cores: float = 0.0

    @property
    def ratio(self) -> float:
        return self.ours / (self.cores or 1)


def _name(method: str, size: str) -> str:
    return f"`{method}`, {size}" if size else f"`{method}`"
