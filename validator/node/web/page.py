"""The status page. It is rendered here, charts included, and the template escapes every value."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from http import HTTPStatus
from itertools import pairwise
from math import floor, log10
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from p2p.dialing import NamedPeer
from script.block import HEADER_SIZE
from script.encoding import read_compact_size
from script.hashes import to_hex
from script.transaction import read_transaction
from storage.errors import Damaged
from validator.chain.stages import STAGE_NAMES
from validator.chain.tree import Entry
from validator.node.activity import Sample
from validator.node.assembly import FullNode
from validator.node.standing import State
from validator.node.web.messages import Response

RECENT_BLOCKS = 8
SHORTEST_TEXT = 4  # shorter runs of printable bytes in a coinbase are chance

_TONES = {
    State.HEADERS: "busy",
    State.BLOCKS: "busy",
    State.CURRENT: "good",
    State.AT_LIMIT: "good",
    State.WAITING: "waiting",
    State.BLOCKED: "bad",
}
_UNPRINTABLE_TO_NUL = bytes(byte if 0x20 <= byte < 0x7F else 0 for byte in range(256))


class Chart(NamedTuple):
    """A step line in a box of 100 by 100."""

    points: str
    top: float
    seconds: float


def chart(history: Sequence[Sample], field: str) -> Chart:
    steps = [
        (a.seconds, b.seconds, (getattr(b, field) - getattr(a, field)) / (b.seconds - a.seconds))
        for a, b in pairwise(history)
    ]
    peak = max((rate for _, _, rate in steps), default=0) or 1
    unit = 10.0 ** floor(log10(peak))
    top, seconds = next(n * unit for n in (1, 2, 4, 6, 8, 10) if n * unit >= peak), history[-1].seconds
    points = (f"{100 * x / seconds:.2f},{100 - 100 * rate / top:.2f}" for *ends, rate in steps for x in ends)
    return Chart(" ".join(points), top, seconds)


def duration(seconds: float) -> str:
    seconds = max(seconds, 0)  # the clock may have been set back
    for unit, name in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * unit:
            return f"{seconds / unit:,.0f} {name}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _moment(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M:%S}"


class StatusPage:
    """Renders the page of one node, afresh for each request."""

    def __init__(self, node: FullNode) -> None:
        self._node, self._activity = node, node.activity
        self._block_facts = lru_cache(maxsize=2 * RECENT_BLOCKS)(self._read_block_facts)
        environment = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
        )
        environment.filters |= {"duration": duration, "number": _number, "moment": _moment, "hex": to_hex}
        self._template = environment.get_template("page.html")

    def render(self) -> Response:
        """The page and its headers, which let the browser run only the page's own style and script."""
        self._activity.page_views += 1
        nonce = secrets.token_urlsafe()
        policy = (
            f"default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; connect-src 'self'; "
            "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        )
        headers = {"Content-Security-Policy": policy, "Cache-Control": "no-store"}
        page = self._template.render(self._facts(), nonce=nonce)
        return Response(HTTPStatus.OK, page.encode(), "text/html; charset=utf-8", headers)

    def _facts(self) -> dict[str, Any]:
        node, chain, activity = self._node, self._node.chain, self._activity
        target = max(chain.tree.best_header.height, chain.tip.height)
        behind, rate, seconds = (
            target - chain.tip.height,
            activity.blocks_per_second,
            chain.seconds_by_stage(),
        )
        standing = node.standing
        return {
            "now": node.clock(),
            "chain": chain,
            "activity": activity,
            "state": (standing.title, _TONES[standing.state]),
            "cause": standing.cause,
            "target": target,
            "percent": 1000 * chain.tip.height // target / 10 if target else 0,
            "behind": behind,
            "rate": rate,
            "charts": {
                "Blocks": chart(activity.history, "blocks"),
                "Inputs": chart(activity.history, "inputs"),
            },
            "stages": {label: seconds[name] for name, label in STAGE_NAMES.items()},
            "peers": node.peers,
            "absent": self._absent_peers(),
            "pool": node.pool,
            "least_fee_rate": max(node.pool.min_fee(), node.pool.options.min_relay_fee) / 1000,
            "blocks": [
                (entry, *self._block_facts(entry)) for entry in chain.active[: -RECENT_BLOCKS - 1 : -1]
            ],
        }

    def _absent_peers(self) -> list[NamedPeer]:
        connected = {peer.address for peer in self._node.peers}
        return [named for named in self._node.named.all.values() if named.address not in connected]

    def _read_block_facts(self, entry: Entry) -> tuple[int, str]:
        """Its size, and the text in its coinbase."""
        try:
            raw = self._node.chain.read_block(entry)
        except Damaged:
            return 0, ""
        script = read_transaction(raw, read_compact_size(raw, HEADER_SIZE)[1]).script_sigs[0]
        runs = script.translate(_UNPRINTABLE_TO_NUL).decode().split("\0")
        return len(raw), " ".join(run for run in runs if len(run) >= SHORTEST_TEXT)
