"""Telling the operator where a running node stands, in `t4node status` and in the log."""

import logging
import shutil

from script.hashes import to_hex
from validator.chain.chain import Chain
from validator.chain.status import StatusPublisher
from validator.chain.tree import Entry
from validator.node.node import Node
from validator.node.standing import Standing, State

SETTLING_TIME = 3.0  # seconds for which a problem must last before it is logged
REPEAT_TIME = 60.0  # before a problem is logged again, with a new cause
_DISK_RATIO = 1.05  # ours to Core's

log = logging.getLogger(__name__)


def publish_standing(status: StatusPublisher, standing: Standing, **more: object) -> None:
    """Writes only on a change, so that an idle node leaves the disk alone."""
    facts = standing.to_json() | more
    facts |= {
        "sync_status": standing.sync_status,
        "last_error": standing.cause if standing.is_problem else None,
    }
    if standing.state is State.CURRENT:  # anyone can put an invalid block on testnet4's tip
        facts["current_blocker"] = None
    if not facts.items() <= status.facts.items():
        status.publish(**facts)


class Reporter:
    """Call `report` a few times a second."""

    def __init__(self, status: StatusPublisher) -> None:
        self._status = status
        self._logged: tuple[Standing, Entry] | None = None
        self._quiet_until: float | None = None
        self._presynced = 0

    def report(self, node: Node) -> Standing:
        standing, tip = node.standing, node.chain.tip
        if standing.state is State.BLOCKS:  # each new block prompts the publisher
            publish_standing(self._status, standing)
        else:
            heights = {
                "header_height": node.chain.tree.best_header.height,
                "validated_hash": to_hex(tip.hash),
            }
            publish_standing(self._status, standing, **heights)
        self._log(node, standing, tip)
        return standing

    def _log(self, node: Node, standing: Standing, tip: Entry) -> None:
        now = node.engine.listened()
        if (presynced := node.headers.presynced_height) // 20_000 > self._presynced // 20_000:
            log.info("checking the work of a peer's headers: height %s", f"{presynced:,}")
        self._presynced = presynced
        if standing.is_problem:
            self._quiet_until = self._quiet_until or now + SETTLING_TIME
            if now >= self._quiet_until and self._logged != (standing, tip):
                log.warning("%s", standing)
                self._logged, self._quiet_until = (standing, tip), now + REPEAT_TIME
        elif standing.state is not State.HEADERS:
            self._quiet_until = None
            if standing.state is State.CURRENT and self._logged != (standing, tip):
                log.info("at the tip: %s%s", tip, standing.cause and f"; {standing.cause}")
                self._logged = standing, tip


def log_disk_need(chain: Chain) -> None:
    """Say at the start of a first sync what it will take."""
    network, folder = chain.network, chain.store.datadir.path
    if chain.tip.height or not network.blocks_gb:
        return
    need, free = (network.blocks_gb + network.coins_gb) * _DISK_RATIO, shutil.disk_usage(folder).free / 1e9
    log.log(
        logging.WARNING if free < need and chain.height_limit is None else logging.INFO,
        "all of %s needs about %.0f GB of disk, and %.0f GB are free in %s",
        *(network.name, need, free, folder),
    )
