"""Keeping `t4node status` current while a node runs."""

from script.hashes import to_hex
from validator.chain.status import StatusPublisher
from validator.node.node import Node


def sync_status(node: Node) -> str:
    peers = node.peers
    if not node.chain.idle or any(map(node.downloader.has_more, peers)):
        return "blocks_syncing"
    if not peers:
        return "blocks_idle"
    return "blocks_current" if any(map(node.headers.caught_up, peers)) else "headers_syncing"


def publish_status(node: Node, status: StatusPublisher) -> None:
    """Call often. Writes only on a change, so that an idle node leaves the disk alone."""
    errors = [f"{named.address}: {named.last_error}" for named in node.named.all.values() if named.last_error]
    facts: dict[str, object] = {
        "sync_status": sync_status(node),
        "last_error": None if node.peers else "; ".join(errors) or None,
    }
    if facts["sync_status"] != "blocks_syncing":  # when it is, each new block prompts the publisher
        facts["header_height"] = node.chain.tree.best_header.height
        facts["validated_hash"] = to_hex(node.chain.tip.hash)
    if not facts.items() <= status.facts.items():
        status.publish(**facts)
